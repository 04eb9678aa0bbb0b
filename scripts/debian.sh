#!/usr/bin/env bash
# Unpacks Debian's packages into the user's cache, once, and prints the folder. That needs no root, and starts no
# service. With --all, the dependencies that this machine lacks come too.
#   debian.sh NAME [--all] PACKAGE...
set -euo pipefail

cache=${OPERON_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/operon}
prefix=$cache/debian-$1 lists=$cache/debian-lists
shift
if [[ ! -e $prefix/.complete ]]; then
  command -v apt-get >/dev/null || { echo "error: without apt, put these on the PATH: $*" >&2 && exit 1; }
  apt=(apt-get -qq -o "Dir::State::Lists=$lists" -o "Dir::Cache=$prefix/cache" -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1)
  mkdir -p "$lists/partial" "$prefix/cache/archives/partial"
  cd "$prefix/cache/archives"
  "${apt[@]}" update >&2
  if [[ $1 == --all ]]; then
    "${apt[@]}" install --download-only --no-install-recommends "${@:2}" >&2
  else
    "${apt[@]}" download "$@" >&2
  fi
  for package in *.deb; do dpkg -x "$package" "$prefix"; done
  touch "$prefix/.complete"
fi
echo "$prefix"
