{{- $password := randAlphaNum 20 }}
{{- $hashed := randAlphaNum 20 | sha256sum }}
{{- $authority := genCA "authority" 365 }}
{{- $certificate := genSignedCert .Values.host nil (list .Values.host) 365 $authority }}
{{- $live := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  password: {{ b64enc $password }}
  url: {{ printf "postgres://app:%s@%s/app" $password .Values.host | b64enc }}
  wrapped: {{ printf "%s-%s" .Values.host (randAlphaNum 12) | b64enc | b64enc }}
  hashed: {{ b64enc $hashed }}
  config: {{ printf "key=%s host=%s" $hashed .Values.host | b64enc }}
  looked-up: {{ dig "data" "looked-up" (uuidv4 | b64enc) $live }}
  auth: {{ htpasswd "admin" .Values.login | b64enc }}
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  signing.key: {{ genPrivateKey "ecdsa" | b64enc }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-key
  annotations: { helm.sh/hook: pre-install }
data:
  tls.key: {{ b64enc $certificate.Key }}
