# operon.yaml is the output of `operon setup --dry-run`, with the image that `make image` builds.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - operon.yaml
