apiVersion: example.com/v1
kind: "RustApp"
metadata:
  name: example
spec:
  image: nginx:1.27
