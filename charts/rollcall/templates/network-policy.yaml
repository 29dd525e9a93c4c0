{{- define "rollcall.egress" -}}
{{- $default := `
# The API server, Rollcall and STS have no fixed addresses.
- ports: [{port: 443}, {port: 53}, {port: 53, protocol: UDP}]
# The Pod Identity agent, and not the metadata service beside it.
- ports: [{port: 80}]
  to: [{ipBlock: {cidr: 169.254.170.23/32}}, {ipBlock: {cidr: "fd00:ec2::23/128"}}]
` }}
{{- .Values.networkPolicy.egress | default (fromYamlArray $default) | toJson }}
{{- end }}

{{- if (.Values.networkPolicy).enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "rollcall.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "rollcall.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: metrics}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
  egress: {{ include "rollcall.egress" . }}
{{- end }}
