apiVersion: v1
name: web
version: 0.1.0
