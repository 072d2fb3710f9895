#!/usr/bin/env bash
# Installs from what `make dist` built, from a packaged crate and from a git URL, and migrates with each binary
# outside the checkout.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR=$repository/target

dist=$CARGO_TARGET_DIR/dist
(cd "$dist" && sha256sum --check --quiet SHA256SUMS)
archive=$dist/$(sed -n "s|^ *uri: '.*/\(.*\)'$|\1|p" "$dist/reselect.yaml")
grep -q "sha256: $(sha256sum < "$archive" | cut -d ' ' -f 1)$" "$dist/reselect.yaml"
mkdir -p "$work/from-archive/bin"
tar -C "$work/from-archive/bin" -xf "$archive" "$(sed -n 's/^ *bin: //p' "$dist/reselect.yaml")"
if readelf --dynamic "$work/from-archive/bin/reselect" | grep NEEDED; then
  echo "the archive's binary is not static" >&2
  exit 1
fi
# The demo installs this manifest, so the packaged chart has to render it.
PATH=$PATH:$CARGO_TARGET_DIR/helm/bin helm template reselect "$dist"/reselect-*.tgz --namespace reselect-system --set createNamespace=true |
  diff --ignore-blank-lines - <(tail -n +2 "$dist/install.yaml")
tar -C "$work" -xf "$dist"/helm-reselect-*.tar.gz
(
  export PATH=$PATH:$CARGO_TARGET_DIR/helm/bin HELM_PLUGINS=$work/plugins
  helm plugin install "$work/reselect"
  helm reselect --help | grep -q 'reselect helm rollback'
)

cargo package --manifest-path "$repository/Cargo.toml" --package reselect --no-verify --allow-dirty
tar -C "$work" -xf "$CARGO_TARGET_DIR"/package/reselect-*.crate
cd "$work"
cargo install --locked --root from-crate --path reselect-*/
cargo install --locked --root from-git --git "file://$repository" reselect
for root in from-archive from-crate from-git; do
  "$CARGO_TARGET_DIR/debug/examples/demo" "$work/$root/bin/reselect"
done
