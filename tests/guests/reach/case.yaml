name: it attaches, asks for a key, hands on what it declares, and removes that in the end
parent: { metadata: { labels: { readable: "" } }, data: { resource: pods } }
expect:
  ready: true
  children:
    role:
      metadata: { labels: { operon.dev/managed-by: reader-operator } }
      rules: [{ apiGroups: [""], resources: [pods], verbs: [get] }]
steps:
  - parent: { data: { resource: secrets } }
    expect: { error: "would hand on `get` on secrets" }
  - delete: true
    expect: { deleted: true, actions: { role: delete } }
