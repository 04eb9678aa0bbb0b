name: it attaches, hands on what it declares, and removes that in the end
parent: { metadata: { labels: { readable: "" } }, data: { resource: pods } }
expect: { ready: true, children: { role: { rules: [{ apiGroups: [""], resources: [pods], verbs: [get] }] } } }
steps:
  - parent: { data: { resource: secrets } }
    expect: { error: "would hand on `get` on secrets" }
  - delete: true
    expect: { deleted: true, actions: { role: delete } }
