apiVersion: apps.operon.dev/v1alpha1
kind: Backend
metadata:
  name: shop
spec:
  image: registry.example.com/shop:1.0.0
  migrate: [/app/shop, migrate]
