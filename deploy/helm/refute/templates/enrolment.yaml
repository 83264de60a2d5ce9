{{- if and .Values.coordinator.enabled (eq (include "refute.pkiSource" .) "enrolment") }}
{{- $part := list . "coordinator" }}
{{- $name := printf "%s-%s-coordinator" .Release.Namespace .Release.Name }}
# The coordinator writes ca.crt here. The chart gives it no data, so an upgrade leaves that alone.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "refute.metadata" (list . "ca") | nindent 2 }}
---
# It has no rights in Kubernetes. Whoever can get a token for it can be an operator.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "refute.metadata" (list . "operator") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "refute.metadata" $part | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "refute.metadata" $part | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [configmaps], resourceNames: [{{ .Release.Name }}-ca], verbs: [patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "refute.metadata" $part | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-coordinator }
subjects:
  - { kind: ServiceAccount, name: {{ .Release.Name }}-coordinator, namespace: {{ .Release.Namespace }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: {{ $name }} }
rules:
  - { apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: {{ $name }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ .Release.Name }}-coordinator, namespace: {{ .Release.Namespace }} }
{{- end }}
