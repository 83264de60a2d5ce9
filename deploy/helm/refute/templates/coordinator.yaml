{{- if .Values.coordinator.enabled }}
{{- $part := list . "coordinator" }}
{{- $source := include "refute.pkiSource" . }}
{{- $enrols := eq $source "enrolment" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "refute.metadata" $part | nindent 2 }}
  {{- include "refute.annotations" .Values.coordinator.serviceAnnotations | indent 2 }}
spec:
  selector:
    {{- include "refute.selector" $part | nindent 4 }}
  ports:
    - { name: grpc, port: 7700 }
    - { name: metrics, port: 9770 }
    {{- if $enrols }}
    - { name: enrolment, port: 7701 }
    {{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "refute.metadata" $part | nindent 2 }}
  {{- include "refute.annotations" .Values.coordinator.annotations | indent 2 }}
spec:
  # Its queue is one SQLite file.
  replicas: 1
  serviceName: {{ .Release.Name }}-coordinator
  selector:
    matchLabels:
      {{- include "refute.selector" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "refute.selector" $part | nindent 8 }}
      {{- include "refute.annotations" .Values.coordinator.podAnnotations | indent 6 }}
    spec:
      {{- if $enrols }}
      serviceAccountName: {{ .Release.Name }}-coordinator
      {{- end }}
      automountServiceAccountToken: {{ $enrols }}
      {{- include "refute.placement" .Values.coordinator | indent 6 }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext:
        {{- include "refute.unprivilegedPod" . | nindent 8 }}
      containers:
        - name: coordinator
          image: {{ include "refute.image" (list . "") }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - serve
            - --listen=0.0.0.0:7700
            - --metrics=0.0.0.0:9770
            - --data=/var/lib/refute/data
            {{- with .Values.coordinator.keepRuns }}
            - --keep-runs={{ . | int }}
            {{- end }}
            {{- with .Values.coordinator.keepFor }}
            - {{ printf "--keep-for=%s" . | quote }}
            {{- end }}
            {{- range .Values.coordinator.trendIgnore }}
            - {{ include "refute.word" (printf "--trend-ignore=%s" .) }}
            {{- end }}
            {{- if $enrols }}
            {{- $enrolment := .Values.enrolment | default dict }}
            {{- $prefix := printf "%s/%s" .Release.Namespace .Release.Name }}
            - --pki=/var/lib/refute/pki
            - --enrol-listen=0.0.0.0:7701
            - --enrol-config-map={{ $prefix }}-ca
            - --enrol-agent={{ $prefix }}-agent
            {{- range prepend ($enrolment.operators | default list) (printf "%s-operator" $prefix) }}
            - {{ printf "--enrol-operator=%s" . | quote }}
            {{- end }}
            {{- range concat (list (include "refute.host" .) "localhost" "127.0.0.1") ($enrolment.hosts | default list) }}
            - {{ printf "--enrol-host=%s" . | quote }}
            {{- end }}
            {{- range $flag, $key := dict "audience" "audience" "agents-for" "agentsFor" "operators-for" "operatorsFor" }}
            {{- with get $enrolment $key }}
            - {{ include "refute.word" (printf "--enrol-%s=%s" $flag .) }}
            {{- end }}
            {{- end }}
            {{- else }}
            - --pki=/etc/refute/pki
            {{- end }}
          env:
            {{- include "refute.otlp" . | nindent 12 }}
            {{- if and .Values.coordinator.webhook .Values.coordinator.webhookSecret }}
            {{- fail "set only one of coordinator.webhook and coordinator.webhookSecret" }}
            {{- end }}
            {{- with .Values.coordinator.webhook }}
            - { name: REFUTE_WEBHOOK, value: {{ include "refute.word" . }} }
            {{- end }}
            {{- with .Values.coordinator.webhookSecret }}
            - { name: REFUTE_WEBHOOK, valueFrom: { secretKeyRef: { name: {{ . | quote }}, key: url } } }
            {{- end }}
          ports:
            - { name: grpc, containerPort: 7700 }
            - { name: metrics, containerPort: 9770 }
            {{- if $enrols }}
            - { name: enrolment, containerPort: 7701 }
            {{- end }}
          # A kubelet has no certificate, so it cannot ask the gRPC health service.
          readinessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 12
          resources: {{ toJson .Values.coordinator.resources }}
          securityContext:
            {{- include "refute.unprivilegedContainer" . | nindent 12 }}
          volumeMounts:
            {{- if not $enrols }}
            - { name: pki, mountPath: /etc/refute/pki, readOnly: true }
            {{- end }}
            - { name: data, mountPath: /var/lib/refute }
            - { name: tmp, mountPath: /tmp }
      volumes:
        {{- if not $enrols }}
        - name: pki
          secret: { secretName: {{ include "refute.coordinatorSecret" . | quote }}, defaultMode: 0440 }
        {{- end }}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.coordinator.storageClassName }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.coordinator.storage | quote }} }
{{- if eq $source "cert-manager" }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "refute.metadata" $part | nindent 2 }}
spec:
  secretName: {{ include "refute.coordinatorSecret" . | quote }}
  issuerRef: { name: {{ .Values.pki.certManagerIssuer | quote }} }
  commonName: coordinator
  subject: { organizationalUnits: [coordinator] }
  dnsNames: [{{ include "refute.host" $ }}, localhost]
  usages: [digital signature, server auth]
  privateKey: { algorithm: ECDSA }
{{- end }}
{{- end }}
