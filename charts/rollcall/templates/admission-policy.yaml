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
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes, nodes/status], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: is-the-agent
      expression: {{ printf "request.userInfo.username in %s" (toJson $accounts) | quote }}
  variables:
    # A creation or a deletion changes no field.
    - {name: old, expression: "request.operation == 'CREATE' ? dyn(object) : dyn(oldObject)"}
    - {name: new, expression: "request.operation == 'DELETE' ? dyn(oldObject) : dyn(object)"}
    {{- range $side := list "old" "new" }}
    - {name: {{ $side }}Annotations, expression: "variables.{{ $side }}.metadata.?annotations.orValue({})"}
    - {name: {{ $side }}Allocatable, expression: "variables.{{ $side }}.status.?allocatable.orValue({})"}
    - name: {{ $side }}Cordon
      expression: variables.{{ $side }}.spec.?unschedulable.orValue(false)
    - name: {{ $side }}OwnsCordon
      expression: "'rollcall/cordoned' in variables.{{ $side }}Annotations"
    - name: {{ $side }}Taints
      expression: variables.{{ $side }}.spec.?taints.orValue([]).filter(taint, taint.?value.orValue('') != 'rollcall')
    - name: {{ $side }}Finalizers
      expression: variables.{{ $side }}.metadata.?finalizers.orValue([]).filter(name, name != 'rollcall/fencing')
    {{- end }}
  validations:
    - message: Rollcall's agent may delete only a Node that it has tainted
      expression: request.operation != 'DELETE' || variables.oldAnnotations[?'rollcall/fencing'].orValue('') == 'tainted'
    - message: Rollcall's agent may create only a stand-in, which is cordoned and has no label, address or instance
      expression: >-
        request.operation != 'CREATE' || (variables.newAnnotations == {'rollcall/stand-in': 'true'} && variables.newCordon
        && variables.new.spec.all(key, key in ['unschedulable', 'taints'])
        && variables.new.metadata.?labels.orValue({}).size() == 0 && variables.newFinalizers.size() == 0
        && variables.newAllocatable.size() == 0 && variables.new.status.?addresses.orValue([]).size() == 0)
    - message: Rollcall's agent may change only its own cordon
      expression: (variables.oldCordon && !variables.oldOwnsCordon) == (variables.newCordon && !variables.newOwnsCordon)
    - message: Rollcall's agent may change only its own taints
      expression: variables.oldTaints == variables.newTaints
    - message: Rollcall's agent may change only its own finalizer
      expression: variables.oldFinalizers == variables.newFinalizers
    {{- $own := "(key.startsWith('rollcall/') && key != 'rollcall/skip-fencing') || key == 'k8s.io/cluster-autoscaler-enabled'" }}
    {{- range list
      (list "its own annotations" "Annotations" $own)
      (list "annotations and finalizers in a Node's metadata" ".metadata" "key in ['annotations', 'finalizers', 'managedFields']")
      (list "taints and its cordon in a Node's spec" ".spec" "key in ['taints', 'unschedulable']")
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
