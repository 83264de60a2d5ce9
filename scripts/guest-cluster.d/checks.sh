# shellcheck shell=bash disable=SC2154,SC2016
# What is tested on the guest's cluster. Sourced by scripts/guest-cluster.

operator=(--coordinator https://localhost:7700 --pki "$run/pki/operator")

has_agents() { [ "$("$run/refute" agents "${operator[@]}" | grep -c '^node-')" -eq "$(cat "$run/nodes")" ]; }

# run_plan NAME PLAN ARGUMENTS...
run_plan() {
  rm -rf "${run:?}/results/$1"
  wait_until 'the agents have joined' has_agents
  wait_until 'etcd is healthy' all_get 127.0.0.1 2379 /health
  "$run/refute" run "$2" "${operator[@]}" --tier smoke --out "$run/results/$1" "${@:3}"
}

# Runs a line in the network namespace of each etcd pod.
in_each_member() {
  local n
  for n in $(guests); do
    guest "$n" 'pids=$(pidof etcd) && for pid in $pids; do nsenter -t $pid -n '"$1"' || exit; done' || return
  done
}

has_no_rules() {
  local tables
  tables=$(in_each_member 'nft list tables') && [[ $tables != *refute* ]]
}

# all_get ADDRESS PORT PATH, from every member. The wget of Debian's static BusyBox crashes.
# The request stays open for a while, since etcd's gateway hangs up as soon as its caller does.
all_get() { in_each_member "sh -c '(printf \"GET $3 HTTP/1.0\\r\\n\\r\\n\"; sleep 2) | timeout 8 nc $1 $2 | grep -q \"200 OK\"'"; }

all_reach() { all_get "$1" 2380 /version; }

is_cut_off() { ! has_no_rules && ! all_reach "$1"; }

check_plan() {
  run_plan plan examples/kubernetes/plan.yaml || fail 'the example plan did not end as it expects'
  has_no_rules || fail 'rules were left in a pod'
}

# Each member gets a Service with a cluster IP, and is known to its peers by that alone.
check_service() {
  local member
  kubectl -n etcd delete statefulset/etcd --cascade=foreground >/dev/null
  for member in etcd-0 etcd-1 etcd-2; do
    kubectl -n etcd apply -f - >/dev/null <<END
apiVersion: v1
kind: Service
metadata: { name: $member }
spec: { selector: { statefulset.kubernetes.io/pod-name: $member }, ports: [{ port: 2380 }] }
END
  done
  sed 's/\.etcd:2380/:2380/g; s|/data/etcd|/data/through-services|' examples/kubernetes/etcd.yaml |
    kubectl -n etcd apply -f - >/dev/null
  rolled_out etcd statefulset/etcd
  run_plan service examples/kubernetes/plan.yaml --scenario partition || fail 'a partition did not hold through Services'
  in_each_member 'cat /proc/net/tcp' | awk '$3 ~ /600A:094C$/ { through++ } $3 ~ /F40A:094C$/ { direct++ }
    END { exit !(through && !direct) }' || fail 'the members do not talk through cluster IPs alone'
}

check_removal() {
  local address running code=0
  address=$(kubectl -n etcd get pod etcd-0 -o 'jsonpath={.status.podIP}')
  wait_until 'the members reach etcd-0' all_reach "$address"
  sed 's/target: leader, at: 5s, for: 30s.*/target: etcd-0, at: 1s, for: 9m }/; s/duration: .*/duration: 10m/' \
    examples/kubernetes/plan.yaml >"$run/long-partition.yaml"
  run_plan removal "$run/long-partition.yaml" --scenario partition &
  running=$!
  wait_until 'etcd-0 is cut off' is_cut_off "$address"
  kubectl -n refute delete daemonset/refute-agent --cascade=foreground >/dev/null
  # The kernel would end the fault with its lease, but only the agent takes the table away.
  has_no_rules || fail 'the removed agent left its rules'
  all_reach "$address" || fail 'etcd-0 is still cut off'
  wait "$running" || code=$?
  [ "$code" -eq 3 ] || fail "a run that lost its agent exited $code, not 3"
  upgrade_chart
}

# Peaks, so it counts whatever the checks before this one made the agents do. A cgroup is not charged
# for a program that was already in the page cache, so the agent's resident set is held to the request too.
check_memory() {
  local n id group charged resident asked
  asked=$(kubectl -n refute get daemonset/refute-agent -o 'jsonpath={..requests.memory}')
  for n in $(guests); do
    id=$(kubectl -n refute get pod -l app.kubernetes.io/component=agent --field-selector "spec.nodeName=node-$n" \
      -o 'jsonpath={..containerStatuses[0].containerID}')
    group="/sys/fs/cgroup/kubepods/*/*/${id#*://}"
    charged=$(guest "$n" "cat $group/memory.peak")
    resident=$(guest "$n" "grep VmHWM /proc/\$(head -n 1 $group/cgroup.procs)/status" | tr -dc 0-9)
    say "node-$n: the agent's cgroup peaked at $((charged >> 20))Mi and its process at $((resident >> 10))Mi; it asks for $asked"
    ((charged >> 20 < ${asked%Mi} && resident >> 10 < ${asked%Mi})) || fail 'the request is too small'
  done
}

has_ended() { kubectl -n refute get "$1" -o 'jsonpath={.status.conditions[*].type}' | grep -qE 'Complete|Failed'; }

# The shards enrol, share no volume, and send their runs to the coordinator.
check_campaign() {
  local job=job/nightly-campaign-shards merged=$run/results/campaign id
  kubectl -n refute create configmap refute-plan --from-file "plan.yaml=$parts/campaign.yaml" >/dev/null
  helm install nightly deploy/helm/refute -n refute \
    --set campaign.enabled=true,agent.enabled=false,coordinator.enabled=false,campaign.coordinatorRelease=refute \
    --set campaign.shards=2,campaign.resources.requests.cpu=10m,campaign.resources.requests.memory=64Mi >/dev/null
  wait_until 'the shards have ended' has_ended "$job"
  kubectl -n refute logs --selector app.kubernetes.io/instance=nightly --all-containers --prefix --tail 20
  kubectl -n refute wait --for condition=Complete --timeout 0 "$job" >/dev/null || fail 'the merged run did not pass'
  id=$(kubectl -n refute get "$job" -o 'jsonpath={.metadata.uid}')
  rm -rf "$merged"
  "$run/refute" fetch "$id" "${operator[@]}" --out "$merged" || fail 'the coordinator lacks the merged run'
  [ "$(find "$merged/artifacts" -name trial.json | wc -l)" -eq 3 ] || fail 'the merged run does not have the three trials'
}

check() {
  local name
  [ $# -gt 0 ] || set -- late plan pods service memory removal campaign
  kubectl -n refute port-forward service/refute-coordinator 7700 >"$run/port-forward.log" 2>&1 &
  # shellcheck disable=SC2064
  trap "kill $!" EXIT
  for name in "$@"; do
    say "checking: $name"
    "check_$name"
    say "passed: $name"
  done
}
