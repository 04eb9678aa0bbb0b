#!/usr/bin/env bash
# Lays out the image's files. The Dockerfile and `make image` both use this.
#   rootfs.sh OPERON DIR
set -euo pipefail

operon=$1 root=$2
install -D -m 755 "$operon" "$root/usr/bin/operon"
"$(dirname "$0")/libraries.sh" "$root" "$operon"
install -D -m 644 "${CA_CERTIFICATES:-/etc/ssl/certs/ca-certificates.crt}" "$root/etc/ssl/certs/ca-certificates.crt"
install -D -m 644 "$(dirname "$0")/../../LICENSE" "$root/usr/share/doc/operon/LICENSE"
echo 'operon:x:65532:65532::/nonexistent:/sbin/nologin' >"$root/etc/passwd"
OPERON_CACHE_DIR=$root/usr/lib/operon "$operon" precompile
chmod -R u=rwX,go=rX "$root"
install -d -m 1777 "$root/tmp"
