# A plan for your own system. Fill in each place marked FILL IN, here and in client.py. Then:
#   refute lint plan.yaml                check it
#   refute run plan.yaml --tier smoke    try it with one seed
#   refute run plan.yaml                 test it
version: 2
name: my-system

system:
  nodes: 3
  # FILL IN: run one node in the foreground. Each has its own address and an empty folder.
  # `nodes` lists them all: {% for n in nodes %}{{ n.ip }} {% endfor %}
  start: my-server --listen {{ node.ip }}:7000 --data {{ node.dir }}
  # FILL IN: or { http: URL }, or { command: ... }
  ready: { tcp: 7000 }
  files: [client.py, refute_client.py]

claims:
  # FILL IN: what the system promises, and where it says so.
  - id: C1
    category: safety
    statement: A read returns the latest acknowledged write.
    source: FILL IN

hypotheses:
  - { id: H1, claim: C1, statement: A node that is cut off answers from its old state. }
  - { id: H2, claim: C1, statement: A node that crashes comes back without its last writes. }

x-clients: &clients
  # `refute list checkers` shows the other models, such as set, queue and log. With `custom`,
  # the workload names `operations` of your own.
  model: register
  workload:
    driver: exec
    options: { command: "python3 {{ plan.dir }}/client.py {{ node.ip }}" }
    rate: 100/s
    timeout: 500ms
  duration: 8s

scenarios:
  - <<: *clients
    name: reads-stay-fresh-when-a-node-is-cut-off
    falsifies: C1
    hypotheses: [H1]
    # `refute list faults` shows them all.
    faults: [{ type: partition, shape: isolate, target: one, at: 2s, for: 3s }]

  - <<: *clients
    name: writes-survive-a-crash-of-every-node
    falsifies: C1
    hypotheses: [H2]
    faults: [{ type: kill, target: all, at: 2s, for: 1s }]

# What a reviewer will ask. Lint warns until these are here:
# architecture: How requests flow, and where state is kept.
# existing_tests: []
# techniques: []
# adequacy: Why these scenarios would find a violation.
# residual_uncertainty: What they could still miss.
# confidence: { level: low, statement: Why. }
# gaps: []
# open_questions: []
