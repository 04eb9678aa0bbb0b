# What every labelled Namespace gets: operon install builtin:template --config samples/templates/baseline.yaml
name: baseline

api:
  apiVersion: v1
  kind: Namespace
  attach: operon.dev/baseline=true

values:
  cpu: "8"
  memory: 16Gi

# The only right that this template can hand on, whatever a Namespace says.
delegates:
  clusterRoles: [edit]

children:
  quota:
    template: |
      apiVersion: v1
      kind: ResourceQuota
      metadata: { name: baseline }
      spec:
        hard: { requests.cpu: {{ values.cpu }}, requests.memory: {{ values.memory }} }

  isolation:
    template: |
      apiVersion: networking.k8s.io/v1
      kind: NetworkPolicy
      metadata: { name: baseline }
      spec:
        podSelector: {}
        ingress:
          - from: [{ podSelector: {} }]

  # The group is the one in the label `team`, or else the one with the Namespace's name.
  editors:
    template: |
      apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata: { name: baseline }
      roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit }
      subjects:
        - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ metadata.labels.team | default(metadata.name) }} }
