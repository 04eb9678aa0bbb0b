apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {{- include "golden.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 80, targetPort: http }
