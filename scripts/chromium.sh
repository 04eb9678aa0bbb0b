#!/usr/bin/env bash
# Prints the path of a Chromium: the one on the PATH, or else Debian's, unpacked into the user's cache with no root.
set -euo pipefail
# shellcheck source=scripts/cache.sh
source "$(dirname "$0")/cache.sh"

if command -v chromium; then exit; fi
prefix=$("$(dirname "$0")/debian.sh" chromium --all chromium fonts-dejavu-core)
launcher=$prefix/launcher
write_launcher() {
  mkdir "$launcher"
  echo "<fontconfig><dir>$prefix/usr/share/fonts</dir><include ignore_missing=\"yes\">/etc/fonts/fonts.conf</include></fontconfig>" >"$launcher/fonts.conf"
  cat >"$launcher/run" <<'SCRIPT'
#!/bin/sh
here=$(dirname "$0") libraries=lib/$(uname -m)-linux-gnu
root=$(dirname "$here")
LD_LIBRARY_PATH=$root/usr/$libraries:$root/usr/$libraries/pulseaudio:$root/$libraries FONTCONFIG_FILE=$here/fonts.conf \
  exec "$root/usr/lib/chromium/chromium" "$@"
SCRIPT
  chmod +x "$launcher/run"
}
install_once "$launcher" write_launcher
echo "$launcher/run"
