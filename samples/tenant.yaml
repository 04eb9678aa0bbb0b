apiVersion: platform.operon.dev/v1alpha1
kind: Tenant
metadata:
  name: payments
spec:
  cpu: "8"
