#!/usr/bin/env bash
# Prints the folder of the database servers that builtin:database's scripts are tested against.
set -euo pipefail

exec "$(dirname "$0")/tools.sh" databases postgresql=16 redis-server=7 mysql-server=8.4 mysql-client=8.4
