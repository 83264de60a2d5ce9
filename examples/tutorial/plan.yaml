version: 2
name: lists
vars: { write: lazily }

system:
  nodes: 1
  start: python3 {{ plan.dir }}/service.py {{ node.ip }} {{ node.dir }}/data {{ vars.write }}
  ready: { tcp: 8080 }

claims:
  - id: C1
    category: durability
    statement: A number that the service has acknowledged survives a crash.
    source: The service's API description

hypotheses:
  - { id: H1, claim: C1, statement: It answers before the number has left its own memory. }

scenarios:
  - name: numbers-survive-a-kill
    falsifies: C1
    hypotheses: [H1]
    model: set
    workload:
      driver: http
      rate: 50/s
      options:
        keep_alive: false
        requests:
          add: { url: "http://{{ node.ip }}:8080/{{ op.key }}", body: "{{ op.input }}" }
          read: { url: "http://{{ node.ip }}:8080/{{ op.key }}" }
    faults:
      - { type: kill, at: 1s, for: 500ms }
    duration: 3s
