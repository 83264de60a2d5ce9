{{- if and .Values.agent.enabled (or (has "drain" .Values.policy.faults) (has "pod-delete" .Values.policy.faults)) }}
{{- $name := printf "%s-%s-agent" .Release.Namespace .Release.Name }}
# RBAC lets an agent patch any machine, and delete pods on any. This confines it to its own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: {{ $name }} }
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes] }
      - { apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods] }
  matchConditions:
    - name: an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ .Release.Name }}-agent'
  variables:
    - { name: isMachine, expression: request.resource.resource == 'nodes' }
    # As maps, so that a field of a later Kubernetes is compared too.
    - { name: new, expression: dyn(object) }
    - { name: old, expression: dyn(oldObject) }
    - { name: newNotes, expression: "variables.new.metadata.?annotations.orValue({})" }
    - { name: oldNotes, expression: "variables.old.metadata.?annotations.orValue({})" }
  validations:
    - message: an agent of Refute's may act only on the machine that its own pod is on
      reason: Forbidden
      expression: >-
        (variables.isMachine ? variables.old.metadata.name : variables.old.spec.?nodeName.orValue('')) in
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - message: an agent of Refute's may only cordon and uncordon
      reason: Forbidden
      expression: >-
        !variables.isMachine ||
        [[variables.new, variables.old], [variables.old, variables.new]].all(pair,
          pair[0].spec.all(key, key == 'unschedulable' || (key in pair[1].spec && pair[0].spec[key] == pair[1].spec[key])) &&
          pair[0].metadata.all(key, key in ['annotations', 'managedFields', 'resourceVersion'] ||
            (key in pair[1].metadata && pair[0].metadata[key] == pair[1].metadata[key]))) &&
        [[variables.newNotes, variables.oldNotes], [variables.oldNotes, variables.newNotes]].all(pair,
          pair[0].all(key, key.startsWith('cordon.refute/') || (key in pair[1] && pair[0][key] == pair[1][key])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: {{ $name }} }
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
