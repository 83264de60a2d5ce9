# For `check pods`. The clients reach etcd only through gateway.yaml, and that only by a cluster IP.
version: 2
name: faults-on-pods

system:
  runs_on: kubernetes
  ready: { tcp: 2379, timeout: 3m }
  groups:
    members: { select: { namespace: etcd, labels: { app: etcd } } }
    front: { select: { namespace: etcd, labels: { app: gateway } } }

claims:
  - { id: fresh, category: safety, statement: A read sees every write that was acknowledged before it began. }

scenarios:
  - name: in-place
    falsifies: fresh
    model: register
    workload: { driver: etcd, to: front, clients: 2, keys: 2, rate: 2/s, timeout: 5s }
    faults:
      - { type: pause, target: etcd-1, at: 3s, for: 8s }
      - { type: delay, target: etcd-0, by: 300ms, at: 20s, for: 8s }
      - { type: clock, target: etcd-2, offset: 300s, at: 30s, for: 8s }
      # No packet comes from a member's own address, so this lands only through the cluster IP.
      - { type: delay, target: front, by: 300ms, ports: [2379], at: 42s, for: 8s }
    combination: One at a time.
    duration: 60s

  - name: moves
    falsifies: fresh
    model: register
    workload: { driver: etcd, to: front, clients: 2, keys: 2, rate: 2/s, timeout: 5s }
    faults:
      - { type: drain, target: front, at: 3s, for: 30s }
      - { type: pod-delete, target: front, at: 50s, for: 1s }
      # Its volume keeps it on its machine, where it gets a new address.
      - { type: pod-delete, target: etcd-2, grace: 5s, at: 80s, for: 1s }
      - { type: partition, shape: isolate, target: etcd-2, at: 140s, for: 8s }
    combination: One at a time.
    duration: 160s
