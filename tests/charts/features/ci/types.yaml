size: 3
table: text
list: { now: a map }
name: other
rights: { verb: get }
extra:
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: { name: "{{ .Release.Name }}", namespace: elsewhere }
    status: { expectedPods: 1 }
