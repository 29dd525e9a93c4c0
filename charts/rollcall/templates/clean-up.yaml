{{- /*
A replica that has lost a level has also lost the permission to undo it, and after an uninstall no replica is left.
So a Job takes the marks off, with an account that exists only while it runs.
*/}}
{{- if dig "enabled" true (.Values.cleanUp | default dict) }}
{{- $kept := gt (int .Values.replicas) 0 | ternary (include "rollcall.levels" . | fromJsonArray) list }}
{{- /* Its own name keeps its pod out of the agent's Service and disruption budget. */}}
{{- $selector := merge (dict "app.kubernetes.io/name" "rollcall-clean-up") (include "rollcall.selector" . | fromYaml) }}
{{- /* They share no account, because Argo CD knows a post-delete hook only if it is no other kind too. */}}
{{- range $job := list (dict "purpose" "clean-up" "on" "post-upgrade,post-rollback" "kept" $kept) (dict "purpose" "uninstall" "on" "post-delete" "kept" list) }}
{{- $name := printf "%s-%s" (include "rollcall.name" $) $job.purpose }}
{{- $hook := dict "helm.sh/hook" $job.on "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $first := merge (dict "helm.sh/hook-weight" "-1") $hook }}
{{- $metadata := merge (dict "name" $name "annotations" $first) (include "rollcall.metadata" $ | fromYaml) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $metadata | nindent 2 }}
{{ include "rollcall.role" (dict "root" $ "purpose" $job.purpose "account" $name "annotations" $first "rules" (list "/nodes list patch" "/nodes/status patch")) }}
{{- if ($.Values.networkPolicy).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  podSelector: {matchLabels: {{ toJson $selector }}}
  policyTypes: [Ingress, Egress]
  egress: {{ include "rollcall.egress" $ }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- merge (dict "name" $name "annotations" $hook) (include "rollcall.metadata" $ | fromYaml) | toYaml | nindent 2 }}
spec:
  # Within Helm's own five minutes.
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels:
        {{- merge (deepCopy $selector) (include "rollcall.podLabels" $ | fromYaml) | toYaml | nindent 8 }}
      annotations: {{ toJson $.Values.podAnnotations }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name | quote }}
      {{- include "rollcall.pod" $ | nindent 6 }}
      {{- with ($.Values.affinity).nodeAffinity }}
      affinity: {nodeAffinity: {{ toJson . }}}
      {{- end }}
      containers:
        - name: clean-up
          {{- include "rollcall.container" $ | nindent 10 }}
          env: {{ toJson $.Values.env }}
          args: {{ prepend $job.kept "--clean-up" | toJson }}
{{- end }}
{{- end }}
