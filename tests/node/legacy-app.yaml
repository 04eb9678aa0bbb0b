apiVersion: apps.operon.dev/v1alpha1
kind: DotnetApp
metadata:
  name: legacy
spec:
  image: greeter-api:1.0
  env:
    Greeting: Hello from Operon
