deployment:
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    labels:
      app.kubernetes.io/managed-by: rust-app-operator
    name: example
    namespace: default
  spec:
    replicas: 1
    selector:
      matchLabels:
        app: example
    template:
      metadata:
        labels:
          app: example
      spec:
        containers:
        - image: nginx:1.27
          name: app
