version: 2
name: a-store-with-versions

vars: { versions: remember }

system:
  nodes: 1
  start: python3 {{ plan.dir }}/server.py {{ node.ip }} {{ node.dir }}/data {{ vars.versions }}
  ready: { tcp: 8080 }

claims:
  - id: C1
    category: safety
    statement: A key's version rises by one with each put and delete, also across a crash.
    source: The store's API description
  - id: C2
    category: safety
    statement: That holds for a store that counts versions only in memory too.
    source: A common assumption

hypotheses:
  - { id: H1, claim: C1, statement: A crash loses the latest write or its version. }
  - { id: H2, claim: C2, statement: A restart hands out old versions again. }

x-attack: &attack
  model: custom
  workload:
    driver: http
    clients: 3
    rate: 100/s
    operations:
      put: { weight: 2, input: unique }
      delete: {}
      get: { weight: 2, kind: read, final: true }
    options:
      keep_alive: false
      requests:
        put: { method: PUT, url: "http://{{ node.ip }}:8080/", body: "{{ op.input }}" }
        delete: { method: DELETE, url: "http://{{ node.ip }}:8080/" }
        get: { url: "http://{{ node.ip }}:8080/" }
  checkers:
    - linearizability: { model: "python3 {{ plan.dir }}/versioned_store.py" }
  faults:
    - { type: kill, at: 1s, for: 300ms }
  duration: 2500ms

scenarios:
  - <<: *attack
    name: versions-survive-a-kill
    falsifies: C1
    hypotheses: [H1]

  - <<: *attack
    name: versions-in-memory-survive-a-kill
    falsifies: C2
    hypotheses: [H2]
    vars: { versions: forget }
    expect: { fail: non-linearizable }
