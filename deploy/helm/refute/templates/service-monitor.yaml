{{- if and .Values.coordinator.enabled (.Values.serviceMonitor).enabled }}
{{- $part := list . "coordinator" }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "refute.metadata" $part | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "refute.selector" $part | nindent 6 }}
  endpoints:
    - { port: metrics, path: /metrics, interval: {{ .Values.serviceMonitor.interval | default "30s" | quote }} }
{{- end }}
