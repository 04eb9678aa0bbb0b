# shellcheck shell=bash
# Steady requests to a Service, none of which may be lost. checks.sh sets $scratch, and evidence.sh has `now`.
# shellcheck disable=SC2154

# The load has an address of its own. A poll that comes before kube-proxy knows its Service leaves a conntrack entry
# that leads to no pod, for two minutes. A later request from the same address and port would follow that, and be lost.
load_source=10.200.0.2

# start_load SERVICE... sends requests to each in turn, on a new connection and with no second try, until stop_load.
start_load() {
  local service urls=() sent=0
  for service; do urls+=("http://$(address "$service")/"); done
  ip address replace "$load_source/32" dev node0
  touch "$scratch/loading"
  : >"$scratch/answers"
  while [[ -e $scratch/loading ]]; do
    now
    curl -s -o /dev/null --max-time 5 --interface "$load_source" "${urls[sent++ % $#]}" \
      -w 'code=%{http_code} exit=%{exitcode} port=%{local_port} connected=%{time_connect} took=%{time_total} %{errormsg}\n' || true
  done >>"$scratch/answers" &
  load=$!
  await_requests 20
}

sent_at_least() { (($(wc -l <"$scratch/answers") >= $1)); }
await_requests() { await "$1 more requests" sent_at_least $(($(wc -l <"$scratch/answers") + $1)); }

stop_load() {
  await_requests 100
  rm "$scratch/loading"
  wait "$load"
  local lost
  lost=$(grep -v ' code=200 exit=0 ' "$scratch/answers" || true)
  say "$(wc -l <"$scratch/answers") requests, $(grep -c . <<<"$lost" || true) lost"
  [[ -z $lost ]] || { head -n 20 <<<"$lost" && return 1; }
}
