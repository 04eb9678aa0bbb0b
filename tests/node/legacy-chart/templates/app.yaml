apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: 1
  selector:
    matchLabels: { release: {{ .Release.Name }} }
  template:
    metadata:
      labels: { release: {{ .Release.Name }} }
    spec:
      containers:
        - name: server
          image: greeter-api:1.0
          env:
            - { name: ASPNETCORE_URLS, value: "http://+:8080" }
            - { name: Greeting, value: Hello from Helm }
          ports:
            - { name: web, containerPort: 8080 }
          readinessProbe:
            httpGet: { path: /healthz, port: web }
          # Without this, any rollout can lose the requests that reach a pod just as it stops.
          lifecycle:
            preStop:
              sleep: { seconds: 3 }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: { release: {{ .Release.Name }} }
  ports:
    - { name: web, port: 80, targetPort: web }
