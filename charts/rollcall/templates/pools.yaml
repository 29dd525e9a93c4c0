{{- with (.Values.repair).pools }}
{{- /* The agent checks the values. These are the mistakes that Helm can name before anything rolls. */}}
{{- $fields := list "name" "selector" "actions" "after" "afterFailedCheck" "escalateAfter" "perHour" "ignore" "conditions" }}
{{- range $index, $pool := . }}
{{- $name := $pool.name | default (printf "number %d" (add1 $index)) }}
{{- range list "name" "selector" }}
{{- if not (get $pool .) }}{{ fail (printf "repair.pools: pool %q: %s: it is required" (toString $name) .) }}{{ end }}
{{- end }}
{{- range keys $pool }}
{{- if not (has . $fields) }}{{ fail (printf "repair.pools: pool %q: %s: it is not one of %s" (toString $name) . (join ", " $fields)) }}{{ end }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (dict "name" (printf "%s-pools" (include "rollcall.name" $))) (include "rollcall.metadata" $ | fromYaml) | toYaml | nindent 2 }}
data:
  pools.json: {{ toJson . | quote }}
{{- end }}
