{{- if .Values.rights }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-{{ .Release.Namespace }}
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [{{ required "rights needs a verb" .Values.rights.verb }}] }
{{- end }}
{{- if .Values.indent }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: indented
  labels: {{ toYaml .Values.table | indent 4 }}
{{- end }}
