#!/usr/bin/env bash
# Installs pinned programs from PyPI into the user's cache, once, and prints their folder.
#   venv.sh NAME REQUIREMENT...
set -euo pipefail

cache=${OPERON_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/operon}
prefix=$cache/$1-$(printf '%s\n' "${@:2}" | cksum | cut -d' ' -f1)
if [[ ! -e $prefix/.complete ]]; then
  python3 -m venv --clear "$prefix"
  "$prefix/bin/pip" install --quiet --disable-pip-version-check "${@:2}" >&2
  touch "$prefix/.complete"
fi
echo "$prefix/bin"
