# shellcheck shell=bash disable=SC2154
# Follows docs/kubernetes.md on the guest's cluster. Sourced by scripts/guest-cluster.

make_secrets() {
  local pki=$run/pki n files=()
  [ ! -d "$pki" ] || return 0
  "$run/refute" pki init --dir "$pki/ca"
  "$run/refute" pki issue --dir "$pki/ca" --role coordinator --name coordinator \
    --host refute-coordinator.refute.svc --host localhost --out "$pki/coordinator"
  "$run/refute" pki issue --dir "$pki/ca" --role operator --name operator --out "$pki/operator"
  for n in $(guests); do
    "$run/refute" pki issue --dir "$pki/ca" --role agent --name "node-$n" --out "$pki/node-$n"
    files+=(--from-file "node-$n.crt=$pki/node-$n/tls.crt" --from-file "node-$n.key=$pki/node-$n/tls.key")
  done
  kubectl create namespace refute
  kubectl create namespace etcd
  kubectl -n refute create secret generic refute-coordinator --from-file "$pki/coordinator"
  kubectl -n refute create secret generic refute-agents --from-file "$pki/ca/ca.crt" "${files[@]}"
}

# make_volume N NAMESPACE CLAIM MODE, since this cluster has nothing that provides volumes.
make_volume() {
  guest "$1" "mkdir -p /var/lib/volumes/$3"
  kubectl apply -f - >/dev/null <<END
apiVersion: v1
kind: PersistentVolume
metadata: { name: $3 }
spec:
  claimRef: { namespace: $2, name: $3 }
  capacity: { storage: 10Gi }
  accessModes: [$4]
  local: { path: /var/lib/volumes/$3 }
  nodeAffinity:
    required: { nodeSelectorTerms: [{ matchExpressions: [{ key: kubernetes.io/hostname, operator: In, values: [node-$1] }] }] }
END
}

# With two nodes, etcd-1 lives with the coordinator, and the other members on the second.
make_volumes() {
  local last
  last=$(cat "$run/nodes")
  make_volume 1 refute data-refute-coordinator-0 ReadWriteOnce
  make_volume "$last" etcd data-etcd-0 ReadWriteOnce
  make_volume 1 etcd data-etcd-1 ReadWriteOnce
  make_volume "$last" etcd data-etcd-2 ReadWriteOnce
}

rolled_out() { kubectl -n "$1" rollout status --timeout "${patience}s" "$2" >/dev/null; }

# shellcheck disable=SC2120
upgrade_chart() {
  # A guest's one processor is always busy, and with less of it the agent's leases run out.
  helm upgrade --install refute deploy/helm/refute -n refute -f examples/kubernetes/values.yaml \
    --set agent.resources.requests.cpu=400m,coordinator.resources.requests.cpu=250m --set policy.max_duration=10m "$@" >/dev/null
  rolled_out refute statefulset/refute-coordinator
  rolled_out refute daemonset/refute-agent
}

install_chart() {
  say 'installing the chart and etcd'
  make_secrets >/dev/null
  make_volumes
  kubectl -n etcd apply -f examples/kubernetes/etcd.yaml >/dev/null
  upgrade_chart
  join_late
  rolled_out etcd statefulset/etcd
}
