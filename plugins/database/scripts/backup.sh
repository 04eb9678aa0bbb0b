# shellcheck shell=bash disable=SC2154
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
  # Left by a pod that was killed. They would fill the volume.
  find "$BACKUPS" -maxdepth 1 -name '*.partial' -mmin +60 -delete
  trap 'rm -f "$backup.partial"' EXIT
  dump "$backup.partial"
  sync "$backup.partial"
  mv "$backup.partial" "$backup"
  # Only after a success, so that the last good backup never expires.
  find "$BACKUPS" -maxdepth 1 -name '*-scheduled.*' -mmin "+$RETENTION_MINUTES" -delete
  echo "Wrote $backup"
fi
