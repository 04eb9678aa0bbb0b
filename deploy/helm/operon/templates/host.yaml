{{- /* generated/host.json is what `operon setup` installs. This applies the values to it. */}}
{{- $watched := sortAlpha .Values.watchNamespaces }}
{{- range $object := .Files.Get "generated/host.json" | replace "operon-system" .Release.Namespace | fromJsonArray }}
  {{- if and (eq .kind "ServiceAccount") $watched }}
    {{- $_ := set .metadata.annotations "operon.dev/watched-namespaces" (join "," $watched) }}
  {{- end }}
  {{- if eq .kind "Deployment" }}
    {{- $pod := .spec.template.spec }}
    {{- $container := first $pod.containers }}
    {{- $args := $container.args }}
    {{- range $watched }}{{ $args = concat $args (list "--watch-namespace" .) }}{{ end }}
    {{- with $.Values.trustedKeys }}
      {{- /* The keys are a part of the pod template, so that changing them restarts the hosts. */}}
      {{- $_ := set $object.spec.template.metadata "annotations" (dict "operon.dev/trusted-keys" (join "\n" .)) }}
      {{- $file := dict "path" "keys.pem" "fieldRef" (dict "fieldPath" "metadata.annotations['operon.dev/trusted-keys']") }}
      {{- $_ = set $pod "volumes" (append $pod.volumes (dict "name" "keys" "downwardAPI" (dict "items" (list $file)))) }}
      {{- $_ = set $container "volumeMounts" (append $container.volumeMounts (dict "name" "keys" "mountPath" "/keys")) }}
      {{- $args = concat $args (list "--trusted-key" "/keys/keys.pem") }}
    {{- end }}
    {{- $_ := set $container "args" (concat $args $.Values.extraArgs) }}
    {{- $_ = set $container "image" (printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion)) }}
    {{- $_ = set $container "imagePullPolicy" $.Values.image.pullPolicy }}
    {{- $_ = mergeOverwrite $container.resources $.Values.resources }}
    {{- $_ = mergeOverwrite $pod $.Values.podSpec }}
    {{- $_ = set .spec "replicas" $.Values.replicas }}
  {{- end }}
  {{- if or $.Values.crdGuard (not (hasPrefix "ValidatingAdmission" .kind)) }}
---
{{ toYaml $object }}
  {{- end }}
{{- end }}
