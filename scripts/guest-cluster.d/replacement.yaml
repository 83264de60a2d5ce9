# For `check replacement`: etcd-2 returns as another pod at another address, and is then cut off there.
version: 2
name: a-replaced-pod

system:
  runs_on: kubernetes
  select: { namespace: etcd, labels: { app: etcd } }
  ready: { tcp: 2379, timeout: 3m }

claims:
  - { id: fresh, category: safety, statement: A read sees every write that was acknowledged before it began. }

scenarios:
  - name: scale-down-and-up
    falsifies: fresh
    model: register
    workload: { driver: etcd, clients: 3, keys: 1, rate: 2/s, timeout: 5s }
    faults:
      - type: membership
        target: etcd-2
        at: 5s
        for: 10s
        leave: { run: "kubectl -n etcd scale statefulset/etcd --replicas 2 && kubectl -n etcd wait --for delete --timeout 1m pod/etcd-2", on: operator }
        join: { run: "kubectl -n etcd scale statefulset/etcd --replicas 3", on: operator }
        proof: { run: "! kubectl -n etcd get pod etcd-2", on: operator }
      - { type: partition, shape: isolate, target: etcd-2, at: 100s, for: 15s }
    combination: One at a time.
    duration: 2m
