# shellcheck shell=bash disable=SC2154
# Builds the guest, and starts it and the control plane. Sourced by scripts/guest-cluster.

# The API server, as the guest sees it. QEMU passes these connections on to loopback.
api_address=10.0.2.100
# Guest N is .N here. On the control plane's side that is a loopback address, which QEMU forwards.
node_network=10.0.3

unpack() {
  local into=$1 deb
  shift
  [ ! -d "$into" ] || return 0
  rm -rf "$into.part" && mkdir -p "$into.part"
  (cd "$into.part" && apt-get download -qq -o APT::Sandbox::User=root "$@")
  for deb in "$into.part"/*.deb; do dpkg-deb --extract "$deb" "$into.part" && rm "$deb"; done
  mv "$into.part" "$into"
}

# Everything is unpacked under target/guest, and nothing is installed on this machine.
fetch() {
  local kernel missing
  scripts/install-kubernetes-tools
  [ -x "$guest/coredns/bin/coredns" ] ||
    micromamba create --yes --quiet --prefix "$guest/coredns" --channel conda-forge coredns >&2
  kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ && !seen++ { print $2 }')
  unpack "$guest/debian" "$kernel" busybox-static containernetworking-plugins
  if ! command -v qemu-system-x86_64 >/dev/null; then
    mapfile -t missing < <(apt-get install --simulate --no-install-recommends qemu-system-x86 | awk '/^Inst/ { print $2 }')
    unpack "$guest/qemu" "${missing[@]}"
  fi
}

kubeconfig() {
  cat <<END
apiVersion: v1
kind: Config
current-context: guest
clusters: [{ name: guest, cluster: { server: "https://$1:6443", certificate-authority-data: $(base64 -w0 "$run/ca.crt") } }]
users: [{ name: admin, user: { token: $(cut -d, -f1 "$run/tokens") } }]
contexts: [{ name: guest, context: { cluster: guest, user: admin } }]
END
}

make_identities() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=kubernetes \
    -keyout "$run/ca.key" -out "$run/ca.crt" 2>/dev/null
  # Clients written in Rust refuse a CA's own certificate as a server's.
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=api \
    -CA "$run/ca.crt" -CAkey "$run/ca.key" -addext basicConstraints=CA:FALSE \
    -addext "subjectAltName=IP:127.0.0.1,IP:$api_address,IP:10.96.0.1" \
    -keyout "$run/api.key" -out "$run/api.crt" 2>/dev/null
  openssl genrsa -out "$run/accounts.key" 2048 2>/dev/null
  echo "$(openssl rand -hex 16),admin,admin,system:masters" >"$run/tokens"
  kubeconfig 127.0.0.1 >"$KUBECONFIG"
}

# Fills a containerd's folder with Refute's image, and one that serves as both etcd's and the pods' sandbox.
# A guest under emulation would take minutes to import them, so a private containerd does it here.
store_images() (
  name=refute-guest-$$ state=$(mktemp -d)
  ctr=(ctr --address "$state/socket" --namespace k8s.io)
  cat >"$state/config.toml" <<END
version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
END
  unshare --mount containerd --config "$state/config.toml" --root "$1" --state "$state/state" --address "$state/socket" \
    >"$run/containerd.log" 2>&1 &
  # shellcheck disable=SC2064
  trap "kill $!; wait; docker rmi $name $name-build $name-base >/dev/null; rm -rf $state" EXIT
  scripts/local-image "$name" "$run/refute" etcd nft iptables iptables-restore ip6tables ip6tables-restore ip mkdir mktemp mv
  wait_until 'containerd answers' "${ctr[@]}" version
  docker save "$name" "$name-base" | "${ctr[@]}" images import - >/dev/null
  "${ctr[@]}" images tag "docker.io/library/$name:latest" \
    "docker.io/library/$(awk -F'"' '/ image: / { print $2; exit }' deploy/kubernetes/enrolment.yaml)" >/dev/null
  "${ctr[@]}" images tag "docker.io/library/$name-base:latest" guest.invalid/pause:1 docker.io/library/etcd:example >/dev/null
)

make_disks() {
  local root=$run/root initramfs=$run/initramfs version module n
  scripts/copy-programs "$root" busybox containerd containerd-shim-runc-v2 runc kubelet kube-proxy coredns \
    mount umount iptables iptables-save iptables-restore ip6tables ip6tables-save ip6tables-restore nft nsenter
  mkdir -p "$root"/{etc/guest,lib,usr/lib/cni} "$initramfs/bin"
  cp "$guest"/debian/usr/lib/cni/{bridge,host-local,loopback} "$root/usr/lib/cni"
  cp "$parts"/{containerd.toml,pods.conflist,kubelet.yaml,Corefile} "$root/etc/guest"
  kubeconfig "$api_address" >"$root/etc/guest/kubeconfig"
  cp -al "$guest/debian/lib/modules" "$root/lib"
  version=$(basename "$root"/lib/modules/*)
  busybox depmod -b "$root" "$version"
  install "$parts/init" "$root"
  store_images "$root/var/lib/containerd"

  install "$parts/init" "$initramfs"
  cp "$root/usr/bin/busybox" "$initramfs/bin"
  for module in modules.dep kernel/drivers/virtio kernel/drivers/block/virtio_blk.ko; do
    (cd "$root" && cp -a --parents "lib/modules/$version/$module" "$initramfs")
  done
  (cd "$initramfs" && find . | busybox cpio -o -H newc 2>/dev/null) >"$run/initrd"
  for n in $(guests); do mkfs.ext4 -q -O ^has_journal -d "$root" "$run/disk-$n" 4G >/dev/null; done
  rm -rf "$root" "$initramfs"
}

# One of a guest's links leads only to the API server, and the other only to the second guest.
boot() {
  local n=$1 address=$node_network.$1 accelerators=(-accel tcg) forwards
  # Where the processor has no virtualisation, /dev/kvm may still open, and then never run the guest.
  ! grep -qwE 'vmx|svm' /proc/cpuinfo || accelerators=(-accel kvm -accel tcg)
  # QEMU shows the guest the caller's address, unless that is 127.0.0.1.
  ip route add local "$address" dev lo src 127.0.0.1
  forwards="hostfwd=tcp:$address:10250-:10250,hostfwd=tcp:$address:2222-:2222"
  forwards+=",guestfwd=tcp:$api_address:6443-cmd:busybox nc 127.0.0.1 6443"
  LD_LIBRARY_PATH=$guest/qemu/usr/lib/x86_64-linux-gnu:$guest/qemu/lib/x86_64-linux-gnu \
    QEMU_MODULE_DIR=$guest/qemu/usr/lib/x86_64-linux-gnu/qemu qemu-system-x86_64 \
    -L "$guest/qemu/usr/share/qemu" -L "$guest/qemu/usr/share/seabios" \
    "${accelerators[@]}" -cpu Westmere -smp 1 -m 3G -nodefaults -display none -no-reboot -serial "file:$run/console-$n.log" \
    -kernel "$guest"/debian/boot/vmlinuz-* -initrd "$run/initrd" \
    -append "console=ttyS0 quiet panic=-1 mitigations=off init_on_alloc=0 audit=0 no_timer_check tsc=reliable refute.guest=$n" \
    -drive "file=$run/disk-$n,format=raw,if=virtio,cache=unsafe" -device virtio-rng-pci \
    -device virtio-net-pci,netdev=control,romfile= -netdev "user,id=control,restrict=on,ipv6=off,$forwards" \
    -device "virtio-net-pci,netdev=nodes,romfile=,mac=52:54:00:00:03:0$n" \
    -netdev "socket,id=nodes,localaddr=127.0.0.1:700$n,udp=127.0.0.1:700$((3 - n))"
}

# The first process of the cluster's namespaces. All the others end with it.
hold_cluster() {
  local flags=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0) n
  [ $$ -eq 1 ] || fail "only up starts the cluster"
  ip link set lo up
  etcd --data-dir "$run/etcd" >"$run/etcd.log" 2>&1 &
  kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address "$api_address" \
    --tls-cert-file "$run/api.crt" --tls-private-key-file "$run/api.key" --token-auth-file "$run/tokens" \
    --service-account-key-file "$run/accounts.key" --service-account-signing-key-file "$run/accounts.key" \
    --service-account-issuer https://kubernetes.default.svc --service-cluster-ip-range 10.96.0.0/24 \
    --authorization-mode RBAC --allow-privileged --kubelet-preferred-address-types InternalIP \
    >"$run/kube-apiserver.log" 2>&1 &
  for n in $(guests); do boot "$n" >"$run/qemu-$n.log" 2>&1 & done

  wait_until 'the API server is ready' kubectl get --raw /readyz
  kube-scheduler "${flags[@]}" >"$run/kube-scheduler.log" 2>&1 &
  kube-controller-manager "${flags[@]}" --root-ca-file "$run/ca.crt" --node-monitor-grace-period 10m \
    --service-account-private-key-file "$run/accounts.key" >"$run/kube-controller-manager.log" 2>&1 &
  wait
}
