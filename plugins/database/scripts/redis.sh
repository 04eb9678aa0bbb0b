# shellcheck shell=bash disable=SC2153,SC2154 # The pod sets the upper-case variables.
export REDISCLI_AUTH=$PASSWORD
export EXTENSION=rdb

# The settings go through stdin, which keeps the password out of the list of processes.
serve() {
  exec redis-server - <<SETTINGS
dir $DATA
bind $LISTEN
port $PORT
appendonly yes
repl-diskless-sync-delay 0
requirepass $PASSWORD
masterauth $PASSWORD
$([[ $POD == *-0 ]] || echo "replicaof $PRIMARY $PORT")
SETTINGS
}

state() {
  redis-cli -h "$1" -p "$PORT" info
}

probe() {
  local said
  said=$(state "$SELF")
  [[ $said == *$'\n'loading:0* && ($said == *role:master* || $said == *master_link_status:up*) ]]
}

dump() {
  redis-cli -h "$PRIMARY" -p "$PORT" --rdb "$1"
}

# Redis takes a snapshot only from a primary. So this pod serves the backup, and the real primary copies it.
restore() {
  local patience
  redis-server - <<SETTINGS &
dir $(dirname "$1")
dbfilename $(basename "$1")
save ""
bind $LISTEN
port $PORT
requirepass $PASSWORD
repl-diskless-sync yes
repl-diskless-sync-delay 0
SETTINGS
  trap 'redis-cli -h "$PRIMARY" -p "$PORT" replicaof no one; kill $!' EXIT
  redis-cli -h "$PRIMARY" -p "$PORT" replicaof "$POD_IP" "$PORT"
  for ((patience = 3600; patience > 0; patience--)); do
    kill -0 $!
    [[ $(state "$PRIMARY") != *master_link_status:up* ]] || return 0
    sleep 1
  done
  return 1
}
