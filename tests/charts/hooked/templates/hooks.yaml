{{- $hooks := dict
  "seed" (list "pre-install" "1" "before-hook-creation")
  "migrate" (list "pre-install,pre-upgrade" "-1" "before-hook-creation")
  "announce" (list "post-install,post-upgrade" "0" "hook-succeeded")
  "backup" (list "pre-delete" "0" "hook-succeeded")
  "sweep" (list "post-delete" "0" "hook-succeeded") }}
{{- range $name, $hook := $hooks }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  annotations:
    helm.sh/hook: {{ index $hook 0 }}
    helm.sh/hook-weight: {{ index $hook 1 | quote }}
    helm.sh/hook-delete-policy: {{ index $hook 2 }}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{ name: hook, image: {{ get $.Values.hooks $name | default "hook" | quote }} }]
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-once
  annotations: { helm.sh/hook: pre-install, helm.sh/hook-weight: "-5" }
stringData: { token: {{ randAlphaNum 16 | quote }} }
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-check
  annotations: { helm.sh/hook: test }
spec:
  restartPolicy: Never
  containers: [{ name: check, image: {{ .Values.hooks.check | default "check" | quote }} }]
