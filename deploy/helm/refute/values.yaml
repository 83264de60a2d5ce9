# Built from deploy/Dockerfile, and pushed to a registry of yours.
image: refute:0.1.0
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# What the agents allow. As it stands, nothing. Pods can be listed only in the namespaces of `targets`.
policy:
  faults: []      # [partition, kill, pause, delay, clock]
  targets: []     # [{namespace: staging, labels: {app: etcd}}]
  # peers: [10.0.5.0/24, "*.db.example.com"]
  max_duration: 60s
  # A plan's commands would run as root beside the machine's processes.
  allow_commands: false

pki:
  # Secrets made from `refute pki`. The coordinator's has ca.crt, tls.crt and tls.key.
  coordinatorSecret: refute-coordinator
  # The agents' has ca.crt, and NODE.crt and NODE.key for each Kubernetes node.
  agentsSecret: refute-agents
  # Or the name of a cert-manager Issuer of the CA kind. Each node named below gets a certificate from it.
  certManagerIssuer: ""
  certManagerNodes: []

# An OTLP collector, such as http://otel-collector.monitoring:4317.
otlpEndpoint: ""

coordinator:
  enabled: true
  storage: 10Gi
  storageClassName: ""
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    # Checking a history takes memory in proportion to its length.
    limits: { memory: 4Gi }

agent:
  enabled: true
  # By default, this release's own.
  coordinatorUrl: ""
  nodeSelector: { kubernetes.io/os: linux }
  tolerations: [{ operator: Exists }]
  resources:
    # On a busy machine this is the share with which it drives clients and renews leases.
    requests: { cpu: 100m, memory: 48Mi }
    # No CPU limit: a throttled client would look like a slow system.
    limits: { memory: 512Mi }

# Shares a plan's trials among pods, each with a lab of its own, and merges their results.
campaign:
  enabled: false
  # Refute with the system under test installed. By default, `image`.
  image: ""
  # A ConfigMap with plan.yaml and the files beside it.
  planConfigMap: refute-plan
  # A ReadWriteMany claim. The merged run goes to NAME/merged on it.
  resultsClaim: refute-results
  name: campaign
  shards: 4
  # A time such as 1h. Each shard then runs `refute explore` for that long, in place of `refute run`.
  exploreFor: ""
  deadlineSeconds: 7200
  resources:
    requests: { cpu: "1", memory: 1Gi }
    limits: { memory: 4Gi }
