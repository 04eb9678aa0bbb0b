  # Append this to dotnetapp.yaml, and every app gets a PodDisruptionBudget.
  budget:
    template: |
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: { name: {{ metadata.name }} }
      spec: { maxUnavailable: 1, selector: { matchLabels: {{ selector }} } }
