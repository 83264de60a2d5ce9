# Two releases of etcd, each with and without fsync. Only one of the four keeps every write.
# It needs root, since a power loss is real, and the older release:
#
#   PATH=$(scripts/install-servers etcd) refute run examples/etcd/matrix.yaml --jobs 2
version: 2
name: etcd-matrix

vars: { etcd: etcd, fsync: true }

matrix:
  # The second is Debian's 3.4.23.
  etcd: [etcd-3.4.16, etcd]
  fsync: [true, false]

system:
  nodes: 1
  start: >-
    {{ vars.etcd }} --name {{ node.name }} --data-dir {{ node.dir }}/data
    --listen-client-urls http://{{ node.ip }}:2379 --advertise-client-urls http://{{ node.ip }}:2379
    --listen-peer-urls http://{{ node.ip }}:2380 --initial-advertise-peer-urls http://{{ node.ip }}:2380
    --initial-cluster {{ node.name }}=http://{{ node.ip }}:2380
    --heartbeat-interval 20 --election-timeout 200 --backend-batch-interval 1s
    {% if not vars.fsync %}--unsafe-no-fsync{% endif %}
  # Without this one sync, --unsafe-no-fsync loses the list of members too, and etcd never answers again.
  ready:
    command: curl -sf --noproxy '*' http://{{ node.ip }}:2379/health && sync --file-system {{ node.dir }}
  # A lone member has nobody to catch up with.
  settle: { timeout: 5s }

claims:
  - id: C1
    category: durability
    statement: An acknowledged write survives a power loss.
    source: etcd's API guarantees

hypotheses:
  - { id: H1, claim: C1, statement: A lone member answers a write before it is in the log. }
  - { id: H2, claim: C1, statement: The log is still in the page cache when the power goes. }

scenarios:
  - name: writes-survive-a-power-loss
    falsifies: C1
    hypotheses: [H1, H2]
    model: set
    workload: { driver: etcd, clients: 6, rate: 300/s }
    faults:
      # As in held-write.yaml, the hold gives an early answer time to leave. A commit of etcd's own
      # store within the hold would save the write, and --backend-batch-interval makes that rare.
      - type: power-loss
        at: 500ms..1500ms
        when: { call: write, path: "wal/*.wal", hold: 50ms }
        for: 200ms
        every: 1s..1500ms
    duration: 6s
    expect: { fail: lost }
    expect_in:
      - { etcd: etcd-3.4.16 }
      - { fsync: false }
