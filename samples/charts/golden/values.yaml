# The container image.
image: greeter-api:1.0
# How many pods to run.
replicas: 1
# The port that the container listens on.
port: 8080
# Where the container says that it is ready.
healthPath: /healthz
# Variables for the container, by name.
env: {}
