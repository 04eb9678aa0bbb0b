# Gives every DotnetApp a sidecar: operon install builtin:dotnetapp --config samples/sidecar.yaml
podTemplatePatch:
  spec:
    containers:
      - name: telemetry
        image: otel/opentelemetry-collector:0.110.0
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: { drop: [ALL] }
