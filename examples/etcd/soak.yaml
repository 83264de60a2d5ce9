# One etcd cluster, cut off, killed and paused again and again:
#   refute soak examples/etcd/soak.yaml --for 1h
version: 2
name: etcd-soak

system:
  nodes: 3
  start: >-
    etcd --name {{ node.name }} --data-dir {{ node.dir }}
    --listen-client-urls http://{{ node.ip }}:2379 --advertise-client-urls http://{{ node.ip }}:2379
    --listen-peer-urls http://{{ node.ip }}:2380 --initial-advertise-peer-urls http://{{ node.ip }}:2380
    --initial-cluster {% for n in nodes %}{{ n.name }}=http://{{ n.ip }}:2380{{ "," if not loop.last }}{% endfor %}
    --heartbeat-interval 50 --election-timeout 500 --snapshot-count 5000 --auto-compaction-retention 1m
  ready: { http: "http://{{ node.ip }}:2379/health" }

claims:
  - id: linearizable
    category: safety
    statement: Reads, writes and compare-and-sets are linearizable.
    source: etcd's documentation, "KV API guarantees"

hypotheses:
  - { id: wear, claim: linearizable, statement: "After many elections, snapshots and compactions, a member serves or loses old state." }

scenarios:
  - &round
    name: leader-cut-off
    falsifies: linearizable
    hypotheses: [wear]
    model: register
    workload: { driver: etcd, clients: 6, rate: 60/s, timeout: 500ms }
    faults: [{ type: partition, shape: isolate, target: leader, at: 2s, for: 3s }]
    duration: 10s
  - <<: *round
    name: member-killed
    faults: [{ type: kill, target: one, at: 2s, for: 3s }]
  - <<: *round
    name: leader-paused
    faults: [{ type: pause, target: leader, at: 2s, for: 3s }]
