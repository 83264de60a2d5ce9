# A plan for the services of a Compose file. Faults act on the containers from outside, so run it as root:
#   refute lint plan.yaml
#   sudo refute run plan.yaml --tier smoke
version: 2
name: @PROJECT@

vars:
  compose_file: @FILE@

system:
  runs_on: docker
  # Each trial gets a fresh copy, under a project name of its own.
  up: @COMPOSE@ -f {{ vars.compose_file }} -p @PROJECT@ up -d
  down: @COMPOSE@ -f {{ vars.compose_file }} -p @PROJECT@ down@DISCARDING@
  groups:
@GROUPS@
claims:
  # Replace this with what the system promises, and say where in `source`.
  - id: C1
    category: operational
    statement: Every service comes back after one of them is killed.
    missing: true

hypotheses:
  - { id: H1, claim: C1, statement: A service dies when another disappears. }

scenarios:
  - name: services-come-back-after-a-kill
    falsifies: C1
    hypotheses: [H1]
    # This looks only at whether the services stay up and are ready again. To check what they answer, put a
    # test of your own in `command`, or replace that with a `model` and a `workload` whose `to` names a group.
    # `refute list drivers` shows the protocols.
    command: sleep 4
    faults: [{ type: kill, target: one, at: 1s, for: 2s }]
    duration: 5s
