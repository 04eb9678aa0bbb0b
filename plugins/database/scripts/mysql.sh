# shellcheck shell=bash disable=SC2153,SC2154 # The pod sets the upper-case variables.
export MYSQL_PWD=$PASSWORD
export EXTENSION=sql.gz
login=(--no-defaults --protocol=tcp --user=root "--port=$PORT")

serve() {
  local data=$DATA/mysql
  if [[ ! -e $data ]]; then
    # Made beside its place, so that a pod that is stopped halfway leaves nothing that looks whole.
    rm -rf "$data.new"
    (umask 077 && cat >"$DATA/init.sql") <<SQL
ALTER USER root@localhost IDENTIFIED BY '$PASSWORD';
CREATE USER root@'%' IDENTIFIED BY '$PASSWORD';
GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;
SQL
    mysqld --no-defaults --initialize-insecure "--datadir=$data.new" "--init-file=$DATA/init.sql" --secure-file-priv=NULL
    rm "$DATA/init.sql"
    mv "$data.new" "$data"
  fi
  # A restarted container has the same process id, which would make the old lock look held.
  rm -f "$DATA/mysql.sock.lock"
  exec mysqld --no-defaults "--datadir=$data" "--port=$PORT" "--bind-address=$LISTEN" "--socket=$DATA/mysql.sock" \
    --mysqlx=OFF --skip-log-bin --skip-name-resolve --secure-file-priv=NULL
}

probe() {
  mysql "${login[@]}" "--host=$SELF" --execute='SELECT 1' >/dev/null
}

# The accounts are left out, so that restoring into another Database doesn't change that one's password.
dump() {
  local own="'mysql', 'sys', 'information_schema', 'performance_schema'" listed databases
  listed=$(mysql "${login[@]}" "--host=$PRIMARY" -Nr --execute="SHOW DATABASES WHERE \`Database\` NOT IN ($own)")
  mapfile -t databases <<<"$listed"
  if [[ -n $listed ]]; then
    mysqldump "${login[@]}" "--host=$PRIMARY" --single-transaction --routines --events --add-drop-database \
      --databases -- "${databases[@]}"
  fi | gzip >"$1"
}

restore() {
  gunzip <"$1" | mysql "${login[@]}" "--host=$PRIMARY"
}
