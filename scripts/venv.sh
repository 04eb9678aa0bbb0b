#!/usr/bin/env bash
# Installs pinned programs from PyPI into the user's cache, once, and prints their folder.
#   venv.sh NAME REQUIREMENT...
set -euo pipefail
# shellcheck source=scripts/cache.sh
source "$(dirname "$0")/cache.sh"

prefix=$(pinned_folder "$@")
create() {
  python3 -m venv "$prefix"
  "$prefix/bin/pip" install --quiet --disable-pip-version-check "$@"
}
install_once "$prefix" create "${@:2}"
echo "$prefix/bin"
