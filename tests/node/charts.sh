# shellcheck shell=bash
# Helm's releases move in under load. checks.sh sources this, and sets $scratch.
# shellcheck disable=SC2154

step "Twelve Helm releases are adopted under load, with the same pods and passwords"
chart=$scratch/golden
cp -r samples/charts/golden "$chart"
# A web server with one page, since twelve more .NET apps would be too many for a small machine.
sed -i 's|^image:.*|image: localhost/web:1|; s|^healthPath:.*|healthPath: /|' "$chart/values.yaml"
cat >>"$chart/templates/deployment.yaml" <<'END'
          lifecycle: { preStop: { sleep: { seconds: 3 } } }
          volumeMounts: [{ name: page, mountPath: /usr/share/nginx/html }]
      terminationGracePeriodSeconds: 4
      volumes: [{ name: page, configMap: { name: {{ .Release.Name }} } }]
---
apiVersion: v1
kind: ConfigMap
metadata: { name: {{ .Release.Name }} }
data: { index.html: Hello from {{ .Release.Name }} }
END
releases=(release-{1..12})
for release in "${releases[@]}"; do helm install "$release" "$chart" >/dev/null; done
for release in "${releases[@]}"; do await "$release to answer" answers "$release" "Hello from $release"; done
of_helm=(-l app.kubernetes.io/managed-by=Helm)
passwords() { kubectl get secrets "${releases[@]}" -o 'jsonpath={.items[*].data.PASSWORD}' | sha256sum; }
pods=$(app_pods) drawn=$(passwords)
start_load "${releases[@]}"
show operon install "chart:$chart" --config samples/charts/api.yaml --wait
show operon adopt --helm -A --yes
await "the releases to be Ready" is 12/12 '{.status.ready}' plugin golden
await_requests 120
[[ $(app_pods) == "$pods" && $(passwords) == "$drawn" ]]
fails show helm uninstall release-1

step "A chart version that breaks the readiness probe touches one of them, and is undone"
kubectl patch plugin golden --type merge -p '{"spec":{"rollout":{"deadline":"20s","bake":"2s"}}}'
sed -i 's|^healthPath:.*|healthPath: /nowhere|' "$chart/values.yaml"
fails show operon install "chart:$chart" --wait
is RolledBack '{.status.conditions[?(@.type=="Ready")].reason}' plugin golden
await "the releases to be Ready" is 12/12 '{.status.ready}' plugin golden
await "the broken pod to go" has_pods 12 "${of_helm[@]}"
stop_load
[[ $(app_pods) == "$pods" && $(passwords) == "$drawn" ]]
(($(kubectl get replicasets "${of_helm[@]}" -o name | wc -l) == 13))
kubectl delete webapps --all
