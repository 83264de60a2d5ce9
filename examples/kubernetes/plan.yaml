# Are the reads of the StatefulSet in etcd.yaml fresh while its leader is cut off or killed? Default
# reads are. Serializable reads are not, and etcd says so. docs/kubernetes.md shows how to run this.
version: 2
name: etcd-on-kubernetes

system:
  runs_on: kubernetes
  select: { namespace: etcd, labels: { app: etcd } }
  ready: { tcp: 2379, timeout: 3m }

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
  - { id: forgetful-leader, claim: fresh-default, statement: A leader acknowledges writes that die with it. }
  - { id: lagging-member, claim: fresh-serializable, statement: A member that hears nobody answers from what it last knew. }

scenarios:
  - name: partition
    falsifies: fresh-default
    hypotheses: [deposed-leader]
    model: register
    workload: { driver: etcd, clients: 3, keys: 1, rate: 3/s, timeout: 5s }
    faults:
      - { type: partition, shape: isolate, target: leader, at: 5s, for: 30s, requires: leader-change }
    duration: 50s

  - name: kill
    falsifies: fresh-default
    hypotheses: [forgetful-leader]
    model: register
    workload: { driver: etcd, clients: 3, keys: 3, rate: 3/s, timeout: 5s }
    faults:
      - { type: kill, target: leader, at: 5s, for: 10s }
    duration: 50s

  - name: serializable-reads
    falsifies: fresh-serializable
    hypotheses: [lagging-member]
    model: register
    workload: { driver: etcd, clients: 3, keys: 1, rate: 3/s, timeout: 5s, options: { reads: serializable } }
    faults:
      - { type: partition, shape: isolate, target: leader, at: 5s, for: 30s, requires: leader-change }
    duration: 50s
    expect: { fail: stale-read }

adequacy: A read can be stale only where a member has fallen behind, and cutting off or killing the leader makes one do so.
residual_uncertainty: Only one shape of partition is tried, at a low rate, and no pod loses its data.
confidence: { level: medium, statement: Enough to tell the two kinds of read apart. }
