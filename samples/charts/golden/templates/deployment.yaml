apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "golden.selector" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "golden.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "golden.selector" . | nindent 8 }}
    spec:
      containers:
        - name: app
          image: {{ .Values.image | quote }}
          ports:
            - { name: http, containerPort: {{ .Values.port }} }
          envFrom:
            - secretRef: { name: {{ .Release.Name }} }
          env:
            - { name: ASPNETCORE_HTTP_PORTS, value: {{ .Values.port | quote }} }
            {{- range $name, $value := .Values.env }}
            - { name: {{ $name | quote }}, value: {{ $value | quote }} }
            {{- end }}
          readinessProbe:
            httpGet: { path: {{ .Values.healthPath | quote }}, port: http }
            periodSeconds: 2
