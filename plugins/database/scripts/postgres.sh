# shellcheck shell=bash disable=SC2153,SC2154 # The pod sets the upper-case variables.
export PGUSER=postgres PGPASSWORD=$PASSWORD PGPORT=$PORT PGCONNECT_TIMEOUT=10
export EXTENSION=sql.gz

serve() {
  local data=$DATA/postgres
  if [[ ! -e $data ]]; then
    # Made beside its place, so that a pod that is stopped halfway leaves nothing that looks whole.
    rm -rf "$data.new"
    if [[ $POD == *-0 ]]; then
      initdb -D "$data.new" -U postgres --encoding=UTF8 --auth=scram-sha-256 --pwfile=<(echo "$PASSWORD")
      printf 'host %s all all scram-sha-256\n' all replication >>"$data.new/pg_hba.conf"
    else
      until pg_basebackup -h "$PRIMARY" -D "$data.new" --checkpoint=fast; do sleep 2; done
      touch "$data.new/standby.signal"
    fi
    mv "$data.new" "$data"
  fi
  chmod 700 "$data"
  exec postgres -D "$data" -c "listen_addresses=$LISTEN" -c unix_socket_directories= -c wal_keep_size=256MB \
    -c "primary_conninfo=host=$PRIMARY"
}

probe() {
  local query="select not pg_is_in_recovery() or exists (select from pg_stat_wal_receiver where status = 'streaming')"
  [[ $(psql -h "$SELF" -Atc "$query") == t ]]
}

# The role postgres is left out, so that restoring into another Database doesn't change that one's password. Other
# roles are kept if they exist: dropping one that is in use would fail, and by then the databases are gone.
dump() {
  # shellcheck disable=SC2016
  pg_dumpall -h "$PRIMARY" --clean --if-exists | sed -E '1,/^\\connect/{
    /^(DROP ROLE |(CREATE|ALTER) ROLE postgres[ ;])/d
    s/^CREATE ROLE .*;$/DO $role$ BEGIN & EXCEPTION WHEN duplicate_object THEN NULL; END $role$;/
  }' | gzip >"$1"
}

restore() {
  gunzip <"$1" | psql -h "$PRIMARY" --quiet -v ON_ERROR_STOP=1 >/dev/null
}
