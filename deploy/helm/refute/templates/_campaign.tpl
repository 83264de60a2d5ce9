{{- /* The claim that gets a campaign's results, or nothing if a coordinator does. */}}
{{- define "refute.resultsClaim" -}}
{{- $campaign := .Values.campaign }}
{{- if eq ($campaign.runsOn | default "lab") "fleet" }}
{{- else if $campaign.resultsClaim }}
{{- $campaign.resultsClaim }}
{{- else if or $campaign.coordinatorRelease $campaign.operatorSecret $campaign.schedule }}
{{- else if or (ne (include "refute.pkiSource" .) "enrolment") (not .Values.coordinator.enabled) (lookup "v1" "PersistentVolumeClaim" .Release.Namespace "refute-results") -}}
refute-results
{{- end }}
{{- end }}

{{- /* Refute's arguments, one word each. No value is ever part of a script. */}}
{{- define "refute.campaignWords" -}}
{{- $words := list "run" "/plan/plan.yaml" }}
{{- if gt (len (compact (list .exploreFor .soakFor .tier))) 1 }}
{{- fail "set only one of campaign.exploreFor, campaign.soakFor and campaign.tier" }}
{{- else if .exploreFor }}
{{- $words = list "explore" "/plan/plan.yaml" (printf "--for=%s" .exploreFor) }}
{{- else if .soakFor }}
{{- if ne (.runsOn | default "lab") "fleet" }}
{{- fail "a soak has no shards; campaign.soakFor needs campaign.runsOn=fleet" }}
{{- end }}
{{- $words = list "soak" "/plan/plan.yaml" (printf "--for=%s" .soakFor) }}
{{- else if .tier }}
{{- $words = append $words (printf "--tier=%s" .tier) }}
{{- end }}
{{- if and .jobs .soakFor }}
{{- fail "a soak has one system, and takes no campaign.jobs" }}
{{- else if .jobs }}
{{- $words = append $words (printf "--jobs=%d" (int .jobs)) }}
{{- end }}
{{- range $name, $value := .set }}
{{- $words = append $words (printf "--set=%s=%s" $name (ternary $value (toRawJson $value) (kindIs "string" $value))) }}
{{- end }}
{{- range .scenarios }}
{{- $words = append $words (printf "--scenario=%s" .) }}
{{- end }}
{{- if not (or (kindIs "invalid" .seed) (eq (toString .seed) "")) }}
{{- $words = append $words (printf "--seed=%s" (toJson .seed | trimAll "\"")) }}
{{- end }}
{{- range $words }}
- {{ include "refute.word" . }}
{{- end }}
{{- end }}

{{- /* The spec of one Job. Its step is `shards`, `merge` or `submit`. */}}
{{- define "refute.campaignJob" -}}
{{- $root := index . 0 }}
{{- $step := index . 1 }}
{{- $campaign := $root.Values.campaign }}
{{- $claim := include "refute.resultsClaim" $root }}
{{- $release := $campaign.coordinatorRelease | default $root.Release.Name }}
{{- $host := printf "%s-coordinator.%s.svc" $release $root.Release.Namespace }}
{{- $enrols := not (or $claim $campaign.operatorSecret) }}
{{- $image := include "refute.image" (list $root $campaign.image) -}}
activeDeadlineSeconds: {{ $campaign.deadlineSeconds | int }}
{{- if eq $step "shards" }}
completionMode: Indexed
completions: {{ $campaign.shards | int }}
parallelism: {{ $campaign.shards | int }}
backoffLimitPerIndex: 1
{{- if not $claim }}
# The last shard exits with the merged run's verdict, which no retry changes.
podFailurePolicy:
  rules:
    - action: FailIndex
      onExitCodes: { containerName: shards, operator: In, values: [1, 3, 4] }
{{- end }}
{{- else }}
# Its exit code is the run's verdict, which no retry changes.
backoffLimit: 0
{{- end }}
template:
  metadata:
    labels:
      {{- include "refute.selector" (list $root (printf "%s-%s" $campaign.name $step)) | nindent 6 }}
    {{- include "refute.annotations" $campaign.podAnnotations | indent 4 }}
  spec:
    restartPolicy: Never
    automountServiceAccountToken: false
    imagePullSecrets: {{ toJson $root.Values.imagePullSecrets }}
    {{- include "refute.placement" $campaign | indent 4 }}
    {{- if eq $step "submit" }}
    # On SIGTERM it cancels its run, and waits until the faults are healed.
    terminationGracePeriodSeconds: 120
    securityContext:
      {{- include "refute.unprivilegedPod" . | nindent 6 }}
    {{- end }}
    {{- if $enrols }}
    serviceAccountName: {{ $release }}-operator
    initContainers:
      - name: enrol
        # This makes it a sidecar, which starts before the run and ends after it.
        restartPolicy: Always
        image: {{ $image }}
        imagePullPolicy: {{ $root.Values.imagePullPolicy }}
        command:
          - refute
          - pki
          - enrol
          - --url=https://{{ $host }}:7701
          {{- include "refute.enrolmentFlags" . | nindent 10 }}
          - --out=/etc/refute/pki
          - --keep-renewing
        # The key is the last file to be written.
        startupProbe:
          exec: { command: [sh, -c, test -s /etc/refute/pki/tls.key] }
          periodSeconds: 2
          timeoutSeconds: 10
          failureThreshold: 300
        resources: { requests: { cpu: 10m, memory: 16Mi }, limits: { memory: 128Mi } }
        securityContext:
          {{- include "refute.unprivilegedContainer" . | nindent 10 }}
        volumeMounts:
          {{- include "refute.enrolmentMounts" . | nindent 10 }}
    {{- end }}
    containers:
      - name: {{ $step }}
        image: {{ $image }}
        imagePullPolicy: {{ $root.Values.imagePullPolicy }}
        env:
          {{- if ne $step "submit" }}
          - { name: SHARDS, value: {{ $campaign.shards | int | quote }} }
          - { name: RESULTS, value: /results/{{ $campaign.name }} }
          {{- end }}
          {{- if and (eq $step "shards") (not $claim) }}
          - { name: COORDINATOR, value: "https://{{ $host }}:7700" }
          - { name: RUN_ID, valueFrom: { fieldRef: { fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']" } } }
          {{- end }}
          {{- include "refute.otlp" $root | nindent 10 }}
          {{- range $campaign.env }}
          - {{ toJson . }}
          {{- end }}
        {{- if eq $step "submit" }}
        command:
          - refute
          {{- include "refute.campaignWords" $campaign | indent 10 }}
          - --coordinator=https://{{ $host }}:7700
          - --pki=/etc/refute/pki
          - --out=/results/run
        securityContext:
          {{- include "refute.unprivilegedContainer" . | nindent 10 }}
        {{- else if eq $step "shards" }}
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
            {{- if $claim }}
            mv -T "$out" "$RESULTS/shard-$shard"
            {{- else }}
            exec refute upload "$out" --run "$RUN_ID" --coordinator "$COORDINATOR" --pki /etc/refute/pki --retry-for 10m
            {{- end }}
          - sh
          - refute
          {{- include "refute.campaignWords" $campaign | indent 10 }}
        # A lab makes its own network, mount and pid namespaces, and mounts /proc in them.
        securityContext: { privileged: true }
        {{- else }}
        command:
          - sh
          - -c
          - |
            until set -- "$RESULTS"/shard-*; [ -d "$1" ] && [ $# -eq "$SHARDS" ]; do sleep 2; done
            exec refute merge "$@" --out "$RESULTS/merged"
        {{- end }}
        resources: {{ toJson $campaign.resources }}
        volumeMounts:
          - { name: plan, mountPath: /plan, readOnly: true }
          - { name: results, mountPath: /results }
          {{- if not $claim }}
          - { name: pki, mountPath: /etc/refute/pki, readOnly: true }
          {{- end }}
          {{- if eq $step "submit" }}
          - { name: tmp, mountPath: /tmp }
          {{- end }}
    volumes:
      - name: plan
        configMap: { name: {{ $campaign.planConfigMap | quote }}, defaultMode: 0555 }
      {{- if $claim }}
      - name: results
        persistentVolumeClaim: { claimName: {{ $claim | quote }} }
      {{- else }}
      - { name: results, emptyDir: {} }
      {{- end }}
      {{- if $enrols }}
      {{- include "refute.enrolmentVolumes" (list $root $release) | nindent 6 }}
      {{- else if not $claim }}
      - name: pki
        secret: { secretName: {{ $campaign.operatorSecret | quote }}, defaultMode: 0440 }
      {{- end }}
      {{- if eq $step "submit" }}
      - { name: tmp, emptyDir: {} }
      {{- end }}
{{- end }}
