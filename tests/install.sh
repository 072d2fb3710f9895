#!/usr/bin/env bash
# Installs from a packaged crate and from a git URL, and migrates with each binary outside the checkout.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR=$repository/target

cargo package --manifest-path "$repository/Cargo.toml" --package reselect --no-verify --allow-dirty
tar -C "$work" -xf "$CARGO_TARGET_DIR"/package/reselect-*.crate
cd "$work"
cargo install --locked --root from-crate --path reselect-*/
cargo install --locked --root from-git --git "file://$repository" reselect
for root in from-crate from-git; do
  "$CARGO_TARGET_DIR/debug/examples/demo" "$work/$root/bin/reselect"
done
