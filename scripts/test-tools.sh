#!/usr/bin/env bash
# Installs the programs that the scenarios check Operon against, once, and prints their folders as a PATH.
set -euo pipefail

cache=${OPERON_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/operon}
debian=$cache/debian-tools

# from_debian PROGRAM PACKAGE... unpacks the first of the packages that has the program. That needs no root, and
# starts no service.
from_debian() {
  local program=$1 package
  shift
  if command -v "$program" >/dev/null || [[ -x $debian/usr/bin/$program ]]; then return; fi
  command -v apt-get >/dev/null || { echo "error: the tests need $program on the PATH" >&2 && return 1; }
  local apt=(apt-get -qq -o "Dir::State::Lists=$debian/lists" -o "Dir::Cache=$debian/cache" -o "APT::Sandbox::User=$(id -un)")
  mkdir -p "$debian/lists/partial" "$debian/cache"
  "${apt[@]}" update
  for package; do
    (cd "$debian" && "${apt[@]}" download "$package" 2>/dev/null && dpkg -x "$package"_*.deb . && rm "$package"_*.deb) || continue
    if [[ -x $debian/usr/bin/$program ]]; then return; fi
  done
  echo "error: the tests need $program, and none of these packages gave it: $*" >&2
  return 1
}

from_debian promtool promtool prometheus >&2
from_debian docker-registry docker-registry >&2
conda=$("$(dirname "$0")/tools.sh" registry-tools oras=1.2 cosign=3.0)
echo "$conda:$debian/usr/bin"
