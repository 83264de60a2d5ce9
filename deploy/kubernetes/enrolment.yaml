# Made from deploy/helm/refute by scripts/render-manifests.
---
# Source: refute/templates/network-policy.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: refute-coordinator
  namespace: refute
  labels:
    app.kubernetes.io/name: refute
    app.kubernetes.io/instance: refute
    app.kubernetes.io/component: coordinator
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: refute
      app.kubernetes.io/instance: refute
      app.kubernetes.io/component: coordinator
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 7700 }]
    - ports: [{ port: 9770 }]
    - ports: [{ port: 7701 }]
      from: [{"podSelector":{"matchLabels":{"app.kubernetes.io/name":"refute"}}}]
---
# Source: refute/templates/network-policy.yaml
# An agent listens on no port. Only a node that it starts would, and that needs allow_commands.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: refute-agent
  namespace: refute
  labels:
    app.kubernetes.io/name: refute
    app.kubernetes.io/instance: refute
    app.kubernetes.io/component: agent
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: refute
      app.kubernetes.io/instance: refute
      app.kubernetes.io/component: agent
  policyTypes: [Ingress]
---
# Source: refute/templates/enrolment.yaml
# It has no rights in Kubernetes. Whoever can get a token for it can be an operator.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: refute-operator
  namespace: refute
  labels:
    app.kubernetes.io/name: refute
    app.kubernetes.io/instance: refute
    app.kubernetes.io/component: operator
automountServiceAccountToken: false
---
# Source: refute/templates/enrolment.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: refute-coordinator
  namespace: refute
  labels:
    app.kubernetes.io/name: refute
    app.kubernetes.io/instance: refute
    app.kubernetes.io/component: coordinator
---
# Source: refute/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: refute-agent
  namespace: refute
  labels:
    app.kubernetes.io/name: refute
    app.kubernetes.io/instance: refute
    app.kubernetes.io/component: agent
---
# Source: refute/templates/agent.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: refute-agent
  namespace: refute
  labels:
    app.kubernetes.io/name: refute
    app.kubernetes.io/instance: refute
    app.kubernetes.io/component: agent
data:
  policy.yaml: |
    allow_commands: false
    faults: []
    max_duration: 60s
    targets: []
---
# Source: refute/templates/enrolment.yaml
# The coordinator writes ca.crt here. The chart gives it no data, so an upgrade leaves that alone.
apiVersion: v1
kind: ConfigMap
metadata:
  name: refute-ca
  namespace: refute
  labels:
    app.kubernetes.io/name: refute
    app.kubernetes.io/instance: refute
    app.kubernetes.io/component: ca
---
# Source: refute/templates/enrolment.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: refute-refute-coordinator }
rules:
  - { apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create] }
---
# Source: refute/templates/enrolment.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: refute-refute-coordinator }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: refute-refute-coordinator }
subjects:
  - { kind: ServiceAccount, name: refute-coordinator, namespace: refute }
---
# Source: refute/templates/enrolment.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: refute-coordinator
  namespace: refute
  labels:
    app.kubernetes.io/name: refute
    app.kubernetes.io/instance: refute
    app.kubernetes.io/component: coordinator
rules:
  - { apiGroups: [""], resources: [configmaps], resourceNames: [refute-ca], verbs: [patch] }
---
# Source: refute/templates/enrolment.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: refute-coordinator
  namespace: refute
  labels:
    app.kubernetes.io/name: refute
    app.kubernetes.io/instance: refute
    app.kubernetes.io/component: coordinator
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: refute-coordinator }
subjects:
  - { kind: ServiceAccount, name: refute-coordinator, namespace: refute }
---
# Source: refute/templates/coordinator.yaml
apiVersion: v1
kind: Service
metadata:
  name: refute-coordinator
  namespace: refute
  labels:
    app.kubernetes.io/name: refute
    app.kubernetes.io/instance: refute
    app.kubernetes.io/component: coordinator
spec:
  selector:
    app.kubernetes.io/name: refute
    app.kubernetes.io/instance: refute
    app.kubernetes.io/component: coordinator
  ports:
    - { name: grpc, port: 7700 }
    - { name: metrics, port: 9770 }
    - { name: enrolment, port: 7701 }
---
# Source: refute/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: refute-agent
  namespace: refute
  labels:
    app.kubernetes.io/name: refute
    app.kubernetes.io/instance: refute
    app.kubernetes.io/component: agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: refute
      app.kubernetes.io/instance: refute
      app.kubernetes.io/component: agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: refute
        app.kubernetes.io/instance: refute
        app.kubernetes.io/component: agent
      annotations:
        # An agent reads its policy when it starts.
        checksum/policy: 2893e148b37967bd2183db54f702c37463ef1b64517c74fd273f3d402e4f7ff0
    spec:
      serviceAccountName: refute-agent
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"operator":"Exists"}]
      # To find the processes of other pods, and through them their namespaces.
      hostPID: true
      # On SIGTERM an agent heals every fault before it exits.
      terminationGracePeriodSeconds: 60
      containers:
        - name: agent
          image: "refute:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - "--coordinator=https://refute-coordinator.refute.svc:7700"
            - --pki=/etc/refute/pki
            - --policy=/etc/refute/policy/policy.yaml
            - --state=/var/lib/refute
            - --label=kubernetes.io/hostname=$(NODE_NAME)
            - --enrol-url=https://refute-coordinator.refute.svc:7701
            - --ca-file=/etc/refute/ca/ca.crt
            - --token-file=/etc/refute/token/token
            - --machine=$(NODE_NAME)
          env:
            - { name: NODE_NAME, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
            - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: POD_NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
            - { name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "" }
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"100m","memory":"80Mi"}}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            # The runtime's profile forbids signalling and tracing outside the container.
            appArmorProfile: { type: Unconfined }
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN     # to enter a pod's network namespace, for its clients and its faults
                - SYS_PTRACE    # to open another process's namespaces, and to patch its clock
                - NET_ADMIN     # to add and remove Refute's own firewall rules there
                - NET_RAW       # to send the probes that prove a network fault
                - KILL          # to signal processes of other users
                - DAC_OVERRIDE  # to read their /proc files, and reach a `data_dir` that the policy names
          volumeMounts:
            - { name: pki, mountPath: /etc/refute/pki }
            - { name: ca, mountPath: /etc/refute/ca, readOnly: true }
            - { name: token, mountPath: /etc/refute/token, readOnly: true }
            - { name: policy, mountPath: /etc/refute/policy, readOnly: true }
            - { name: state, mountPath: /var/lib/refute }
            - { name: tmp, mountPath: /tmp }
            - { name: run, mountPath: /run }
      volumes:
        # The key is made here, and is on no disk.
        - { name: pki, emptyDir: { medium: Memory, sizeLimit: 1Mi } }
        # The pod waits until the coordinator has published its CA.
        - name: ca
          configMap: { name: refute-ca, items: [{ key: ca.crt, path: ca.crt }] }
        - name: token
          projected:
            sources:
              - serviceAccountToken: { path: token, audience: "refute", expirationSeconds: 600 }
        - name: policy
          configMap: { name: refute-agent }
        # The journal must outlive the pod, so that the next one heals what a killed one left.
        - name: state
          hostPath: { path: /var/lib/refute/refute.refute, type: DirectoryOrCreate }
        - { name: tmp, emptyDir: {} }
        - { name: run, emptyDir: {} }
---
# Source: refute/templates/coordinator.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: refute-coordinator
  namespace: refute
  labels:
    app.kubernetes.io/name: refute
    app.kubernetes.io/instance: refute
    app.kubernetes.io/component: coordinator
spec:
  # Its queue is one SQLite file.
  replicas: 1
  serviceName: refute-coordinator
  selector:
    matchLabels:
      app.kubernetes.io/name: refute
      app.kubernetes.io/instance: refute
      app.kubernetes.io/component: coordinator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: refute
        app.kubernetes.io/instance: refute
        app.kubernetes.io/component: coordinator
    spec:
      serviceAccountName: refute-coordinator
      automountServiceAccountToken: true
      imagePullSecrets: []
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: coordinator
          image: "refute:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --listen=0.0.0.0:7700
            - --metrics=0.0.0.0:9770
            - --data=/var/lib/refute/data
            - --pki=/var/lib/refute/pki
            - --enrol-listen=0.0.0.0:7701
            - --enrol-config-map=refute/refute-ca
            - --enrol-agent=refute/refute-agent
            - "--enrol-operator=refute/refute-operator"
            - "--enrol-host=refute-coordinator.refute.svc"
            - "--enrol-host=localhost"
            - "--enrol-host=127.0.0.1"
            - "--enrol-agents-for=1h"
            - "--enrol-audience=refute"
            - "--enrol-operators-for=12h"
          env:
            - { name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "" }
          ports:
            - { name: grpc, containerPort: 7700 }
            - { name: metrics, containerPort: 9770 }
            - { name: enrolment, containerPort: 7701 }
          # A kubelet has no certificate, so it cannot ask the gRPC health service.
          readinessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 12
          resources: {"limits":{"memory":"4Gi"},"requests":{"cpu":"100m","memory":"256Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/refute }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: "10Gi" }
