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
- { name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ include "refute.word" (.Values.otlpEndpoint | default "") }} }
{{- end }}

{{- define "refute.hasNetworkFaults" -}}
{{- range list "partition" "delay" "loss" "duplicate" "reorder" "corrupt" "bandwidth" "reset" "http" "drop-reply" }}
{{- if has . $.Values.policy.faults }}true{{ end }}
{{- end }}
{{- end }}

{{- /* `helm upgrade --reuse-values` leaves out the defaults that a later chart added, so no template may count on them. */}}

{{- define "refute.image" -}}
{{- $image := index . 1 | default (index . 0).Values.image }}
{{- if kindIs "string" $image }}
{{- $image | quote }}
{{- else }}
{{- $tag := $image.tag | default (index . 0).Chart.AppVersion | toJson | trimAll "\"" }}
{{- printf "%s:%s" ($image.repository | default "refute") $tag | quote }}
{{- end }}
{{- end }}

{{- /* One word of a container's command. The kubelet would expand $(NAME) in it. */}}
{{- define "refute.word" -}}
{{ . | replace "$" "$$" | toJson }}
{{- end }}

{{- define "refute.annotations" -}}
{{- with . }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{- /* Where a part's pods run. */}}
{{- define "refute.placement" -}}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $ $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "refute.unprivilegedPod" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
fsGroup: 65532
seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "refute.unprivilegedContainer" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: { drop: [ALL] }
{{- end }}
