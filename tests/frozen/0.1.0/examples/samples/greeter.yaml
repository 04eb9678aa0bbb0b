apiVersion: apps.operon.dev/v1alpha1
kind: DotnetApp
metadata:
  name: greeter
  namespace: default
spec:
  image: greeter-api:1.0
  replicas: 2
  env:
    Greeting: Hello from Operon
