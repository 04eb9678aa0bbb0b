#!/usr/bin/env bash
# Installs pinned tools from conda-forge into the user's cache, once, and prints the folder of their programs.
#   tools.sh NAME PACKAGE...
set -euo pipefail
# shellcheck source=scripts/cache.sh
source "$(dirname "$0")/cache.sh"

prefix=$(pinned_folder "$@")
create() {
  installer=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "error: $* must come from conda-forge. Install micromamba, mamba or conda."
    exit 1
  }
  echo "Installing $* from conda-forge into $prefix"
  "$installer" create --yes --quiet --override-channels --channel conda-forge --prefix "$prefix" "$@"
}
install_once "$prefix" create "${@:2}"
echo "$prefix/bin"
