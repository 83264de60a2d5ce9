# The plan of ../etcd/reads.yaml, against three containers under Docker Compose.
#   examples/docker/make-image && sudo refute run examples/docker/reads.yaml
# With the older, separate Compose, add --set compose=docker-compose.
version: 2
name: etcd-reads-on-docker

vars:
  compose: docker compose

system:
  runs_on: docker
  # Without `up` and `down`, Refute attaches to the project as it runs, and leaves it running.
  up: "{{ vars.compose | safe }} -p refute-example up --detach"
  down: "{{ vars.compose | safe }} -p refute-example down --volumes --timeout 0"
  select: { compose_project: refute-example, data_dir: /data }
  nodes: 3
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
