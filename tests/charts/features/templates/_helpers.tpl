{{- define "part.greeting" }}the parent's definition wins{{ end }}
{{- define "features.check" }}
{{- if eq .Values.name "bad" }}
{{- fail "that name is taken" }}
{{- end }}
{{- end }}
