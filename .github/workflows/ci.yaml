name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
env:
  # A checkout makes every source of ours new, so incremental state would only swell the cache.
  CARGO_INCREMENTAL: 0
jobs:
  make:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        targets: [lint, check-builtins test demo, image test-dist]
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - name: Cache crates and builds
        uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry/index
            ~/.cargo/registry/cache
            target
          # The toolchains' versions are in this file and in wasm-rust.sh.
          key: cargo-${{ matrix.targets }}-${{ hashFiles('Cargo.*', 'plugins/Cargo.*', 'tests/guests/Cargo.*', 'scripts/wasm-rust.sh', '.github/workflows/ci.yaml') }}
      - name: Cache tools
        uses: actions/cache@v4
        with:
          path: ~/.cache/operon
          # The files that pin a tool's version, or the system that it is installed for.
          key: tools-${{ matrix.targets }}-${{ hashFiles('Makefile', 'scripts/*.sh', 'host/devcluster/src/binaries.rs', 'tests/scenarios/ui.rs', '.github/workflows/ci.yaml') }}
      - run: make ${{ matrix.targets }}
