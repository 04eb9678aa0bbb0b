apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector: { matchLabels: { app: {{ .Release.Name }} } }
  template:
    metadata:
      labels: { app: {{ .Release.Name }} }
      annotations:
        checksum: {{ printf "%s %s" .Values.host (randAlphaNum 8) | sha256sum }}
        roll: {{ randAlphaNum 5 | quote }}
        deployed: {{ now | unixEpoch | quote }}
    spec: { containers: [{ name: app, image: app }] }
