# Made from deploy/helm/refute by scripts/render-manifests.
---
# Source: refute/templates/campaign.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: refute-campaign-shards
  namespace: refute
  labels:
    app.kubernetes.io/name: refute
    app.kubernetes.io/instance: refute
    app.kubernetes.io/component: campaign-shards
spec:
  activeDeadlineSeconds: 7200
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimitPerIndex: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: refute
        app.kubernetes.io/instance: refute
        app.kubernetes.io/component: campaign-shards
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      imagePullSecrets: []
      containers:
        - name: shards
          image: "refute:0.1.0"
          imagePullPolicy: IfNotPresent
          env:
            - { name: SHARDS, value: "4" }
            - { name: RESULTS, value: /results/campaign }
            - { name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "" }
          command:
            - sh
            - -c
            - |
              shard=$((JOB_COMPLETION_INDEX + 1))
              mkdir -p "$RESULTS" && out=$(mktemp -d "$RESULTS/running-XXXXXX") || exit 2
              "$@" --shard "$shard/$SHARDS" --out "$out"
              code=$?
              # A verdict of any kind is for the merge to judge. Only a run without one is tried again.
              case $code in 0 | 1 | 3 | 4) ;; *) exit $code ;; esac
              mv -T "$out" "$RESULTS/shard-$shard"
            - sh
            - refute
            - "run"
            - "/plan/plan.yaml"
          # A lab makes its own network, mount and pid namespaces, and mounts /proc in them.
          securityContext: { privileged: true }
          resources: {"limits":{"memory":"4Gi"},"requests":{"cpu":"1","memory":"1Gi"}}
          volumeMounts:
            - { name: plan, mountPath: /plan, readOnly: true }
            - { name: results, mountPath: /results }
      volumes:
        - name: plan
          configMap: { name: "refute-plan", defaultMode: 0555 }
        - name: results
          persistentVolumeClaim: { claimName: "refute-results" }
---
# Source: refute/templates/campaign.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: refute-campaign-merge
  namespace: refute
  labels:
    app.kubernetes.io/name: refute
    app.kubernetes.io/instance: refute
    app.kubernetes.io/component: campaign-merge
spec:
  activeDeadlineSeconds: 7200
  # Its exit code is the run's verdict, which no retry changes.
  backoffLimit: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: refute
        app.kubernetes.io/instance: refute
        app.kubernetes.io/component: campaign-merge
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      imagePullSecrets: []
      containers:
        - name: merge
          image: "refute:0.1.0"
          imagePullPolicy: IfNotPresent
          env:
            - { name: SHARDS, value: "4" }
            - { name: RESULTS, value: /results/campaign }
            - { name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "" }
          command:
            - sh
            - -c
            - |
              until set -- "$RESULTS"/shard-*; [ -d "$1" ] && [ $# -eq "$SHARDS" ]; do sleep 2; done
              exec refute merge "$@" --out "$RESULTS/merged"
          resources: {"limits":{"memory":"4Gi"},"requests":{"cpu":"1","memory":"1Gi"}}
          volumeMounts:
            - { name: plan, mountPath: /plan, readOnly: true }
            - { name: results, mountPath: /results }
      volumes:
        - name: plan
          configMap: { name: "refute-plan", defaultMode: 0555 }
        - name: results
          persistentVolumeClaim: { claimName: "refute-results" }
