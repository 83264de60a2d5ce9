# The power losses need root. Without it: refute run jetstream.yaml --scenario messages-survive-a-kill
version: 2
name: nats-jetstream

system:
  nodes: 1
  start: >-
    nats-server --jetstream --store_dir {{ node.dir }} --name {{ node.name }} --http_port 8222
    {% if nodes | length > 1 %}
    --cluster_name zoo --cluster nats://{{ node.ip }}:6222
    --routes {% for n in nodes %}nats://{{ n.ip }}:6222{{ "," if not loop.last }}{% endfor %}
    {% endif %}
  ready: { http: "http://{{ node.ip }}:8222/healthz" }

claims:
  - id: C1
    category: durability
    statement: An acknowledged message survives a crash of every server.
    source: JetStream's documentation on file storage
  - id: C2
    category: durability
    statement: It survives a power loss on every server too.
    source: A common assumption. JetStream acknowledges first, and syncs every two minutes.

hypotheses:
  - { id: H1, claim: C1, statement: A message is acknowledged before it has reached the kernel. }
  - { id: H2, claim: C2, statement: Messages are still in every page cache when the power goes. }

x-load: &load
  model: log
  workload: { driver: nats, clients: 3, rate: 100/s }
  duration: 3s

x-kill: &kill
  <<: *load
  falsifies: C1
  hypotheses: [H1]
  faults:
    - { type: kill, target: all, at: 1s, for: 300ms }

x-power-loss: &power-loss
  <<: *load
  falsifies: C2
  hypotheses: [H2]
  faults:
    - { type: power-loss, target: all, at: 1s, for: 300ms }
  expect: { fail: lost }

scenarios:
  - { <<: *kill, name: messages-survive-a-kill }
  - { <<: *power-loss, name: messages-survive-a-power-loss }
  - { <<: *kill, name: replicated-messages-survive-a-kill, system: { nodes: 3 } }
  - { <<: *power-loss, name: replicated-messages-survive-a-power-loss, system: { nodes: 3 } }
