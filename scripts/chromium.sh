#!/usr/bin/env bash
# Prints the path of a Chromium: the one on the PATH, or else Debian's, unpacked into the user's cache with no root.
set -euo pipefail

if command -v chromium; then exit; fi
prefix=$("$(dirname "$0")/debian.sh" chromium --all chromium fonts-dejavu-core)
if [[ ! -x $prefix/run ]]; then
  echo "<fontconfig><dir>$prefix/usr/share/fonts</dir><include ignore_missing=\"yes\">/etc/fonts/fonts.conf</include></fontconfig>" >"$prefix/fonts.conf"
  cat >"$prefix/run" <<'SCRIPT'
#!/bin/sh
here=$(dirname "$0") libraries=lib/$(uname -m)-linux-gnu
LD_LIBRARY_PATH=$here/usr/$libraries:$here/usr/$libraries/pulseaudio:$here/$libraries FONTCONFIG_FILE=$here/fonts.conf \
  exec "$here/usr/lib/chromium/chromium" "$@"
SCRIPT
  chmod +x "$prefix/run"
fi
echo "$prefix/run"
