version: 2
name: counter-through-a-python-client

vars: { appendonly: "yes" }

system:
  nodes: 1
  start: redis-server --dir {{ node.dir }} --protected-mode no --save '' --appendonly {{ vars.appendonly }}
  ready: { tcp: 6379 }
  files: [client.py, refute_client.py]

claims:
  - id: C1
    category: durability
    statement: With the append-only file, a counter keeps what was added through a crash.
    source: Redis's documentation on persistence
  - id: C2
    category: durability
    statement: It keeps it without the append-only file too.
    source: A common assumption. Redis does not promise it.

hypotheses:
  - { id: H1, claim: C1, statement: Replaying the log skips or repeats an addition. }
  - { id: H2, claim: C2, statement: The counter starts again from zero. }

x-attack: &attack
  model: counter
  workload:
    driver: exec
    options: { command: "python3 {{ plan.dir }}/client.py {{ node.ip }}" }
    clients: 3
    rate: 100/s
  faults:
    - { type: kill, at: 1s, for: 300ms }
  duration: 2500ms

scenarios:
  - <<: *attack
    name: the-count-survives-a-kill
    falsifies: C1
    hypotheses: [H1]

  - <<: *attack
    name: the-count-survives-a-kill-without-the-log
    falsifies: C2
    hypotheses: [H2]
    vars: { appendonly: "no" }
    expect: { fail: too-low }
