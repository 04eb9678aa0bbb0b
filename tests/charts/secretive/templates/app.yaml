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
        {{- $own := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
        {{- if .Values.checksOwnSecret }}
        own-secret: {{ dig "data" "looked-up" (randAlphaNum 8) $own | sha256sum }}
        {{- end }}
    spec: { containers: [{ name: app, image: app, env: [{ name: TOKEN, value: {{ randAlphaNum 18 | quote }} }] }] }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}
spec:
  template:
    spec: { restartPolicy: Never, containers: [{ name: once, image: once }] }
