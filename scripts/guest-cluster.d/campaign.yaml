# For `check campaign`: small enough for two labs at once under software emulation.
version: 2
name: one-member

system:
  nodes: 1
  start: >-
    etcd --data-dir {{ node.dir }}
    --listen-client-urls http://{{ node.ip }}:2379 --advertise-client-urls http://{{ node.ip }}:2379
  ready: { tcp: 2379, timeout: 3m }

claims:
  - { id: durable, category: durability, statement: An acknowledged write outlives the process. }

scenarios:
  - name: kill
    falsifies: durable
    seeds: 3
    model: register
    workload: { driver: etcd, clients: 2, keys: 1, rate: 3/s, timeout: 5s }
    faults: [{ type: kill, at: 5s, for: 1s }]
    duration: 30s
