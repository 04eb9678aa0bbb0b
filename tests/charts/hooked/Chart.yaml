apiVersion: v2
name: hooked
version: 1.0.0
