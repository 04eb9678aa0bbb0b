apiVersion: platform.example.com/v1
kind: WebApp
metadata:
  name: shop
spec:
  replicas: 2
