#!/usr/bin/env bash
# Runs conda-forge's .NET SDK, offline. With --root, prints its folder.
set -euo pipefail

DOTNET_ROOT=$(realpath "$("$(dirname "$0")/tools.sh" dotnet dotnet-sdk=10 dotnet-aspnetcore=10)/../lib/dotnet")
export DOTNET_ROOT DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1
# No build server may outlive the command.
export MSBUILDDISABLENODEREUSE=1 UseSharedCompilation=false DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1
if [[ $1 == --root ]]; then echo "$DOTNET_ROOT"; else exec "$DOTNET_ROOT/dotnet" "$@"; fi
