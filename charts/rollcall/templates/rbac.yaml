{{- if dig "create" true .Values.serviceAccount }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Values.serviceAccount.name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rollcall.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- $rules := list "/nodes list watch" "/persistentvolumes list" "karpenter.sh/nodeclaims list watch" }}
{{- $rules = concat $rules (list "/pods list" "policy/poddisruptionbudgets list" "apps/statefulsets get") }}
{{- if and .Values.fencing.enabled (.Values.repair).enabled }}
{{- $rules = append $rules "apps/deployments get" }}
{{- if contains "\"conditions\":[{" (toJson .Values.repair.pools) }}
{{- $rules = append $rules "/pods/eviction create" }}
{{- end }}
{{- end }}
{{- if .Values.fencing.enabled }}
{{- $rules = concat $rules (list "/nodes get create patch delete" "/nodes/status patch" "/pods delete" "/pods/status patch" "/events create") }}
{{- $rules = append $rules "storage.k8s.io/volumeattachments list watch delete" }}
{{- else if .Values.autoscaler.enabled }}
{{- $rules = append $rules "/nodes patch" }}
{{- end }}
{{ include "rollcall.role" (dict "root" . "purpose" "nodes" "rules" $rules) }}
{{ include "rollcall.role" (dict "root" . "purpose" "leases" "namespace" "kube-node-lease" "rules" (list "coordination.k8s.io/leases get")) }}
{{ include "rollcall.role" (dict "root" . "purpose" "events" "namespace" "default" "rules" (list "/events create")) }}
{{- if .Values.autoscaler.enabled }}
{{ include "rollcall.role" (dict "root" . "purpose" "autoscaler" "namespace" .Values.autoscaler.namespace "rules" (list "/events list watch")) }}
{{- end }}
