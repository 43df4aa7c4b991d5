image: registry.k8s.io/pause:3.10
sale: false
