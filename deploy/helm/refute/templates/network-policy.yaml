{{- if (.Values.networkPolicy).enabled }}
{{- $allowed := .Values.networkPolicy }}
{{- $own := list (dict "podSelector" (dict "matchLabels" (dict "app.kubernetes.io/name" "refute"))) }}
{{- if .Values.coordinator.enabled }}
{{- $part := list . "coordinator" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "refute.metadata" $part | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "refute.selector" $part | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 7700 }]
      {{- with $allowed.operatorsFrom }}
      from: {{ concat $own . | toJson }}
      {{- end }}
    - ports: [{ port: 9770 }]
      {{- with $allowed.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- if eq (include "refute.pkiSource" .) "enrolment" }}
    - ports: [{ port: 7701 }]
      from: {{ concat $own ($allowed.enrolmentFrom | default list) | toJson }}
    {{- end }}
{{- end }}
{{- if and .Values.agent.enabled (not .Values.policy.allow_commands) }}
{{- $part := list . "agent" }}
---
# An agent listens on no port. Only a node that it starts would, and that needs allow_commands.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "refute.metadata" $part | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "refute.selector" $part | nindent 6 }}
  policyTypes: [Ingress]
{{- end }}
{{- end }}
