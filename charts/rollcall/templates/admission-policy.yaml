{{- /* RBAC can allow a patch of Nodes, but cannot say of which fields. */}}
{{- if (.Values.admissionPolicy).enabled }}
{{- $metadata := omit (include "rollcall.metadata" . | fromYaml) "namespace" }}
{{- $prefix := printf "system:serviceaccount:%s:" .Release.Namespace }}
{{- $own := print $prefix (include "rollcall.name" .) }}
{{- $accounts := list (print $prefix .Values.serviceAccount.name) (print $own "-clean-up") (print $own "-uninstall") }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes, nodes/status], operations: [UPDATE, DELETE]}
  matchConditions:
    - name: is-the-agent
      expression: {{ printf "request.userInfo.username in %s" (toJson $accounts) | quote }}
  variables:
    - {name: old, expression: "dyn(oldObject)"}
    # A deletion changes no field.
    - {name: new, expression: "request.operation == 'DELETE' ? dyn(oldObject) : dyn(object)"}
    {{- range $side := list "old" "new" }}
    - {name: {{ $side }}Annotations, expression: "variables.{{ $side }}.metadata.?annotations.orValue({})"}
    - {name: {{ $side }}Allocatable, expression: "variables.{{ $side }}.status.?allocatable.orValue({})"}
    - name: {{ $side }}Taints
      expression: variables.{{ $side }}.spec.?taints.orValue([]).filter(taint, taint.?value.orValue('') != 'rollcall')
    - name: {{ $side }}Finalizers
      expression: variables.{{ $side }}.metadata.?finalizers.orValue([]).filter(name, name != 'rollcall/fencing')
    {{- end }}
  validations:
    - message: Rollcall's agent may delete only a Node that it has tainted
      expression: request.operation != 'DELETE' || variables.oldAnnotations[?'rollcall/fencing'].orValue('') == 'tainted'
    - message: Rollcall's agent may change only its own taints
      expression: variables.oldTaints == variables.newTaints
    - message: Rollcall's agent may change only its own finalizer
      expression: variables.oldFinalizers == variables.newFinalizers
    {{- $own := "(key.startsWith('rollcall/') && key != 'rollcall/skip-fencing') || key == 'k8s.io/cluster-autoscaler-enabled'" }}
    {{- range list
      (list "its own annotations" "Annotations" $own)
      (list "annotations and finalizers in a Node's metadata" ".metadata" "key in ['annotations', 'finalizers', 'managedFields']")
      (list "taints in a Node's spec" ".spec" "key == 'taints'")
      (list "the room for pods in a Node's status" ".status" "key == 'allocatable'")
      (list "the room for pods in a Node's status" "Allocatable" "key == 'pods'")
    }}
    - message: Rollcall's agent may change only {{ index . 0 }}
      expression: {{ include "rollcall.same" (dict "old" (print "variables.old" (index . 1)) "new" (print "variables.new" (index . 1)) "except" (index . 2)) | quote }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  policyName: {{ $metadata.name | quote }}
  validationActions: [Deny]
{{- end }}
