#!/usr/bin/env bash
# The operator as a pod on a real node, under HTTP load. Needs root, Debian 12 and cgroup v1.
#
# This file fetches what is needed and steps into private namespaces. There node.sh starts
# Kubernetes, image.sh builds the Dockerfile and scenario.sh counts the failed requests.
set -euo pipefail
cd "$(dirname "$0")/../.."
if [ "$(id -u)" != 0 ] || [ "$(stat -fc %T /sys/fs/cgroup)" != tmpfs ]; then
  echo "this test needs root and cgroup v1" >&2
  exit 2
fi
export CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/reselect/node
mkdir -p "$CACHE/logs" "$CACHE/target"

# Unpacked and not installed, so that no service starts on this machine.
unpack_debian_tools() {
  cd "$1"
  apt-get download -qq buildah busybox-static conntrack containerd containernetworking-plugins debootstrap \
    iptables libgpgme11 libip4tc2 libip6tc2 libnetfilter-conntrack3 libnfnetlink0 libnftnl11 libsubid4 runc
  for package in *.deb; do dpkg --extract "$package" .; done
}

bootstrap_base_image() {
  DEBOOTSTRAP_DIR=$CACHE/tools/usr/share/debootstrap "$CACHE/tools/usr/sbin/debootstrap" \
    --variant=minbase --include=gcc,libc6-dev bookworm "$1" > "$CACHE/logs/debootstrap.log"
}

cached() {
  [ ! -d "$CACHE/$1" ] || return 0
  rm -rf "$CACHE/$1.new" && mkdir "$CACHE/$1.new"
  ("$2" "$CACHE/$1.new")
  mv "$CACHE/$1.new" "$CACHE/$1"
}

cached tools unpack_debian_tools
cached debian bootstrap_base_image
[ -d "$CACHE/kubernetes" ] || micromamba create --quiet --yes --prefix "$CACHE/kubernetes" --channel conda-forge \
  kubernetes=1.34.3 etcd kubernetes-helm
cargo fetch --locked
TOOLCHAIN=$(rustc --print sysroot)
export TOOLCHAIN CARGO_HOME=${CARGO_HOME:-$HOME/.cargo}

# The kubelet gets a subtree of our own cgroups, and so stays inside our limits.
subtrees=()
node=
tear_down() {
  if [ -n "$node" ]; then { kill -KILL "$node"; wait "$node"; } 2> /dev/null || true; fi
  for subtree in "${subtrees[@]}"; do
    for _ in {1..100}; do
      if find "$subtree" -depth -type d -delete 2> /dev/null; then break; fi
      sleep 0.1
    done
  done
}
trap tear_down EXIT
while IFS=: read -r _ controllers path; do
  hierarchy=${controllers#name=}
  own=/sys/fs/cgroup/${hierarchy:-unified}${path%/}
  [ -d "$own" ] || continue
  subtrees+=("$own/reselect-$$")
  mkdir "$own/reselect-$$"
  if [ "$hierarchy" = cpuset ]; then
    for file in cpuset.cpus cpuset.mems; do cat "$own/$file" > "$own/reselect-$$/$file"; done
  fi
done < /proc/self/cgroup

(
  for subtree in "${subtrees[@]}"; do echo "$BASHPID" > "$subtree/cgroup.procs"; done
  exec setpriv --pdeathsig KILL unshare --net --mount --pid --uts --ipc --cgroup --kill-child --mount-proc \
    bash -euo pipefail -c 'source tests/node/node.sh; source tests/node/image.sh; source tests/node/scenario.sh'
) &
node=$!
wait "$node"
node=
