# Are etcd's reads fresh while its leader is cut off? Default reads are. Serializable reads are
# not, and etcd says so: that scenario is expected to fail, and shows what a finding looks like.
version: 2
name: etcd-reads

system:
  nodes: 3
  start: >-
    etcd --name {{ node.name }} --data-dir {{ node.dir }}
    --listen-client-urls http://{{ node.ip }}:2379 --advertise-client-urls http://{{ node.ip }}:2379
    --listen-peer-urls http://{{ node.ip }}:2380 --initial-advertise-peer-urls http://{{ node.ip }}:2380
    --initial-cluster {% for n in nodes %}{{ n.name }}=http://{{ n.ip }}:2380{{ "," if not loop.last }}{% endfor %}
    --heartbeat-interval 20 --election-timeout 200
  ready: { http: "http://{{ node.ip }}:2379/health" }

claims:
  - id: fresh-default
    category: safety
    statement: A default read sees every write that was acknowledged before it began.
    source: etcd's documentation, "KV API guarantees"
  - id: fresh-serializable
    category: safety
    statement: A serializable read sees every write that was acknowledged before it began.
    source: Often assumed from the name. etcd's documentation warns that such reads may be stale.

hypotheses:
  - { id: deposed-leader, claim: fresh-default, statement: A leader that has lost its quorum goes on answering reads. }
  - { id: lagging-member, claim: fresh-serializable, statement: A member that hears nobody answers from what it last knew. }

scenarios:
  - name: default-reads
    falsifies: fresh-default
    hypotheses: [deposed-leader]
    model: register
    workload: { driver: etcd, clients: 6, rate: 300/s, timeout: 250ms }
    faults:
      - { type: partition, shape: isolate, target: leader, at: 1s, for: 2s, requires: leader-change }
    duration: 4s

  - name: serializable-reads
    falsifies: fresh-serializable
    hypotheses: [lagging-member]
    model: register
    workload: { driver: etcd, clients: 6, rate: 300/s, timeout: 250ms, options: { reads: serializable } }
    faults:
      - { type: partition, shape: isolate, target: leader, at: 1s, for: 2s, requires: leader-change }
    duration: 4s
    expect: { fail: stale-read }

adequacy: A read can be stale only where a member has fallen behind, and cutting off the leader makes one do so.
residual_uncertainty: Only one shape of partition is tried, with no crash, pause or clock skew.
confidence: { level: medium, statement: Enough to tell the two kinds of read apart. }
