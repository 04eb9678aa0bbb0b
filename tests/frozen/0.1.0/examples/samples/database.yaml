apiVersion: data.operon.dev/v1alpha1
kind: Database
metadata:
  name: orders
spec:
  engine: postgres
  version: "16.4"
  storage: 100Gi
  replicas: 2
