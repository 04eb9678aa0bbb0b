apiVersion: example.com/v1
kind: "TypescriptApp"
metadata:
  name: example
spec:
  image: nginx:1.27
