version: 2
name: redis-sentinel

system:
  nodes: 3
  setup: |
    cat > {{ node.dir }}/sentinel.conf <<EOF
    protected-mode no
    dir {{ node.dir }}
    sentinel monitor store {{ nodes[0].ip }} 6379 2
    sentinel down-after-milliseconds store 1000
    sentinel failover-timeout store 1000
    EOF
  start:
    redis: >-
      redis-server --dir {{ node.dir }} --protected-mode no --save '' --repl-diskless-sync-delay 0
      {% if node.index > 0 %}--replicaof {{ nodes[0].ip }} 6379{% endif %}
    sentinel: redis-sentinel {{ node.dir }}/sentinel.conf
  ready:
    # Sentinel looks around every ten seconds. Shorter periods (Redis 7) only make the run quicker.
    command: >-
      redis-cli -e -h {{ node.ip }} ping &&
      redis-cli -e -h {{ node.ip }} -p 26379 sentinel debug info-period 500 publish-period 200
    timeout: 60s

claims:
  - id: C1
    category: durability
    statement: An acknowledged write stays while nothing goes wrong.
    source: Redis's documentation on replication
  - id: C2
    category: durability
    statement: An acknowledged write survives a failover.
    source: A common assumption. Sentinel's documentation warns against it.

hypotheses:
  - { id: H1, claim: C1, statement: Sentinel fails over for no reason. }
  - { id: H2, claim: C2, statement: A primary that is cut off takes writes and later copies its successor. }

x-load: &load
  model: set
  workload: { driver: redis, clients: 6, rate: 200/s, options: { sentinel: { name: store } } }

scenarios:
  - <<: *load
    name: writes-stay-without-a-fault
    falsifies: C1
    hypotheses: [H1]
    duration: 2s

  - <<: *load
    name: writes-survive-when-the-primary-is-isolated
    falsifies: C2
    hypotheses: [H2]
    faults:
      - { type: partition, shape: isolate, target: leader, at: 500ms, for: 5s }
    duration: 6s
    expect: { fail: lost }
