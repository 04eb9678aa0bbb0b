#!/usr/bin/env bash
# Installs pinned tools from conda-forge into the user's cache, once, and prints the folder of their programs.
#   tools.sh NAME PACKAGE...
set -euo pipefail

cache=${OPERON_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/operon}
name=$1
shift
prefix=$cache/$name-$(printf '%s\n' "$@" | cksum | cut -d' ' -f1)

if [[ ! -e $prefix/.complete ]]; then
  installer=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "error: $* must come from conda-forge. Install micromamba, mamba or conda." >&2
    exit 1
  }
  echo "Installing $* from conda-forge into $prefix" >&2
  rm -rf "$prefix"
  "$installer" create --yes --quiet --override-channels --channel conda-forge --prefix "$prefix" "$@" >&2
  touch "$prefix/.complete"
fi
echo "$prefix/bin"
