# shellcheck shell=bash
# Builds the Dockerfile with no network, on base images made here, and loads it with two busybox images.
echo '{"default": [{"type": "insecureAcceptAnything"}]}' > /run/policy.json
buildah() { command buildah --storage-driver overlay "$@"; }
quietly=(--signature-policy /run/policy.json --quiet)

# image NAME FOLDER CONFIG...
image() {
  local draft
  draft=$(buildah from "${quietly[@]}" scratch)
  buildah add --quiet "$draft" "$2" / > /dev/null
  buildah config "${@:3}" "$draft"
  buildah commit "${quietly[@]}" --rm "$draft" "localhost/$1" > /dev/null
}

load() {
  buildah push "${quietly[@]}" "localhost/$1" "docker-archive:/run/image.tar:localhost/$1"
  ctr images import /run/image.tar > /dev/null
  rm /run/image.tar
}

mkdir -p /run/busybox/{bin,www}
cp "$CACHE/tools/bin/busybox" /run/busybox/bin
for name in sh sleep httpd; do ln -s busybox /run/busybox/bin/$name; done
echo ok > /run/busybox/www/index.html
image pause:1 /run/busybox --env PATH=/bin --cmd "sh -c 'trap exit TERM INT; sleep 1000000 & wait'"
image web:1 /run/busybox --env PATH=/bin --cmd "sh -c 'trap exit TERM; httpd -f -p 8080 -h /www & wait'"

image runtime:1 "$CACHE/debian" --env PATH=/usr/local/bin:/usr/bin
image builder:1 "$CACHE/debian" --env "PATH=$TOOLCHAIN/bin:/usr/bin" --env "CARGO_HOME=$CARGO_HOME" \
  --env CARGO_NET_OFFLINE=true --env CARGO_TARGET_DIR=/target
echo "building the image; the log is $CACHE/logs/build.log"
buildah build --signature-policy /run/policy.json --pull-never --isolation chroot --network host --tag localhost/reselect:test \
  --build-arg BUILDER=localhost/builder:1 --build-arg RUNTIME=localhost/runtime:1 \
  --volume "$TOOLCHAIN:$TOOLCHAIN:ro" --volume "$CARGO_HOME:$CARGO_HOME" --volume "$CACHE/target:/target" \
  . > "$CACHE/logs/build.log" 2>&1

for name in pause:1 web:1 reselect:test; do load $name; done
