apiVersion: v2
name: features
version: 1.2.3+build
appVersion: 1.10
kubeVersion: ">= 1.30"
keywords: [one, two]
annotations: { a: b }
maintainers: [{ name: platform }]
dependencies:
  - { name: shared, version: 1.x }
  - { name: part, version: ^2, alias: first, condition: "first.enabled,global.parts", import-values: [common] }
  - name: part
    version: ^2
    alias: second
    tags: [extras]
    import-values: [{ child: limits, parent: imported.limits }]
