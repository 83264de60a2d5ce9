version: 2
name: paused-lock-holder

vars: { store: redis }

system:
  groups:
    store:
      nodes: 1
      start: redis-server --dir {{ node.dir }} --protected-mode no --save ''
      ready: { tcp: 6379 }
    # These nodes are only places for clients to run, so that a fault can pause half of them.
    app:
      nodes: 2
      start: sleep infinity
  files: [client.py]

claims:
  - id: C1
    category: safety
    statement: Only the lock's holder writes to the resource, if no holder stalls for a whole TTL.
    source: Redis's documentation on distributed locks, and etcd's on leases
  - id: C2
    category: safety
    statement: Only the lock's holder writes to the resource.
    source: A common assumption. It takes a resource that checks fencing tokens.

hypotheses:
  - { id: H1, claim: C1, statement: A lease ends before its TTL. }
  - { id: H2, claim: C2, statement: A holder wakes after its lease has passed to another and carries on. }

x-etcd: &etcd
  vars: { store: etcd }
  system:
    groups:
      store:
        start: >-
          etcd --data-dir {{ node.dir }} --heartbeat-interval 20 --election-timeout 200
          --listen-client-urls http://{{ node.ip }}:2379 --advertise-client-urls http://{{ node.ip }}:2379
        ready: { http: "http://{{ node.ip }}:2379/health" }

x-load: &load
  model: lease
  workload:
    driver: exec
    options:
      command: python3 {{ plan.dir }}/client.py {{ vars.store }} {{ groups.store[0].ip }}
      ttl: 2s
    to: app
    clients: 10
    keys: 10
    rate: 150/s
    ops: { acquire: 1, use: 20, release: 1 }
    # Longer than the pause, because a client that misses it is killed.
    timeout: 10s

x-short: &short
  <<: *load
  falsifies: C1
  hypotheses: [H1]
  faults:
    - { type: pause, target: app1, process: client, at: 1s, for: 300ms }
  duration: 3500ms

x-long: &long
  <<: *load
  falsifies: C2
  hypotheses: [H2]
  faults:
    - { type: pause, target: app1, process: client, at: 1s, for: 4s }
  duration: 7s
  expect: { fail: stale-holder }

scenarios:
  - { <<: *short, name: redis-lock-holds-through-a-short-pause }
  - { <<: *long, name: redis-lock-holds-through-a-long-pause }
  - { <<: [*short, *etcd], name: etcd-lease-holds-through-a-short-pause }
  - { <<: [*long, *etcd], name: etcd-lease-holds-through-a-long-pause }
