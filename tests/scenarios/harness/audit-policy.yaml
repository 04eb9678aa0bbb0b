# What the hosts write, as themselves or as a plugin.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: Request
  users: ["system:serviceaccount:operon-system:operon"]
  verbs: [create, update, patch, delete]
  resources: [{ group: coordination.k8s.io, resources: [leases] }, { group: apps, resources: [deployments] }]
- level: Metadata
  users: ["system:serviceaccount:operon-system:operon"]
  verbs: [create, update, patch, delete]
