#!/usr/bin/env bash
# A runner for `cargo test` that leaves out the tests that need a cluster.
#   without-cluster.sh TEST_BINARY [FILTER...]
# No list says which those are. Each test is started, and the harness ends one when it asks for a control plane.
set -euo pipefail
export OPERON_TEST_NO_CLUSTER=1

run_one() {
  if output=$("$1" --exact "$2" 2>&1); then
    echo passed
  elif [[ $output == *"this test needs a cluster"* ]]; then
    echo "left out, for lack of a cluster"
  else
    echo "$output" >&2
    echo failed
    return 1
  fi
}
export -f run_one

"$@" --list | sed -n 's/: test$//p' |
  xargs -r -n 1 -P "${RUST_TEST_THREADS:-$(nproc)}" bash -c 'run_one "$@"' - "$1" | sort | uniq -c
