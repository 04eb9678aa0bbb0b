#!/usr/bin/env bash
# Prints the folder of a Rust that has the WebAssembly target. A component's bytes depend on its compiler, so it is pinned.
set -euo pipefail

rust=1.96.0
exec "$(dirname "$0")/tools.sh" rust "rust=$rust" "rust-std-wasm32-unknown-unknown=$rust"
