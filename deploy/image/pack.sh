#!/usr/bin/env bash
# Packs a root file system as an image of one layer, run by a user who isn't root. The archive is in the OCI layout,
# with the index that `docker load` and `crane push` read as well.
#   pack.sh NAME DIR ARCHIVE ENTRYPOINT...
set -euo pipefail

name=$1 root=$2 archive=$3
shift 3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/blobs/sha256"
same_every_time=(--sort=name --owner=0 --group=0 --numeric-owner --mtime=@0)
digest() { sha256sum | cut -d' ' -f1; }

# store TYPE: stores stdin as a blob, and prints its descriptor.
store() {
  cat >"$work/blob"
  local hex size
  hex=$(digest <"$work/blob") size=$(stat -c %s "$work/blob")
  mv "$work/blob" "$work/blobs/sha256/$hex"
  jq -n --arg type "application/vnd.oci.image.$1" --arg hex "$hex" --argjson size "$size" \
    '{mediaType: $type, digest: "sha256:\($hex)", size: $size}'
}

tar -C "$root" "${same_every_time[@]}" -cf "$work/layer" .
layer=$(gzip -n <"$work/layer" | store layer.v1.tar+gzip)
machine=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
config=$(jq -n --arg machine "$machine" --arg hex "$(digest <"$work/layer")" '{
  architecture: $machine, os: "linux", rootfs: {type: "layers", diff_ids: ["sha256:\($hex)"]},
  config: {User: "65532:65532", Entrypoint: $ARGS.positional}}' --args -- "$@" | store config.v1+json)
parts=(-n --arg name "$name" --argjson config "$config" --argjson layer "$layer")
manifest=$(jq "${parts[@]}" '{schemaVersion: 2, mediaType: "application/vnd.oci.image.manifest.v1+json",
  config: $config, layers: [$layer]}' | store manifest.v1+json)
jq --arg name "$name" '{schemaVersion: 2, manifests: [. + {annotations: {"io.containerd.image.name": $name,
  "org.opencontainers.image.ref.name": ($name | split(":") | last)}}]}' <<<"$manifest" >"$work/index.json"
jq "${parts[@]}" 'def path: "blobs/" + (.digest | sub(":"; "/"));
  [{Config: ($config | path), RepoTags: [$name], Layers: [$layer | path]}]' >"$work/manifest.json"
echo '{"imageLayoutVersion":"1.0.0"}' >"$work/oci-layout"
tar -C "$work" "${same_every_time[@]}" -cf "$archive" oci-layout index.json manifest.json blobs
