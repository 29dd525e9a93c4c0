{{- /* `helm upgrade --reuse-values` brings no default for a newer value, so each is read as if it may be missing. */}}
{{- $repair := .Values.repair | default dict }}
{{- $identity := .Values.podIdentity | default dict }}
{{- $tokenFolder := "/var/run/secrets/pods.eks.amazonaws.com/serviceaccount" }}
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
      {{- /* A pod gets its pools and its role when it starts, so a change to either must roll the pods. */}}
      {{- $checksums := dict }}
      {{- range $name, $read := dict "pools" $repair.pools "role" .Values.serviceAccount.annotations }}
      {{- if $read }}{{ $_ := set $checksums (printf "rollcall/%s-checksum" $name) (toJson $read | sha256sum) }}{{ end }}
      {{- end }}
      {{- with merge $checksums (.Values.podAnnotations | default dict) }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Values.serviceAccount.name | quote }}
      {{- include "rollcall.pod" . | nindent 6 }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- if or $repair.pools $identity.enabled }}
      volumes:
        {{- if $repair.pools }}
        - {name: pools, configMap: {name: {{ printf "%s-pools" (include "rollcall.name" .) | quote }}}}
        {{- end }}
        {{- if $identity.enabled }}
        {{- /* EKS's webhook leaves alone a volume and variables that have its own names. */}}
        - name: eks-pod-identity-token
          projected:
            sources:
              - serviceAccountToken: {audience: pods.eks.amazonaws.com, expirationSeconds: 86400, path: eks-pod-identity-token}
        {{- end }}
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
          {{- $env := dict }}
          {{- if $identity.enabled }}
          {{- $_ := set $env "AWS_CONTAINER_CREDENTIALS_FULL_URI" (printf "http://%s/v1/credentials" (.Values.ipv6 | default false | ternary "[fd00:ec2::23]" "169.254.170.23")) }}
          {{- $_ = set $env "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE" (print $tokenFolder "/eks-pod-identity-token") }}
          {{- with $identity.region }}{{ $_ = set $env "AWS_REGION" . }}{{ end }}
          {{- end }}
          {{- range .Values.env }}{{ $_ := unset $env .name }}{{ end }}
          {{- $own := list }}
          {{- range $name, $value := $env }}{{ $own = append $own (dict "name" $name "value" $value) }}{{ end }}
          env: {{ concat $own (.Values.env | default list) | default list | toJson }}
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
            {{- if .Values.fencing.unlisted }}
            - --fence-unlisted
            {{- end }}
            {{- end }}
            {{- /* An observer needs these too, to say what repair would do. */}}
            - --repair-after={{ $repair.after | default "3m" }}
            {{- with $repair.afterFailedCheck }}
            - --repair-after-failed-check={{ . }}
            {{- end }}
            {{- if $repair.pools }}
            - --repair-pools=/etc/rollcall/pools.json
            {{- end }}
          {{- if or $repair.pools $identity.enabled }}
          volumeMounts:
            {{- if $repair.pools }}
            - {name: pools, mountPath: /etc/rollcall, readOnly: true}
            {{- end }}
            {{- if $identity.enabled }}
            - {name: eks-pod-identity-token, mountPath: {{ $tokenFolder }}, readOnly: true}
            {{- end }}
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
