apiVersion: example.com/v1
kind: "Starter"
metadata:
  name: example
spec:
  image: nginx:1.27
