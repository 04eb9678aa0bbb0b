# shellcheck shell=bash disable=SC2153,SC2154 # The pod sets the upper-case variables.
# The newest never expires, however long the backups after it have been failing.
expire() {
  local scheduled=("$BACKUPS"/*-scheduled.*)
  find "$BACKUPS" -maxdepth 1 -name '*-scheduled.*' ! -path "${scheduled[-1]}" -mmin "+$RETENTION_MINUTES" -delete
}

if [[ -n ${RESTORE:-} ]]; then
  if [[ $RESTORE == latest ]]; then
    backups=("$BACKUPS"/*."$EXTENSION")
    RESTORE=$(basename "${backups[-1]}")
  fi
  [[ -f $BACKUPS/$RESTORE ]] || { echo "There is no backup $RESTORE, only:" && ls "$BACKUPS" && exit 1; }
  restore "$BACKUPS/$RESTORE"
  echo "Restored $RESTORE"
else
  backup=$BACKUPS/$(date -u +%Y%m%dT%H%M%SZ)-$LABEL.$EXTENSION
  # Room is made first, or a full volume would stay full.
  find "$BACKUPS" -maxdepth 1 -name '*.partial' -mmin +5 -delete
  expire
  trap 'rm -f "$backup.partial"' EXIT
  dump "$backup.partial"
  sync "$backup.partial"
  mv "$backup.partial" "$backup"
  expire
  echo "Wrote $backup"
fi
