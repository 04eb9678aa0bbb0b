#!/usr/bin/env bash
# Times `operon diff` on a fleet, beside the time that the same run takes to list it.
#   bench-diff.sh OPERON [APPS]
set -euo pipefail

operon=$1 apps=${2:-10000}
scratch=$(mktemp -d)
export KUBECONFIG=$scratch/none KUBECACHEDIR=$scratch/kubectl-cache
"$operon" dev --no-pods >"$scratch/env" 2>"$scratch/log" &
cluster=$!
trap 'kill "$cluster"; wait; rm -rf "$scratch"' EXIT
until grep -q '^export KUBECONFIG=' "$scratch/env"; do
  kill -0 "$cluster"
  sleep 0.2
done
# shellcheck source=/dev/null
source "$scratch/env"

for ((app = 0; app < apps; app++)); do
  printf '{"apiVersion":"apps.operon.dev/v1alpha1","kind":"DotnetApp","metadata":{"name":"app-%d"},"spec":{"image":"app:%d"}}\n' "$app" "$app"
done | kubectl create --validate=false -f - >/dev/null
kubectl wait "service/app-$((apps - 1))" --for=create --timeout=30m >/dev/null

echo 'resources: { limits: { memory: 192Mi } }' >"$scratch/config.yaml"
for _ in 1 2 3; do
  "$operon" diff builtin:dotnetapp --config "$scratch/config.yaml" 2>&1 | grep -E '^Listed|changed' || (($? == 1))
done
