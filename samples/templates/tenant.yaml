# A team's own namespace: operon install builtin:template --config samples/templates/tenant.yaml
name: tenant

api:
  apiVersion: platform.operon.dev/v1alpha1
  kind: Tenant
  description: A Namespace with a quota, whose pods accept traffic only from each other.
  clusterScoped: true
  namedLikeAService: true
  spec:
    properties:
      cpu: { description: The most CPU that its pods may request., type: string, default: "4" }
      memory: { description: The most memory that its pods may request., type: string, default: 8Gi }

children:
  namespace:
    # Deleting a Namespace deletes all that is in it, so that is left to a person.
    keep: [afterParent, whenOmitted]
    template: |
      apiVersion: v1
      kind: Namespace
      metadata:
        name: {{ metadata.name }}

  quota:
    template: |
      apiVersion: v1
      kind: ResourceQuota
      metadata: { name: tenant, namespace: {{ metadata.name }} }
      spec:
        hard: { requests.cpu: {{ spec.cpu }}, requests.memory: {{ spec.memory }} }

  isolation:
    template: |
      apiVersion: networking.k8s.io/v1
      kind: NetworkPolicy
      metadata: { name: tenant, namespace: {{ metadata.name }} }
      spec:
        podSelector: {}
        ingress:
          - from: [{ podSelector: {} }]
