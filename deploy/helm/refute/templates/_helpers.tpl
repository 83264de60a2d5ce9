{{- define "refute.selector" -}}
app.kubernetes.io/name: refute
app.kubernetes.io/instance: {{ (index . 0).Release.Name }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "refute.metadata" -}}
name: {{ (index . 0).Release.Name }}-{{ index . 1 }}
namespace: {{ (index . 0).Release.Namespace }}
labels:
  {{- include "refute.selector" . | nindent 2 }}
{{- end }}

{{- define "refute.host" -}}
{{ .Release.Name }}-coordinator.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "refute.otlp" -}}
- { name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ .Values.otlpEndpoint | quote }} }
{{- end }}

{{- define "refute.hasNetworkFaults" -}}
{{- range list "partition" "delay" "loss" "duplicate" "reorder" "corrupt" "bandwidth" "reset" "http" "drop-reply" }}
{{- if has . $.Values.policy.faults }}true{{ end }}
{{- end }}
{{- end }}
