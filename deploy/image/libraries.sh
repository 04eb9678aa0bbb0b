#!/usr/bin/env bash
# Copies the shared libraries that programs load into a root file system, under the paths that they have here.
#   libraries.sh DIR PROGRAM...
set -euo pipefail

root=$1
shift
ldd "$@" | grep -o '[[:space:]]/[^ ]*' | sort -u | while read -r library; do
  install -D -m 755 "$library" "$root$library"
done
