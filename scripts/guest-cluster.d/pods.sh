# shellcheck shell=bash disable=SC2154,SC2016
# The machine that joins late, and the faults on pods. Sourced by scripts/guest-cluster.

await_machine() {
  kubectl wait --for create --timeout "${patience}s" "node/node-$1" >/dev/null
  kubectl wait --for condition=Ready --timeout "${patience}s" "node/node-$1" >/dev/null
  say "node-$1 is ready"
}

# The second guest has booted, but starts its kubelet only now that the chart is installed.
join_late() {
  [ "$(cat "$run/nodes")" -eq 2 ] && ! kubectl get node node-2 >/dev/null 2>&1 || return 0
  guest 2 'touch /run/join'
  await_machine 2
}

needs_two_guests() { [ "$(cat "$run/nodes")" -eq 2 ] || { say 'skipped, as it needs two guests' && false; }; }

check_late() {
  local joined installed
  needs_two_guests || return 0
  joined=$(kubectl get node node-2 -o 'jsonpath={.metadata.creationTimestamp}')
  installed=$(kubectl -n refute get daemonset/refute-agent -o 'jsonpath={.metadata.creationTimestamp}')
  [[ $joined > "$installed" ]] || fail 'node-2 was there before the chart'
  wait_until 'the agent of the late machine has joined' has_agents
}

# The state of what `check pods` starts in etcd-1, which is on the first guest.
exec_process_is() {
  guest 1 'for pid in $(pidof etcd); do grep -q :2399 /proc/$pid/cmdline && grep State /proc/$pid/status; done; true' |
    grep -q "$1"
}

check_pods() {
  local running session machines before
  needs_two_guests || return 0
  kubectl -n etcd apply -f "$parts/gateway.yaml" >/dev/null
  upgrade_chart --set 'policy.faults={partition,delay,clock,pause,pod-delete,drain}' \
    --set-json 'policy.targets=[{"namespace": "etcd"}]'
  rolled_out etcd deployment/gateway
  kubectl -n etcd exec etcd-1 -- etcd gateway start --listen-addr=127.0.0.1:2399 >"$run/exec.log" 2>&1 &
  session=$!
  wait_until 'the exec process runs' exec_process_is sleeping

  before=$(kubectl -n etcd get pod etcd-2 -o 'jsonpath={.status.podIP}')
  run_plan pods "$parts/pods.yaml" &
  running=$!
  wait_until 'the pause stops the exec process' exec_process_is stopped
  wait "$running" || fail 'a fault on a pod did not land, or the plan did not pass'
  exec_process_is sleeping || fail 'the exec process was not resumed'
  kill "$session"

  machines=$(grep -rhoP 'the node is now the pod gateway\S+ on \K\S+' "$run/results/pods" --include '*.log' | xargs)
  [ "$machines" = 'node-2 node-1' ] || fail "the gateway was followed to: ${machines:-no machine}"
  [ "$before" != "$(kubectl -n etcd get pod etcd-2 -o 'jsonpath={.status.podIP}')" ] || fail 'etcd-2 is the pod that it was'
  ! kubectl get nodes -o json | grep -qE '"unschedulable": true|cordon.refute' || fail 'a machine is still cordoned'
  kubectl -n etcd delete --cascade=foreground -f "$parts/gateway.yaml" >/dev/null
  has_no_rules || fail 'rules were left in a pod'
}
