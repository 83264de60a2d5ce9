version: 2
name: redis-persistence

vars: { appendonly: "yes", appendfsync: always }

system:
  nodes: 1
  start: >-
    redis-server --dir {{ node.dir }} --protected-mode no --save ''
    --appendonly {{ vars.appendonly }} --appendfsync {{ vars.appendfsync }}
  ready: { tcp: 6379 }

claims:
  - id: C1
    category: durability
    statement: With the append-only file, an acknowledged write survives a crash of the process.
    source: Redis's documentation on persistence
  - id: C2
    category: durability
    statement: It survives without the append-only file too.
    source: A common assumption. Redis does not promise it.

hypotheses:
  - { id: H1, claim: C1, statement: A reply leaves before the write has reached the kernel. }
  - { id: H2, claim: C2, statement: Writes since the last snapshot exist only in memory. }

x-attack: &attack
  model: set
  workload: { driver: redis, clients: 4, rate: 200/s }
  faults:
    - { type: kill, at: 1s, for: 300ms }
  duration: 2500ms

scenarios:
  - <<: *attack
    name: synced-writes-survive-a-kill
    falsifies: C1
    hypotheses: [H1]

  # A kill leaves the page cache alone. Only power-loss.yaml can tell this setting from `always`.
  - <<: *attack
    name: unsynced-writes-survive-a-kill
    falsifies: C1
    hypotheses: [H1]
    vars: { appendfsync: "no" }

  - <<: *attack
    name: writes-survive-a-kill-without-the-log
    falsifies: C2
    hypotheses: [H2]
    vars: { appendonly: "no" }
    expect: { fail: lost }
