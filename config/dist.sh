#!/usr/bin/env bash
# dist.sh [BASE_URL]: builds what a release is made of, in target/dist. It needs Helm, or else micromamba to fetch it.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$(cargo pkgid --package reselect | sed 's/.*[#@]//')
target=$(rustc --print host-tuple)
case $target in
  x86_64-*-linux-*) arch=amd64 ;;
  aarch64-*-linux-*) arch=arm64 ;;
  *) echo "releases are built on Linux, for amd64 or arm64" >&2; exit 2 ;;
esac
dist=$PWD/target/dist
archive=reselect-$version-linux-$arch.tar.gz
url=${1:-https://example.com/reselect/v$version}/$archive

if ! command -v helm > /dev/null; then
  [ -d target/helm ] || micromamba create --quiet --yes --prefix "$PWD/target/helm" --channel conda-forge kubernetes-helm
  PATH=$PWD/target/helm/bin:$PATH
fi

# With the target named, the flag leaves build scripts and macros alone.
RUSTFLAGS="${RUSTFLAGS:-} -C target-feature=+crt-static" \
  cargo build --release --locked --bin reselect --target "$target" --target-dir target
rm -rf "$dist" && mkdir "$dist"
tar --create --gzip --file "$dist/$archive" --owner=0 --group=0 LICENSE README.md --directory "target/$target/release" reselect
plugin=target/helm-plugin/reselect
rm -rf "$plugin" && mkdir -p "$plugin"
cp LICENSE "target/$target/release/reselect" "$plugin"
sed "s/^version: .*/version: $version/" config/helm-plugin.yaml > "$plugin/plugin.yaml"
tar --create --gzip --file "$dist/helm-$archive" --owner=0 --group=0 --directory target/helm-plugin reselect
helm package config/chart --destination "$dist" --version "$version" --app-version "$version" > /dev/null
cp config/install.yaml config/pod-policy.yaml "$dist"

cd "$dist"
cat > reselect.yaml << END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: reselect
spec:
  version: v$version
  shortDescription: Change immutable selectors with no outage
  description: |
    Plans, runs and undoes changes to the selector of a Deployment,
    StatefulSet or DaemonSet while its pods keep serving.
  platforms:
    - selector:
        matchLabels: {os: linux, arch: $arch}
      uri: '${url//\'/\'\'}'
      sha256: $(sha256sum "$archive" | cut -d ' ' -f 1)
      bin: reselect
END
sha256sum -- *gz ./*.yaml | sed 's| \./| |' > SHA256SUMS
echo "target/dist:" *
