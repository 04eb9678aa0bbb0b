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

# The apps' images are slow to build, so they are kept until something that goes into them changes. The SDK is installed
# first, since one install can't run inside another.
sources=(samples/greeter-api/*.{cs,csproj,config} deploy/image/{libraries,pack}.sh tests/node/images.sh)
apps=$(pinned_folder app-images "$(scripts/dotnet.sh --root)" "$(cat "${sources[@]}")")
build_apps() {
  tests/node/images.sh "$NODE_HOME/tools/bin/busybox" "$scratch"
  mkdir "$apps"
  mv "$scratch"/*.tar "$apps"
}
install_once "$apps" build_apps
for archive in "$image" "$apps"/*.tar; do tests/node/cluster.sh exec ctr images import "$archive"; done
tests/node/cluster.sh exec tests/node/checks.sh "$scratch"
