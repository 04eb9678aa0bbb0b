name: every hook
plugin: puppet.wasm
config:
  generates: true
  finalizes: true
  reads: [[v1, ConfigMap, configmaps, true]]
  kinds: [[v1, ConfigMap, configmaps, true], [batch/v1, Job, jobs, true]]
parent:
  spec:
    catalog: { "": listed }
    status: { note: fine }
    secrets: [{ name: token }]
    reads: [{ kind: ConfigMap, labels: team=a }]
    children:
      - key: first
        object: { apiVersion: batch/v1, kind: Job }
      - key: second
        after: [first]
        keepAfterParent: true
        object: { apiVersion: v1, kind: ConfigMap, data: { key: <secret> <related> } }
    finalize:
      - key: last
        object: { apiVersion: batch/v1, kind: Job, metadata: { name: last } }
related:
  - { apiVersion: v1, kind: ConfigMap, metadata: { name: a, labels: { team: a } }, data: { key: read } }
  - { apiVersion: v1, kind: ConfigMap, metadata: { name: b }, data: { key: unread } }
secrets: { token: drawn }
expect:
  health: progressing
  actions: { first: create, second: wait }
  catalog: { puppet_default.example: listed }
steps:
  - observed: { first: ready }
    expect:
      ready: true
      status: { note: fine }
      children: { second: { data: { key: drawn read } } }
  - delete: true
    expect: { deleted: false, actions: { last: create } }
  - observed: { last: ready }
    expect: { deleted: true, actions: { first: delete, second: keep } }
---
name: a typed error
plugin: puppet.wasm
parent: { spec: { render: invalid } }
expect: { error: "InvalidSpec: spec.render" }
