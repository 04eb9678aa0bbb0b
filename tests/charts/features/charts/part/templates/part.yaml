{{- define "part.greeting" }}its own{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-{{ .Chart.Name }}
data:
  values: {{ toJson .Values | quote }}
  greeting: {{ include "part.greeting" . | quote }}
  place: {{ .Template.Name }} {{ .Chart.IsRoot }} {{ include "shared.place" . }}
