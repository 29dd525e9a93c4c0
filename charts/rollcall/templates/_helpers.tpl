{{- define "rollcall.name" -}}
{{- $default := printf "%s-%s" (.Release.Name | trunc 40 | trimSuffix "-") (.Values.nameOverride | default "agent") -}}
{{- /* Short enough that the longest suffix still fits a label. */ -}}
{{ .Values.fullnameOverride | default $default | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "rollcall.selector" -}}
app.kubernetes.io/name: {{ .Values.nameOverride | default "rollcall-agent" | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The chart's own labels win, so that no value can break a selector. */}}
{{- define "rollcall.labels" -}}
{{- $own := include "rollcall.selector" . | fromYaml }}
{{- $_ := set $own "app.kubernetes.io/version" .Chart.AppVersion }}
{{- $_ = set $own "app.kubernetes.io/managed-by" .Release.Service }}
{{- merge $own (.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{- define "rollcall.podLabels" -}}
{{- merge (include "rollcall.selector" . | fromYaml) (.Values.podLabels | default dict) (include "rollcall.labels" . | fromYaml) | toYaml }}
{{- end }}

{{- define "rollcall.metadata" -}}
name: {{ include "rollcall.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "rollcall.labels" . | nindent 2 }}
{{- end }}

{{/* The flags of the levels that are on and leave an imprint on Nodes, as a list. Without fencing, what needs it is off. */}}
{{- define "rollcall.levels" -}}
{{- $flags := list }}
{{- if .Values.autoscaler.enabled }}{{ $flags = append $flags "--autoscaler" }}{{ end }}
{{- if .Values.fencing.enabled }}
{{- $flags = append $flags "--fence" }}
{{- if .Values.fencing.stopped }}{{ $flags = append $flags "--fence-stopped" }}{{ end }}
{{- if (.Values.repair).enabled }}{{ $flags = append $flags "--repair" }}{{ end }}
{{- end }}
{{- toJson $flags }}
{{- end }}

{{/* What the agent's pods and the clean-up's have in common. */}}
{{- define "rollcall.pod" -}}
priorityClassName: {{ .Values.priorityClassName | quote }}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "rollcall.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [/rollcall-agent]
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A role and its binding, with rules written as "GROUP/RESOURCE VERB...". With no namespace, they are for the whole cluster. */}}
{{- define "rollcall.role" -}}
{{- $kind := .namespace | empty | ternary "ClusterRole" "Role" }}
{{- $name := printf "%s-%s" (include "rollcall.name" .root) .purpose }}
{{- range $object := list $kind (printf "%sBinding" $kind) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $object }}
metadata:
  name: {{ $name | quote }}
  {{- with $.namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "rollcall.labels" $.root | nindent 4 }}
  {{- with $.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- if eq $object $kind }}
rules:
  {{- range $.rules }}
  {{- $words := splitList " " . }}
  {{- $path := first $words | splitn "/" 2 }}
  - {apiGroups: [{{ quote $path._0 }}], resources: [{{ $path._1 }}], verbs: {{ rest $words | toJson }}}
  {{- end }}
{{- else }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name | quote }}}
subjects:
  - kind: ServiceAccount
    name: {{ $.account | default $.root.Values.serviceAccount.name | quote }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* CEL: two maps are the same but for the keys, named `key`, that `except` is true of. */}}
{{- define "rollcall.same" -}}
{{ .old }}.all(key, {{ .except }} || (key in {{ .new }} && {{ .new }}[key] == {{ .old }}[key])) && {{ .new }}.all(key, {{ .except }} || key in {{ .old }})
{{- end }}
