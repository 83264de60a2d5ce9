{{- if .Values.agent.enabled }}
{{- $part := list . "agent" }}
{{- $faults := .Values.policy.faults }}
{{- $source := include "refute.pkiSource" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "refute.metadata" $part | nindent 2 }}
data:
  policy.yaml: |
    {{- toYaml .Values.policy | nindent 4 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "refute.metadata" $part | nindent 2 }}
  {{- include "refute.annotations" .Values.agent.annotations | indent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "refute.selector" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "refute.selector" $part | nindent 8 }}
      annotations:
        # An agent reads its policy when it starts.
        checksum/policy: {{ toYaml .Values.policy | sha256sum }}
        {{- with .Values.agent.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name }}-agent
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      {{- include "refute.placement" .Values.agent | indent 6 }}
      {{- if eq $source "cert-manager" }}
      {{- if .Values.agent.affinity }}
      {{- fail "with cert-manager, pki.certManagerNodes says where agents run; remove agent.affinity" }}
      {{- end }}
      # An agent anywhere else would have no identity.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              {{- range .Values.pki.certManagerNodes }}
              - matchFields: [{ key: metadata.name, operator: In, values: [{{ . | quote }}] }]
              {{- end }}
      {{- end }}
      # To find the processes of other pods, and through them their namespaces.
      hostPID: true
      # On SIGTERM an agent heals every fault before it exits.
      terminationGracePeriodSeconds: 60
      containers:
        - name: agent
          image: {{ include "refute.image" (list . "") }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - agent
            - {{ .Values.agent.coordinatorUrl | default (printf "https://%s:7700" (include "refute.host" .)) | printf "--coordinator=%s" | quote }}
            - --pki=/etc/refute/pki{{ if eq $source "cert-manager" }}/$(NODE_NAME){{ end }}
            - --policy=/etc/refute/policy/policy.yaml
            - --state=/var/lib/refute
            - --label=kubernetes.io/hostname=$(NODE_NAME)
            {{- if eq $source "enrolment" }}
            - --enrol-url=https://{{ include "refute.host" . }}:7701
            {{- include "refute.enrolmentFlags" . | nindent 12 }}
            - --machine=$(NODE_NAME)
            {{- end }}
          env:
            - { name: NODE_NAME, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
            - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: POD_NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
            {{- include "refute.otlp" . | nindent 12 }}
          resources: {{ toJson .Values.agent.resources }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if or (has "cpu" $faults) (has "memory" $faults) }}
            # Only a privileged container sees the machine's cgroups and may write their limits.
            privileged: true
            {{- else }}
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
            {{- end }}
          volumeMounts:
            {{- if eq $source "enrolment" }}
            {{- include "refute.enrolmentMounts" . | nindent 12 }}
            {{- else if eq $source "cert-manager" }}
            - { name: pki, mountPath: /etc/refute/pki, readOnly: true }
            {{- else }}
            - { name: pki, mountPath: /etc/refute/pki/ca.crt, subPath: ca.crt, readOnly: true }
            - { name: pki, mountPath: /etc/refute/pki/tls.crt, subPathExpr: $(NODE_NAME).crt, readOnly: true }
            - { name: pki, mountPath: /etc/refute/pki/tls.key, subPathExpr: $(NODE_NAME).key, readOnly: true }
            {{- end }}
            - { name: policy, mountPath: /etc/refute/policy, readOnly: true }
            - { name: state, mountPath: /var/lib/refute }
            - { name: tmp, mountPath: /tmp }
            - { name: run, mountPath: /run }
      volumes:
        {{- if eq $source "enrolment" }}
        {{- include "refute.enrolmentVolumes" (list . .Release.Name) | nindent 8 }}
        {{- else if eq $source "cert-manager" }}
        - name: pki
          projected:
            defaultMode: 0400
            sources:
              {{- range .Values.pki.certManagerNodes }}
              - secret:
                  name: {{ $.Release.Name }}-agent-{{ . }}
                  items:
                    - { key: ca.crt, path: {{ . }}/ca.crt }
                    - { key: tls.crt, path: {{ . }}/tls.crt }
                    - { key: tls.key, path: {{ . }}/tls.key }
              {{- end }}
        {{- else }}
        - name: pki
          secret: { secretName: {{ include "refute.agentsSecret" . | quote }}, defaultMode: 0400 }
        {{- end }}
        - name: policy
          configMap: { name: {{ .Release.Name }}-agent }
        # The journal must outlive the pod, so that the next one heals what a killed one left.
        - name: state
          hostPath: { path: /var/lib/refute/{{ .Release.Namespace }}.{{ .Release.Name }}, type: DirectoryOrCreate }
        - { name: tmp, emptyDir: {} }
        - { name: run, emptyDir: {} }
{{- if eq $source "cert-manager" }}
{{- if not .Values.pki.certManagerNodes }}
{{- fail "pki.certManagerNodes must name the nodes that get an agent" }}
{{- end }}
{{- range .Values.pki.certManagerNodes }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: { name: {{ $.Release.Name }}-agent-{{ . }}, namespace: {{ $.Release.Namespace }} }
spec:
  secretName: {{ $.Release.Name }}-agent-{{ . }}
  issuerRef: { name: {{ $.Values.pki.certManagerIssuer | quote }} }
  commonName: {{ . | quote }}
  subject: { organizationalUnits: [agent] }
  usages: [digital signature, client auth]
  privateKey: { algorithm: ECDSA }
{{- end }}
{{- end }}
{{- end }}
