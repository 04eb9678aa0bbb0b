#!/usr/bin/env bash
# Installs pinned packages from npm into the user's cache, once, and prints their node_modules folder.
#   node-tools.sh NAME PACKAGE...
set -euo pipefail
# shellcheck source=scripts/cache.sh
source "$(dirname "$0")/cache.sh"

prefix=$(pinned_folder "$@")
create() {
  mkdir "$prefix"
  npm install --prefix "$prefix" --no-audit --no-fund --silent "$@"
}
install_once "$prefix" create "${@:2}"
echo "$prefix/node_modules"
