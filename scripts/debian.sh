#!/usr/bin/env bash
# Unpacks Debian's packages into the user's cache, once, and prints the folder. That needs no root, and starts no
# service. With --all, the dependencies that this machine lacks come too.
#   debian.sh NAME [--all] PACKAGE...
set -euo pipefail
# shellcheck source=scripts/cache.sh
source "$(dirname "$0")/cache.sh"

prefix=$cache/debian-$1 lists=$cache/debian-lists
unpack() {
  command -v apt-get >/dev/null || { echo "error: without apt, put these on the PATH: $*" && exit 1; }
  apt=(apt-get -qq -o "Dir::State::Lists=$lists" -o "Dir::Cache=$prefix/cache" -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1)
  mkdir -p "$lists/partial" "$prefix/cache/archives/partial"
  cd "$prefix/cache/archives"
  "${apt[@]}" update
  if [[ $1 == --all ]]; then
    "${apt[@]}" install --download-only --no-install-recommends "${@:2}"
  else
    "${apt[@]}" download "$@"
  fi
  for package in *.deb; do dpkg -x "$package" "$prefix"; done
}
install_once "$prefix" unpack "${@:2}"
echo "$prefix"
