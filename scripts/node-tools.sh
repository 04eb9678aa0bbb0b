#!/usr/bin/env bash
# Installs pinned packages from npm into the user's cache, once, and prints their node_modules folder.
#   node-tools.sh NAME PACKAGE...
set -euo pipefail

cache=${OPERON_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/operon}
prefix=$cache/$1-$(printf '%s\n' "${@:2}" | cksum | cut -d' ' -f1)
if [[ ! -e $prefix/.complete ]]; then
  mkdir -p "$prefix"
  npm install --prefix "$prefix" --no-audit --no-fund --silent "${@:2}" >&2
  touch "$prefix/.complete"
fi
echo "$prefix/node_modules"
