name: a new message rolls the pods
plugin: builtin:template
config: ../site.yaml
parent: ../../site.yaml
observed: { deployment: ready }
expect:
  ready: true
  status: { url: "http://hello.example.com" }
steps:
  - parent: { spec: { message: Goodbye } }
    expect:
      ready: false
      actions: { page: update, deployment: update, service: unchanged, ingress: unchanged }
