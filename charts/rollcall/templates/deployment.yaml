{{- /* `helm upgrade --reuse-values` brings no default for a newer value, so each is read as if it may be missing. */}}
{{- $repair := .Values.repair | default dict }}
{{- range $value, $isOn := dict "fencing.unlisted" .Values.fencing.unlisted "fencing.stopped" .Values.fencing.stopped "repair.enabled" $repair.enabled }}
{{- if and $isOn (not $.Values.fencing.enabled) }}
{{- fail (printf "%s needs fencing.enabled" $value) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "rollcall.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.fencing.enabled }}
    # One replica goes on fencing until a new one is ready.
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: {{ sub .Values.replicas 1 | max 0 }}, maxSurge: 1}
    {{- else }}
    # No new replica is ready while Rollcall is down, which must not keep an old one that fences.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "rollcall.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "rollcall.podLabels" . | nindent 8 }}
      {{- /* The agent reads its pools once, so a new list must roll the pods. */}}
      {{- $checksum := empty $repair.pools | ternary dict (dict "rollcall/pools-checksum" (toJson $repair.pools | sha256sum)) }}
      {{- with merge $checksum (.Values.podAnnotations | default dict) }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Values.serviceAccount.name | quote }}
      {{- include "rollcall.pod" . | nindent 6 }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- if $repair.pools }}
      volumes:
        - {name: pools, configMap: {name: {{ printf "%s-pools" (include "rollcall.name" .) | quote }}}}
      {{- end }}
      topologySpreadConstraints:
        {{- /* By default a replica must still start while a zone is down. */}}
        {{- $zones := dict "topologyKey" "topology.kubernetes.io/zone" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" }}
        {{- $hosts := merge (dict "topologyKey" "kubernetes.io/hostname") $zones }}
        {{- $own := dict "matchLabels" (include "rollcall.selector" . | fromYaml) }}
        {{- range .Values.topologySpreadConstraints | default (list $zones $hosts) }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $own) | toJson }}
        {{- end }}
      containers:
        - name: agent
          {{- include "rollcall.container" . | nindent 10 }}
          args:
            - {{ printf "--endpoint=%s" .Values.endpoint | quote }}
            - {{ printf "--cluster=%s" .Values.cluster | quote }}
            - --listen={{ .Values.ipv6 | ternary "[::]" "0.0.0.0" }}:8080
            {{- range include "rollcall.levels" . | fromJsonArray }}
            - {{ . }}
            {{- end }}
            {{- if .Values.autoscaler.enabled }}
            - {{ printf "--autoscaler-namespace=%s" .Values.autoscaler.namespace | quote }}
            - {{ printf "--autoscaler-config-map=%s" .Values.autoscaler.statusConfigMap | quote }}
            {{- end }}
            {{- if .Values.fencing.enabled }}
            - --max-fencing={{ .Values.fencing.max }}
            {{- end }}
            {{- if .Values.fencing.unlisted }}
            - --fence-unlisted
            {{- end }}
            {{- /* An observer needs these too, to say what repair would do. */}}
            - --repair-after={{ $repair.after | default "3m" }}
            {{- with $repair.afterFailedCheck }}
            - --repair-after-failed-check={{ . }}
            {{- end }}
          {{- if $repair.pools }}
            - --repair-pools=/etc/rollcall/pools.json
          volumeMounts:
            - {name: pools, mountPath: /etc/rollcall, readOnly: true}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "rollcall.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # Otherwise an outage of Rollcall, which makes both replicas unready, would block every drain of their Nodes.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "rollcall.selector" . | nindent 6 }}
