name: a Namespace has its baseline while it has the label
plugin: builtin:template
config: ../baseline.yaml
parent:
  metadata: { name: shop, labels: { operon.dev/baseline: "true" } }
expect:
  ready: true
  children:
    quota: { metadata: { namespace: shop } }
    editors: { subjects: [{ name: shop }] }
steps:
  - parent: { metadata: { labels: { team: payments } } }
    expect:
      actions: { quota: unchanged, editors: update }
      children: { editors: { subjects: [{ name: payments }] } }
  - parent: { metadata: { labels: { operon.dev/baseline: null } } }
    expect:
      reason: Detached
      actions: { quota: delete, isolation: delete, editors: delete }
