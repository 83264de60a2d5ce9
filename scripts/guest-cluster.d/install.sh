# shellcheck shell=bash disable=SC2154
# Follows docs/kubernetes.md on the guest's cluster. Sourced by scripts/guest-cluster.

# Each try has a tunnel of its own, since kubectl ends one that was refused.
try_to_enrol() (
  rm -f "$run/enrolment.log"
  kubectl -n refute port-forward service/refute-coordinator 7701 >"$run/enrolment.log" 2>&1 &
  # shellcheck disable=SC2064
  trap "kill $!" EXIT
  until grep -qs Forwarding "$run/enrolment.log"; do kill -0 $! && sleep 1 || exit; done
  kubectl -n refute get configmap refute-ca -o 'jsonpath={.data.ca\.crt}' >"$run/refute-ca.crt"
  kubectl -n refute create token refute-operator --audience refute |
    "$run/refute" pki enrol --url https://localhost:7701 --ca-file "$run/refute-ca.crt" --token-file - \
      --out "$run/pki/operator" 2>"$run/enrol.log"
)

make_namespaces() {
  local name
  for name in refute etcd; do
    kubectl get namespace "$name" >/dev/null 2>&1 || kubectl create namespace "$name" >/dev/null
  done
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
  make_namespaces
  make_volumes
  kubectl -n etcd apply -f examples/kubernetes/etcd.yaml >/dev/null
  upgrade_chart
  wait_until 'the operator has enrolled' try_to_enrol
  join_late
  rolled_out etcd statefulset/etcd
}
