deployment:
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    labels:
      app.kubernetes.io/managed-by: dotnetapp-operator
      app.kubernetes.io/name: greeter
    name: greeter
    namespace: default
  spec:
    replicas: 2
    selector:
      matchLabels:
        app.kubernetes.io/managed-by: dotnetapp-operator
        app.kubernetes.io/name: greeter
    template:
      metadata:
        labels:
          app.kubernetes.io/managed-by: dotnetapp-operator
          app.kubernetes.io/name: greeter
      spec:
        containers:
        - env:
          - name: ASPNETCORE_URLS
            value: http://+:8080
          - name: Greeting
            value: Hello from Operon
          image: greeter-api:1.0
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          name: app
          ports:
          - containerPort: 8080
            name: http
            protocol: TCP
          readinessProbe:
            httpGet:
              path: /healthz
              port: http
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 50m
              memory: 64Mi
service:
  apiVersion: v1
  kind: Service
  metadata:
    labels:
      app.kubernetes.io/managed-by: dotnetapp-operator
      app.kubernetes.io/name: greeter
    name: greeter
    namespace: default
  spec:
    ports:
    - name: http
      port: 80
      protocol: TCP
      targetPort: http
    selector:
      app.kubernetes.io/managed-by: dotnetapp-operator
      app.kubernetes.io/name: greeter
    type: ClusterIP
