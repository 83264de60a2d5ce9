# Three etcd members under each fault that it should survive. scripts/survival runs this.
# Timings are left to their defaults, but for a short load.
version: 1
name: etcd-survival

system:
  nodes: 3
  start: >-
    etcd --name {{ node.name }} --data-dir {{ node.dir }}/data
    --listen-client-urls http://{{ node.ip }}:2379 --advertise-client-urls http://{{ node.ip }}:2379
    --listen-peer-urls http://{{ node.ip }}:2380 --initial-advertise-peer-urls http://{{ node.ip }}:2380
    --initial-cluster {% for n in nodes %}{{ n.name }}=http://{{ n.ip }}:2380{{ "," if not loop.last }}{% endfor %}
    --heartbeat-interval 20 --election-timeout 200
  ready: { http: "http://{{ node.ip }}:2379/health" }

claims:
  - id: C1
    category: durability
    statement: Operations are linearizable, and an acknowledged write stays, when one member fails.
    source: etcd's API guarantees

x-register: &register
  falsifies: C1
  model: register
  workload: { driver: etcd, rate: 100/s }
  duration: 5s

x-set: &set { <<: *register, model: set }

scenarios:
  - { <<: *register, name: partition, faults: [{ type: partition, target: leader }] }
  - { <<: *register, name: delay, faults: [{ type: delay, target: leader, by: 100ms }] }
  - { <<: *register, name: loss, faults: [{ type: loss, target: leader, percent: 20% }] }
  - { <<: *register, name: duplicate, faults: [{ type: duplicate, target: leader, percent: 20% }] }
  - { <<: *register, name: reorder, faults: [{ type: reorder, target: leader }] }
  - { <<: *register, name: bandwidth, faults: [{ type: bandwidth, target: leader, limit: 100kbit/s }] }
  - { <<: *register, name: reset, faults: [{ type: reset, target: leader }] }
  - { <<: *register, name: kill, faults: [{ type: kill, target: leader }] }
  - { <<: *register, name: pause, faults: [{ type: pause, target: leader }] }
  - { <<: *register, name: restart, faults: [{ type: restart }] }
  - { <<: *register, name: clock, faults: [{ type: clock, target: leader, offset: -300s }] }
  - { <<: *set, name: power-loss, faults: [{ type: power-loss, target: leader }] }
  - { <<: *set, name: disk-full, faults: [{ type: disk-full, target: leader }] }
  - { <<: *set, name: disk-stall, faults: [{ type: disk-stall, target: leader }] }
  - { <<: *set, name: io-error, faults: [{ type: io-error, target: leader }] }
  - { <<: *set, name: io-delay, faults: [{ type: io-delay, target: leader, by: 100ms }] }
  - { <<: *set, name: cpu, faults: [{ type: cpu, target: leader, limit: 2% }] }
  - { <<: *set, name: memory, faults: [{ type: memory, target: leader, limit: 6MiB }] }
