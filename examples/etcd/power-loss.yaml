# Needs root: a power loss is real, on a loop device.
version: 2
name: etcd-power-loss

vars: { flags: [] }

system:
  nodes: 3
  start: >-
    etcd --name {{ node.name }} --data-dir {{ node.dir }}/data
    --listen-client-urls http://{{ node.ip }}:2379 --advertise-client-urls http://{{ node.ip }}:2379
    --listen-peer-urls http://{{ node.ip }}:2380 --initial-advertise-peer-urls http://{{ node.ip }}:2380
    --initial-cluster {% for n in nodes %}{{ n.name }}=http://{{ n.ip }}:2380{{ "," if not loop.last }}{% endfor %}
    --heartbeat-interval 20 --election-timeout 200 {{ vars.flags }}
  # Without this one sync, --unsafe-no-fsync loses the list of members too, and etcd never answers again.
  ready:
    command: curl -sf --noproxy '*' http://{{ node.ip }}:2379/health && sync --file-system {{ node.dir }}

claims:
  - id: C1
    category: durability
    statement: An acknowledged write survives a power loss on every member.
    source: etcd's API guarantees
  - id: C2
    category: durability
    statement: It survives with --unsafe-no-fsync too.
    source: A hope. The flag's own help says that it will cause data loss.

hypotheses:
  - { id: H1, claim: C1, statement: A write is acknowledged before a quorum has synced it. }
  - { id: H2, claim: C2, statement: The log is still in the page cache when the power goes. }

x-attack: &attack
  model: set
  workload: { driver: etcd, clients: 6, rate: 150/s }
  faults:
    - { type: power-loss, target: all, at: 1500ms, for: 300ms }
  duration: 4s

scenarios:
  - <<: *attack
    name: writes-survive-a-power-loss
    falsifies: C1
    hypotheses: [H1]

  - <<: *attack
    name: writes-survive-a-power-loss-without-fsync
    falsifies: C2
    hypotheses: [H2]
    vars: { flags: [--unsafe-no-fsync] }
    expect: { fail: lost }
