{{- /* The mistakes that the schema could name only with a regular expression. */}}
{{- if not (regexMatch `^https?://\S+$` .Values.endpoint) }}
{{- fail "endpoint must be the stack's Endpoint output. `rollcall connect` prints it; if that failed, see its error above" }}
{{- end }}
{{- if not .Values.cluster }}
{{- fail "cluster must be the cluster's name" }}
{{- end }}

{{- $wait := `^([1-9][0-9]{0,3}h([0-9]{1,2}m)?([0-9]{1,2}s)?|[1-9][0-9]{0,3}m([0-9]{1,2}s)?|([6-9][0-9]|[1-9][0-9]{2,4})s)$` }}
{{- range $name, $given := pick (.Values.repair | default dict) "after" "afterFailedCheck" }}
{{- if and $given (not (regexMatch $wait $given)) }}
{{- fail (printf "repair.%s is %q, but must be at least 1m, written like 90s, 3m or 1h30m" $name $given) }}
{{- end }}
{{- end }}

{{- $trusted := (.Values.podIdentity).namespace }}
{{- if and (.Values.podIdentity).enabled $trusted (ne $trusted .Release.Namespace) }}
{{- fail (printf "the stack's role trusts only the namespace %s; pass --namespace %s" $trusted $trusted) }}
{{- end }}
