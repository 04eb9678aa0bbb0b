apiVersion: example.com/v1
kind: "TemplateApp"
metadata:
  name: example
spec:
  image: nginx:1.27
