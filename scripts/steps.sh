# shellcheck shell=bash
# What the demo and the checks on a real node both use, to narrate and to wait.

if [[ -t 1 ]]; then bold=$'\e[1m' dim=$'\e[2m' plain=$'\e[0m'; else bold='' dim='' plain=''; fi
step() { printf '\n%s== %s%s\n' "$bold" "$*" "$plain"; }
say() { printf '%s\n' "$*"; }
show() {
  local word line=
  for word; do [[ $word =~ ^[-[:alnum:]=,./:]+$ ]] && line+=" $word" || line+=" '$word'"; done
  printf '%s$%s%s\n' "$dim" "$line" "$plain"
  "$@"
}
fails() { if "$@"; then return 1; else (($? == 1)); fi; }

# await WHAT COMMAND...
await() {
  local what=$1 deadline=$((SECONDS + 90))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { say "error: gave up waiting for $what" >&2 && return 1; }
    sleep 0.1
  done
}
# is VALUE JSONPATH OBJECT...
is() { [[ $(kubectl get "${@:3}" -o "jsonpath=$2") == "$1" ]]; }
is_gone() { local found && found=$(kubectl get "$@" --ignore-not-found -o name) && [[ -z $found ]]; }
is_ready() { is "$(kubectl get dotnetapp "$1" -o 'jsonpath={.metadata.generation}') True" "{.status.observedGeneration} $ready" dotnetapp "$1"; }
leader() { kubectl -n operon-system get lease operon -o 'jsonpath={.spec.holderIdentity}'; }
ready='{.status.conditions[?(@.type=="Ready")].status}'
