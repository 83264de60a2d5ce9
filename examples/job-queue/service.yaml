# Each claim is attacked twice: on the sound service, and with the bug that breaks it switched on.
version: 2
name: job-queue

vars: { bug: none, work_ms: 0 }

system:
  nodes: 1
  start: python3 {{ plan.dir }}/server.py --bug {{ vars.bug }} --work-ms {{ vars.work_ms }}
  ready: { tcp: 8080 }
  files: [server.py]

claims:
  - { id: C1, category: idempotency, statement: A repeated request adds its job once., source: server.py }
  - { id: C2, category: boundary, statement: A tenant never gets another's job., source: server.py }
  - { id: C3, category: operational, statement: SIGTERM drops no request., source: server.py }
  - { id: C4, category: performance, statement: Nine requests in ten take under 400 ms., source: This example }

hypotheses:
  - { id: H1, claim: C1, statement: The key is not remembered. }
  - { id: H2, claim: C2, statement: Two tenants' queues of one name are one queue. }
  - { id: H3, claim: C3, statement: The process exits while handlers are running. }
  - { id: H4, claim: C4, statement: Background work holds the lock that requests need. }

x-client: &client
  driver: http
  clients: 4
  rate: 100/s
  timeout: 3s
  options:
    headers: { X-Tenant: "{{ op.tenant or 'default' }}" }
    requests:
      enqueue:
        url: http://{{ node.ip }}:8080/queues/{{ op.key }}/jobs
        body: '{"job": {{ op.input }}}'
        status: { 503: fail }
      dequeue:
        method: POST
        url: http://{{ node.ip }}:8080/queues/{{ op.key }}/next
        output: /job
        status: { 204: empty, 503: fail }
      drain:
        method: POST
        url: http://{{ node.ip }}:8080/queues/{{ op.key }}/drain
        output: /jobs
        status: { 503: fail }

x-repeats: &repeats
  falsifies: C1
  hypotheses: [H1]
  model: queue
  checkers: [idempotency]
  workload: { <<: *client, replay: 30% }
  duration: 1500ms

x-tenants: &tenants
  falsifies: C2
  hypotheses: [H2]
  model: queue
  checkers: [boundary]
  workload: { <<: *client, tenants: [acme, globex] }
  duration: 1500ms

x-shutdown: &shutdown
  falsifies: C3
  hypotheses: [H3]
  model: queue
  checkers: [graceful]
  # The queues are in memory, so a restart empties them. C3 is only about requests.
  tolerates: [lost]
  workload: { <<: *client, rate: 8/s }
  faults:
    - { type: kill, signal: TERM, grace: 3s, at: 1200ms, for: 1s }
  duration: 4s

x-latency: &latency
  falsifies: C4
  hypotheses: [H4]
  model: queue
  checkers: [{ latency: { percentile: 90, max: 400ms, source: C4 } }]
  workload: *client
  duration: 3s

scenarios:
  - { <<: *repeats, name: repeats-have-one-effect }
  - <<: *repeats
    name: repeats-have-one-effect-when-keys-are-forgotten
    vars: { bug: forgets-keys }
    expect: { fail: repeated-effect }

  - { <<: *tenants, name: tenants-stay-apart }
  - <<: *tenants
    name: tenants-stay-apart-when-queues-are-shared
    vars: { bug: shares-queues }
    expect: { fail: leak }

  # Requests are slow here, so that the signal always finds some in flight.
  - { <<: *shutdown, name: shutdown-is-graceful, vars: { work_ms: 400 } }
  - <<: *shutdown
    name: shutdown-is-graceful-when-it-exits-at-once
    vars: { bug: exits-at-once, work_ms: 400 }
    expect: { fail: dropped-request }

  - { <<: *latency, name: latency-meets-the-objective }
  - <<: *latency
    name: latency-meets-the-objective-when-it-stops-the-world
    vars: { bug: stops-the-world }
    expect: { fail: too-slow }
