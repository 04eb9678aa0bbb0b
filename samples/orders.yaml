# A real service, whose pods pass the `restricted` Pod Security level.
apiVersion: apps.operon.dev/v1alpha1
kind: DotnetApp
metadata:
  name: orders
spec:
  image: greeter-api:1.0
  serviceAccountName: orders
  podLabels: { tier: backend }
  podAnnotations: { prometheus.io/port: "9090" }
  envValueFrom:
    ConnectionStrings__Orders:
      secretKeyRef: { name: orders, key: url, optional: true }
  ports:
    - { name: metrics, port: 9090 }
  volumes:
    - { name: tmp, mountPath: /tmp, emptyDir: {} }
    - { name: settings, mountPath: /settings, readOnly: true, configMap: { name: orders, optional: true } }
  startupProbe: { periodSeconds: 2, failureThreshold: 30 }
  livenessProbe: { path: /healthz }
  securityContext:
    runAsNonRoot: true
    runAsUser: 1654
    seccompProfile: { type: RuntimeDefault }
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: { drop: [ALL] }
