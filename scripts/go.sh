#!/usr/bin/env bash
# Prints the folder of a Go. A component's bytes depend on its compiler, so it is pinned.
set -euo pipefail

exec "$(dirname "$0")/tools.sh" go go-nocgo=1.26.3
