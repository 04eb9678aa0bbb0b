# What the host does around a plugin, which a case must show as a cluster does.
name: a paused parent gets no children, and no repairs
plugin: builtin:dotnetapp
parent: { metadata: { annotations: { operon.dev/paused: "true" } }, spec: { image: "web:1" } }
expect: { ready: false, conditions: { Paused: true }, children: { deployment: null } }
steps:
  - parent: { metadata: { annotations: { operon.dev/paused: null } } }
    expect: { actions: { deployment: create }, conditions: { Paused: null } }
  - parent: { metadata: { annotations: { operon.dev/paused: "true" } }, spec: { image: "web:2" } }
    expect: { actions: { deployment: unchanged }, conditions: { Paused: true } }
---
name: skip-finalize lets a parent go without its hook
plugin: builtin:database
parent: ../../samples/database.yaml
steps:
  - parent: { metadata: { annotations: { operon.dev/skip-finalize: "true" } } }
  - delete: true
    expect: { deleted: true, actions: { backups: keep, servers: delete } }
---
name: a port that someone added stays, and is reported
plugin: builtin:dotnetapp
parent: { spec: { image: "web:1" } }
steps:
  - observed:
      service:
        spec:
          ports:
            - { name: http, port: 80, protocol: TCP, targetPort: http }
            - { name: debug, port: 9000, protocol: TCP }
    expect: { actions: { service: unchanged }, conditions: { Drifted: { reason: FieldsAdded } } }
  - observed: { service: { spec: { type: NodePort } } }
    expect: { actions: { service: update }, conditions: { Drifted: { reason: FieldsAdded } } }
---
name: a failing assess leaves its children, and a status that says why
plugin: builtin:template
config:
  name: memo
  api: { apiVersion: example.com/v1, kind: Memo, spec: { properties: { body: { type: string } } } }
  status: { body: { value: spec.bdoy } }
  children:
    sheet:
      template: |
        apiVersion: v1
        kind: ConfigMap
        metadata: { name: {{ metadata.name }} }
parent: { spec: { body: hello } }
expect: { error: undefined, actions: { sheet: create }, conditions: { Ready: { reason: PluginError } } }
---
name: another's object with a child's name stops every child
plugin: builtin:dotnetapp
parent: { spec: { image: "web:1" } }
related:
  - { apiVersion: v1, kind: Service, metadata: { name: example }, spec: { ports: [{ port: 81 }] } }
expect: { error: already exists, reason: ChildConflict, actions: { deployment: wait, service: wait } }
