# Built from deploy/Dockerfile, and pushed to a registry of yours. One string, `image: REPOSITORY:TAG`, works too.
image:
  repository: refute
  # By default, the chart's appVersion.
  tag: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# What the agents allow. As it stands, nothing. Pods can be listed only in the namespaces of `targets`.
policy:
  faults: []      # [partition, kill, pause, delay, clock, pod-delete, drain]
  targets: []     # [{namespace: staging, labels: {app: etcd}}]
  # peers: [10.0.5.0/24, "*.db.example.com"]
  max_duration: 60s
  # A plan's commands would run as root beside the machine's processes.
  allow_commands: false

pki:
  # Where identities come from: `enrolment`, `secrets` or `cert-manager`. `auto` is enrolment, unless a value
  # below is set or the namespace has a secret of one of the default names.
  source: auto
  # Secrets made from `refute pki`. The coordinator's has ca.crt, tls.crt and tls.key. By default, refute-coordinator.
  coordinatorSecret: ""
  # The agents' has ca.crt, and NODE.crt and NODE.key for each Kubernetes node. By default, refute-agents.
  agentsSecret: ""
  # Or the name of a cert-manager Issuer of the CA kind. Each node named below gets a certificate from it.
  certManagerIssuer: ""
  certManagerNodes: []

enrolment:
  # How long certificates last. Pods renew theirs halfway.
  agentsFor: 1h
  operatorsFor: 12h
  # Service accounts that may be operators, besides RELEASE-operator. Each is NAMESPACE/NAME.
  operators: []
  # Names under which the coordinator is dialled, besides its Service's and localhost.
  hosts: []
  audience: refute

# An OTLP collector, such as http://otel-collector.monitoring:4317.
otlpEndpoint: ""

coordinator:
  enabled: true
  storage: 10Gi
  storageClassName: ""
  # Remove the directories of all but the newest so many runs, or of those older than a time such as 30d.
  # Runs with findings stay. As it stands, every run does.
  keepRuns: 0
  keepFor: ""
  # Variables of `--set`, such as a build's number, across whose values verdicts are compared.
  trendIgnore: []
  # Called when a run ends. Give the URL, or the name of a secret that has it under the key `url`.
  webhook: ""
  webhookSecret: ""
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    # Checking a history takes memory in proportion to its length.
    limits: { memory: 4Gi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  annotations: {}
  podAnnotations: {}
  serviceAnnotations: {}

agent:
  enabled: true
  # By default, this release's own.
  coordinatorUrl: ""
  resources:
    # On a busy machine this is the share with which it drives clients and renews leases.
    requests: { cpu: 100m, memory: 80Mi }
    # No CPU limit: a throttled client would look like a slow system.
    limits: { memory: 512Mi }
  nodeSelector: { kubernetes.io/os: linux }
  tolerations: [{ operator: Exists }]
  affinity: {}
  priorityClassName: ""
  annotations: {}
  podAnnotations: {}

# Who may connect to the coordinator. Each list holds a NetworkPolicy's `from` entries.
networkPolicy:
  enabled: true
  # Besides Refute's own pods in this namespace. If empty, anyone may try, and needs a certificate.
  operatorsFrom: []
  # Besides those pods. `kubectl port-forward` needs no entry.
  enrolmentFrom: []
  # If empty, anyone.
  metricsFrom: []

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  # Those by which your Prometheus selects its ServiceMonitors.
  labels: {}

# Runs a plan as a Job, or again and again as a CronJob.
campaign:
  enabled: false
  name: campaign
  # A ConfigMap with plan.yaml and the files beside it.
  planConfigMap: refute-plan
  # `lab` shares the trials among pods that each have a lab. `fleet` submits the plan to the agents.
  runsOn: lab
  # For labs: how many, and Refute with the system under test installed. By default, `image`.
  shards: 4
  image: ""

  # The plan's `--set`, `--seed`, `--scenario` and `--tier`.
  set: {}         # {version: "3.10"}
  seed: ""
  scenarios: []
  tier: ""
  # `--jobs`: how many trials each shard, or the fleet, runs at once. 0 leaves it to the command.
  jobs: 0
  # A time such as 1h, to run `refute explore` for that long in place of `refute run`.
  exploreFor: ""
  # The same for `refute soak`, on a fleet.
  soakFor: ""
  # A container's `env`, for what the plan's `system.env` names.
  env: []

  # Such as "0 2 * * *", which makes it a CronJob.
  schedule: ""
  timeZone: ""
  suspend: false
  deadlineSeconds: 7200

  # The release in this namespace whose coordinator gets the run. By default, this one.
  coordinatorRelease: ""
  # A secret with an operator's identity, for a coordinator that does not enrol.
  operatorSecret: ""
  # Or a ReadWriteMany claim, which gets the merged run in NAME/merged. With no coordinator, refute-results.
  resultsClaim: ""

  resources:
    requests: { cpu: "1", memory: 1Gi }
    limits: { memory: 4Gi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  annotations: {}
  podAnnotations: {}
