#!/usr/bin/env bash
# Runs tests/node/checks.sh on a real node, in namespaces of its own. It needs root and cgroup v1.
#   run.sh OPERON IMAGE_ARCHIVE
set -euo pipefail

operon=$(realpath "$1") image=$(realpath "$2")
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/cache.sh
source scripts/cache.sh
export NODE_HOME=$cache/real-node
version=${KUBERNETES_VERSION:-1.34.3}
K8S_BIN=$(scripts/tools.sh node kubernetes-{server,client,node}="$version" etcd=3.4.16)
PATH=$(dirname "$operon"):$(scripts/test-tools.sh):$PATH
export K8S_BIN

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tests/node/cluster.sh up
trap 'tests/node/cluster.sh down; rm -rf "$scratch"' EXIT
tests/node/images.sh "$NODE_HOME/tools/bin/busybox" "$scratch"
for archive in "$image" "$scratch"/*.tar; do tests/node/cluster.sh exec ctr images import "$archive"; done
tests/node/cluster.sh exec tests/node/checks.sh "$scratch"
