apiVersion: web.operon.dev/v1alpha1
kind: Site
metadata:
  name: hello
  namespace: default
spec:
  host: hello.example.com
  message: Hello & welcome
