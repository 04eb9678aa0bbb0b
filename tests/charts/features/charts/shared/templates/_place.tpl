{{- define "shared.place" }}{{ .Values.global.region }}{{ end }}
