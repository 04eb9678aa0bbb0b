apiVersion: example.com/v1
kind: "PythonApp"
metadata:
  name: example
spec:
  image: nginx:1.27
