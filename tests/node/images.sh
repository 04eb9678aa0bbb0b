#!/usr/bin/env bash
# Builds the apps' images with no Docker: greeter-api 1.0 and 1.1, and a web server for Sites.
#   images.sh BUSYBOX DIR
set -euo pipefail

busybox=$1 out=$2
root=$(cd "$(dirname "$0")/../.." && pwd)
image=$root/deploy/image
dotnet=$("$root/scripts/dotnet.sh" --root)

files=$out/greeter
mkdir -p "$files/dotnet" "$files/tmp"
chmod 1777 "$files/tmp"
cp -r "$dotnet"/{dotnet,host,shared} "$files/dotnet"
"$image/libraries.sh" "$files" "$dotnet/dotnet" "$dotnet"/shared/Microsoft.NETCore.App/*/lib{coreclr,System.Native}.so
# conda's copies are found through paths that the image doesn't have.
find "$files$(realpath "$dotnet/..")" -maxdepth 1 -name '*.so*' -exec cp {} "$files/lib/$(uname -m)-linux-gnu/" \;
for version in 1.0 1.1; do
  "$root/scripts/dotnet.sh" publish "$root/samples/greeter-api" "-p:Version=$version" -o "$files/app" --artifacts-path "$out/$version"
  "$image/pack.sh" "docker.io/library/greeter-api:$version" "$files" "$out/greeter-$version.tar" \
    /dotnet/dotnet /app/greeter-api.dll --contentRoot /app
done

install -D "$busybox" "$out/web/busybox"
"$image/pack.sh" localhost/web:1 "$out/web" "$out/web.tar" /busybox httpd -f -p 8080 -h /usr/share/nginx/html
