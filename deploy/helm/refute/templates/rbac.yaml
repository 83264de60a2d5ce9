{{- if .Values.agent.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "refute.metadata" (list . "agent") | nindent 2 }}
{{- $namespaces := list }}
{{- range .Values.policy.targets }}
{{- $namespaces = append $namespaces (required "each of policy.targets needs a namespace" .namespace) }}
{{- end }}
{{- $faults := .Values.policy.faults }}
{{- $name := printf "%s-%s-agent" .Release.Namespace .Release.Name }}
{{- range uniq $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: {{ $name }}, namespace: {{ . | quote }} }
rules:
  # To find the pods that a plan selects, and to follow them when they are replaced.
  - { apiGroups: [""], resources: [pods], verbs: [get, list] }
  # To keep their logs with the run, and search them for panics.
  - { apiGroups: [""], resources: [pods/log], verbs: [get] }
  {{- if include "refute.hasNetworkFaults" $ }}
  # To learn the cluster IPs through which a pod answers.
  - { apiGroups: [""], resources: [services], verbs: [list] }
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list] }
  {{- end }}
  {{- if has "pod-delete" $faults }}
  - { apiGroups: [""], resources: [pods], verbs: [delete] }
  {{- end }}
  {{- if has "drain" $faults }}
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: {{ $name }}, namespace: {{ . | quote }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $.Release.Name }}-agent, namespace: {{ $.Release.Namespace }} }
{{- end }}
{{- if has "drain" $faults }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: {{ $name }} }
rules:
  # To cordon. RBAC cannot say which machine or which field, so admission.yaml does.
  - { apiGroups: [""], resources: [nodes], verbs: [get, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: {{ $name }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ .Release.Name }}-agent, namespace: {{ .Release.Namespace }} }
{{- end }}
{{- end }}
