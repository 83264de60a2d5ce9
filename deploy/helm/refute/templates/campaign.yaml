{{- if .Values.campaign.enabled }}
{{- $campaign := .Values.campaign }}
{{- $steps := ternary (list "submit") (list "shards") (eq ($campaign.runsOn | default "lab") "fleet") }}
{{- if include "refute.resultsClaim" . }}
{{- $steps = append $steps "merge" }}
{{- if $campaign.schedule }}
{{- fail "a campaign with a schedule gives its runs to a coordinator; set campaign.resultsClaim to \"\"" }}
{{- end }}
{{- else if not $campaign.coordinatorRelease }}
{{- if not .Values.coordinator.enabled }}
{{- fail "this campaign needs a coordinator; set campaign.coordinatorRelease to the release that has one" }}
{{- else if not (or $campaign.operatorSecret (eq (include "refute.pkiSource" .) "enrolment")) }}
{{- fail "this coordinator does not enrol; set campaign.operatorSecret to a secret with an operator's identity" }}
{{- end }}
{{- end }}
{{- range $step := $steps }}
---
apiVersion: batch/v1
kind: {{ if $campaign.schedule }}CronJob{{ else }}Job{{ end }}
metadata:
  {{- include "refute.metadata" (list $ (printf "%s-%s" $campaign.name $step)) | nindent 2 }}
  {{- include "refute.annotations" $campaign.annotations | indent 2 }}
spec:
  {{- if $campaign.schedule }}
  schedule: {{ $campaign.schedule | quote }}
  {{- with $campaign.timeZone }}
  timeZone: {{ . | quote }}
  {{- end }}
  suspend: {{ $campaign.suspend | default false }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      {{- include "refute.campaignJob" (list $ $step) | nindent 6 }}
  {{- else }}
  {{- include "refute.campaignJob" (list $ $step) | nindent 2 }}
  {{- end }}
{{- end }}
{{- end }}
