# A migration before each deploy: operon install builtin:template --config samples/templates/backend.yaml
name: backend

api:
  apiVersion: apps.operon.dev/v1alpha1
  kind: Backend
  description: A server whose image is deployed only after its migration has succeeded.
  spec:
    required: [image, migrate]
    properties:
      image: { description: The image of both the server and the migration., type: string }
      migrate: { description: The command that migrates the database., type: array, items: { type: string } }
      replicas: { description: How many pods serve., type: integer, minimum: 0, default: 1 }

children:
  # It runs once for each image and command, though Kubernetes deletes it an hour after it ends.
  migration:
    template: |
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: {{ metadata.name }}-migrate
      spec:
        backoffLimit: 0
        ttlSecondsAfterFinished: 3600
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: migrate
                image: {{ spec.image }}
                command: {{ spec.migrate | map("unexpanded") | list }}

  deployment:
    after: [migration]
    template: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: {{ metadata.name }}
      spec:
        replicas: {{ spec.replicas }}
        selector:
          matchLabels: { app.kubernetes.io/name: {{ metadata.name }} }
        template:
          metadata:
            labels: { app.kubernetes.io/name: {{ metadata.name }} }
          spec:
            containers:
              - name: server
                image: {{ spec.image }}
