name: from creation to a failed rollout
plugin: builtin:dotnetapp
cluster: { version: v1.34.0 }
parent: ../../../samples/greeter.yaml
expect:
  snapshot: true
  reason: WaitingForReplicas
  catalog:
    default.greeter: { image: "greeter-api:1.0", url: "http://greeter.default.svc.cluster.local" }
steps:
  - observed: { deployment: ready }
    expect: { ready: true, status: { readyReplicas: 2 } }
  - parent: { spec: { image: "greeter-api:1.1" } }
    expect: { ready: false, actions: { deployment: update, service: unchanged } }
  - observed: { deployment: failed }
    expect: { health: failed, reason: ProgressDeadlineExceeded }
---
name: a name that no Service can have
plugin: builtin:dotnetapp
parent: { metadata: { name: 1st }, spec: { image: i } }
expect: { error: also names a Service }
