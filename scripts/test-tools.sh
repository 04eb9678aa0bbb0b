#!/usr/bin/env bash
# Installs the programs that the scenarios check Operon against, and prints their folders as a PATH.
set -euo pipefail

"$(dirname "$0")/tools.sh" test-tools prometheus
