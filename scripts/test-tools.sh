#!/usr/bin/env bash
# Installs the programs that the scenarios check Operon against, once, and prints their folders as a PATH.
set -euo pipefail

here=$(dirname "$0")
folders=$("$here/tools.sh" test-tools oras=1.2 cosign=3.0 kubernetes-helm=4.2 lua=5.1)
# Later releases of Debian have promtool in a package of its own.
command -v promtool >/dev/null || folders+=:$("$here/debian.sh" promtool promtool 2>/dev/null || "$here/debian.sh" promtool prometheus)/usr/bin
command -v docker-registry >/dev/null || folders+=:$("$here/debian.sh" registry docker-registry)/usr/bin
echo "$folders"
