# shellcheck shell=bash
# Starts a one-node Kubernetes. Runs as process 1 of private namespaces, so everything ends with it.
[ $$ = 1 ] || { echo "start this through run.sh" >&2; exit 2; }
NODE=198.18.0.1 PODS=198.18.0.0/24 SERVICES=198.19.0.0/16 API_SERVICE=198.19.0.1
STATE=/run/node TOOLS=$CACHE/tools

eventually() {
  local deadline=$((SECONDS + 120))
  until "$@" > /dev/null 2>&1; do
    ((SECONDS < deadline)) || { echo "gave up waiting for: $*; see $CACHE/logs" >&2; exit 1; }
    sleep 0.3
  done
}

daemon() { (cd $STATE && exec "$@") > "$CACHE/logs/$1.log" 2>&1 < /dev/null & }

private_files() {
  for folder in /run /var/lib /var/log /var/tmp /var/cache /dev/shm; do mount -n -t tmpfs -o mode=755 tmpfs $folder; done
  mkdir -p $STATE/{bin,cni,etc,etc-work}
  mount -t overlay -o lowerdir=/etc,upperdir=$STATE/etc,workdir=$STATE/etc-work overlay /etc
  # Mounted anew, /sys shows this namespace's interfaces, and our subtree as each cgroup root.
  umount --recursive --lazy /sys
  mount -t sysfs sysfs /sys
  mount -o remount,bind,ro /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    local name=${controllers#name=} type=(-t cgroup -o "${controllers/#name=/none,name=}")
    [ -n "$controllers" ] || type=(-t cgroup2)
    mount --mkdir "${type[@]}" cgroup "/sys/fs/cgroup/${name:-unified}"
  done < /proc/self/cgroup
  # Only net.* belongs to the namespace. For the rest, the kubelet reads the values it insists on from files.
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  for setting in kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 \
    kernel/keys/root_maxbytes=25000000 vm/overcommit_memory=1 vm/panic_on_oom=0; do
    echo "${setting#*=}" > "$STATE/${setting//\//.}"
    mount --bind "$STATE/${setting//\//.}" "/proc/sys/${setting%=*}"
  done
  mount --make-rshared /
}

private_network() {
  hostname node
  ip -batch - << END
link set lo up
link add cni0 address 02:00:00:00:00:01 type bridge
address add $NODE/24 dev cni0
link set cni0 up
route add $SERVICES dev cni0
END
  echo 1 | tee /proc/sys/net/ipv4/ip_forward > /proc/sys/net/bridge/bridge-nf-call-iptables
  unset {http,https,all,no}_proxy {HTTP,HTTPS,ALL,NO}_PROXY
}

unpacked_tools() {
  local libraries=("$TOOLS"/usr/lib/*-linux-gnu)
  for name in ip{,6}tables{,-save,-restore}; do ln -s "$TOOLS/usr/sbin/xtables-nft-multi" "$STATE/bin/$name"; done
  export PATH=$STATE/bin:$CACHE/kubernetes/bin:$TOOLS/usr/bin:$TOOLS/usr/sbin:$PATH
  export XTABLES_LIBDIR=${libraries[0]}/xtables KUBECONFIG=$STATE/kubeconfig CONTAINERD_NAMESPACE=k8s.io
  # buildah clears LD_LIBRARY_PATH for its children. This /etc is a private overlay.
  ldconfig -X "${libraries[0]}"
}

configuration() (
  cd $STATE || exit
  openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=node -keyout node.key -out node.crt \
    -addext basicConstraints=critical,CA:FALSE -addext "subjectAltName=IP:$NODE,IP:$API_SERVICE,DNS:kubernetes.default.svc" 2> /dev/null
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" > tokens.csv
  {
    kubectl config set-cluster node --server=https://$NODE:6443 --certificate-authority=$STATE/node.crt
    kubectl config set-credentials admin --token="$token"
    kubectl config set-context node --cluster=node --user=admin
    kubectl config use-context node
  } > /dev/null
  cat > cni/bridge.conflist << END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "$PODS", "gateway": "$NODE", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
  cat > containerd.toml << END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
disable_apparmor = true
restrict_oom_score_adj = true
cni = {bin_dir = "$TOOLS/usr/lib/cni", conf_dir = "$STATE/cni"}
END
  cat > kubelet.yaml << END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $NODE
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {x509: {clientCAFile: $STATE/node.crt}, anonymous: {enabled: false}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
volumePluginDir: $STATE/plugins
resolvConf: ""
oomScoreAdj: 0
failSwapOn: false
failCgroupV1: false
protectKernelDefaults: true
# No image could be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
)

is_untainted() { [ "$(kubectl get node node -o 'jsonpath={.metadata.name}{.spec.taints}')" = node ]; }

start_kubernetes() {
  daemon etcd --data-dir=etcd
  daemon kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=$NODE --advertise-address=$NODE \
    --service-cluster-ip-range=$SERVICES --tls-cert-file=node.crt --tls-private-key-file=node.key \
    --authorization-mode=RBAC --token-auth-file=tokens.csv --enable-admission-plugins=OwnerReferencesPermissionEnforcement \
    --kubelet-client-certificate=node.crt --kubelet-client-key=node.key --kubelet-preferred-address-types=InternalIP \
    --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=node.key \
    --service-account-signing-key-file=node.key
  eventually kubectl get --raw /readyz
  daemon kube-controller-manager --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false --root-ca-file=node.crt \
    --service-account-private-key-file=node.key --flex-volume-plugin-dir=$STATE/plugins
  daemon kube-scheduler --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false
  daemon kubelet --kubeconfig=kubeconfig --config=kubelet.yaml --node-ip=$NODE
  eventually kubectl get node node
  daemon kube-proxy --kubeconfig=kubeconfig --cluster-cidr=$PODS --oom-score-adj=0 --conntrack-max-per-core=0 \
    --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
  eventually is_untainted
  eventually curl --fail --max-time 1 --cacert $STATE/node.crt https://$API_SERVICE/readyz
}

private_files
private_network
unpacked_tools
configuration
daemon containerd --config containerd.toml
eventually ctr version
