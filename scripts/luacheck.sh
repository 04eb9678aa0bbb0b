#!/usr/bin/env bash
# Runs Debian's luacheck, unpacked into the user's cache, on the tests' Lua.
set -euo pipefail

PATH=$("$(dirname "$0")/test-tools.sh"):$PATH
prefix=$("$(dirname "$0")/debian.sh" luacheck lua-check lua-argparse lua-filesystem)
LUA_PATH="$prefix/usr/share/lua/5.1/?.lua;$prefix/usr/share/lua/5.1/?/init.lua" \
  LUA_CPATH="$prefix/usr/lib/$(uname -m)-linux-gnu/lua/5.1/?.so" exec lua "$prefix/usr/bin/luacheck" "$@"
