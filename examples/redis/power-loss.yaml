# Needs root: a power loss is real, on a loop device.
version: 2
name: redis-power-loss

vars: { appendfsync: always }

system:
  nodes: 1
  start: >-
    redis-server --dir {{ node.dir }} --protected-mode no --save ''
    --appendonly yes --appendfsync {{ vars.appendfsync }}
  ready: { tcp: 6379 }

claims:
  - id: C1
    category: durability
    statement: With `appendfsync always`, an acknowledged write survives a power loss.
    source: Redis's documentation on persistence
  - id: C2
    category: durability
    statement: It survives with `everysec` or `no` too.
    source: A common assumption. Redis says that a second or more of writes may go.

hypotheses:
  - { id: H1, claim: C1, statement: A reply leaves before the sync has ended. }
  - { id: H2, claim: C2, statement: The end of the log is still in the page cache when the power goes. }

x-attack: &attack
  model: set
  workload: { driver: redis, clients: 4, rate: 200/s }
  faults:
    - { type: power-loss, at: 1500ms, for: 300ms }
  duration: 3s

scenarios:
  - <<: *attack
    name: writes-survive-a-power-loss-with-always
    falsifies: C1
    hypotheses: [H1]

  - <<: *attack
    name: writes-survive-a-power-loss-with-everysec
    falsifies: C2
    hypotheses: [H2]
    vars: { appendfsync: everysec }
    expect: { fail: lost }

  - <<: *attack
    name: writes-survive-a-power-loss-with-no
    falsifies: C2
    hypotheses: [H2]
    vars: { appendfsync: "no" }
    expect: { fail: lost }
