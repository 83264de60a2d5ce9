{{- define "refute.coordinatorSecret" -}}
{{ .Values.pki.coordinatorSecret | default "refute-coordinator" }}
{{- end }}

{{- define "refute.agentsSecret" -}}
{{ .Values.pki.agentsSecret | default "refute-agents" }}
{{- end }}

{{- /* enrolment, secrets or cert-manager. A release keeps the identities that it has. */}}
{{- define "refute.pkiSource" -}}
{{- $pki := .Values.pki }}
{{- $namespace := .Release.Namespace }}
{{- if ne ($pki.source | default "auto") "auto" }}
{{- if and (eq $pki.source "enrolment") .Values.agent.enabled (not .Values.coordinator.enabled) }}
{{- fail "agents enrol only with their own release's coordinator; set coordinator.enabled, or pki.source=secrets" }}
{{- else if and (eq $pki.source "cert-manager") (not $pki.certManagerIssuer) }}
{{- fail "pki.source=cert-manager needs pki.certManagerIssuer" }}
{{- end }}
{{- $pki.source }}
{{- else if $pki.certManagerIssuer -}}
cert-manager
{{- else if or $pki.coordinatorSecret $pki.agentsSecret (not .Values.coordinator.enabled) -}}
secrets
{{- else if lookup "v1" "ConfigMap" $namespace (printf "%s-ca" .Release.Name) | dig "metadata" "labels" "app.kubernetes.io/component" "" | eq "ca" -}}
enrolment
{{- else if or (lookup "v1" "Secret" $namespace "refute-coordinator") (lookup "v1" "Secret" $namespace "refute-agents") -}}
secrets
{{- else -}}
enrolment
{{- end }}
{{- end }}

{{- /* What a pod enrols with, at the coordinator of the release that is named second. */}}
{{- define "refute.enrolmentVolumes" -}}
{{- $root := index . 0 -}}
# The key is made here, and is on no disk.
- { name: pki, emptyDir: { medium: Memory, sizeLimit: 1Mi } }
# The pod waits until the coordinator has published its CA.
- name: ca
  configMap: { name: {{ index . 1 }}-ca, items: [{ key: ca.crt, path: ca.crt }] }
- name: token
  projected:
    sources:
      - serviceAccountToken: { path: token, audience: {{ ($root.Values.enrolment).audience | default "refute" | quote }}, expirationSeconds: 600 }
{{- end }}

{{- define "refute.enrolmentMounts" -}}
- { name: pki, mountPath: /etc/refute/pki }
- { name: ca, mountPath: /etc/refute/ca, readOnly: true }
- { name: token, mountPath: /etc/refute/token, readOnly: true }
{{- end }}

{{- define "refute.enrolmentFlags" -}}
- --ca-file=/etc/refute/ca/ca.crt
- --token-file=/etc/refute/token/token
{{- end }}
