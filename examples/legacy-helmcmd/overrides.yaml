greeting: Hello from the overrides
