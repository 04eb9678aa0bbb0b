name: each image is deployed only after its migration
plugin: builtin:template
config: ../backend.yaml
parent: ../../backend.yaml
expect:
  actions: { migration: create, deployment: wait }
steps:
  - observed: { migration: ready }
    expect: { actions: { deployment: create } }
  - observed: { deployment: ready }
    expect: { ready: true }
  - parent: { spec: { image: "registry.example.com/shop:1.1.0" } }
    expect:
      actions: { migration: delete, deployment: wait }
  - observed: { migration: failed }
    expect: { reason: JobFailed, actions: { deployment: wait } }
