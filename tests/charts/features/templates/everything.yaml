apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-everything
  labels:
    app.kubernetes.io/managed-by: {{ .Release.Service }}
data:
  values: {{ toJson .Values | quote }}
  chart: {{ toJson .Chart | quote }}
  release: {{ toJson .Release | quote }}
  template: {{ toJson .Template | quote }}
  subcharts: {{ keys .Subcharts | sortAlpha | quote }}
  version: "{{ .Capabilities.KubeVersion }} {{ .Capabilities.KubeVersion.GitVersion }} {{ .Capabilities.KubeVersion.Minor }}"
  apis: {{ .Capabilities.APIVersions | sortAlpha | join " " | sha256sum | quote }}
  gadgets: {{ .Capabilities.APIVersions.Has "example.com/v1/Gadget" | quote }}
  numbers: "{{ .Values.big }} {{ int .Values.big }} {{ .Values.missing }} {{ typeOf .Values.big }}"
  tpl: {{ tpl .Values.text . | quote }}
  defined: {{ tpl `{{ define "local" }}x{{ end }}{{ include "local" . }}{{ tpl "{{ include \"local\" . }}" . }}` . | quote }}
  yaml: {{ toYaml .Values.table | quote }}
  pretty: {{ toYamlPretty (pick .Values "list") | quote }}
  toml: {{ toToml (pick .Values "name" "anchors") | quote }}
  parsed: {{ list (fromYaml "a: 1") (fromYamlArray "[1]") (fromJson "{}") (fromJsonArray "[2]") (fromToml "a = 1") | toJson | quote }}
  broken: {{ hasKey (fromYaml "[") "Error" | quote }}
  lookup: {{ lookup "v1" "ConfigMap" .Release.Namespace "settings" | dig "data" "colour" "none" | quote }}
  files: {{ range $path, $_ := .Files.Glob "**.{conf,bak}" }}{{ $path }} {{ end }}
  lines: {{ .Files.Lines "files/a.conf" | quote }}
  run: {{ tpl (.Files.Get "files/deep/b.conf") . }}
  {{- (.Files.Glob "files/*").AsConfig | nindent 2 }}
  repeated: {{ regexMatch "^[a-z]{1,1000}$" .Release.Name | quote }}
  keyless: {{ get (dict "a" 1 .) "a" | quote }}
  block: |
    the last of its document

--- # a comment
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Secret
    metadata: { name: {{ .Release.Name }}-files, creationTimestamp: null }
    data: {{- (.Files.Glob "files/*").AsSecrets | nindent 6 }}
  - apiVersion: v1
    kind: Secret
    metadata: { name: {{ .Release.Name }}-plain }
    stringData: { region: {{ .Values.global.region }} }
{{- range .Values.extra }}
---
{{ tpl (toYaml .) $ }}
{{- end }}
