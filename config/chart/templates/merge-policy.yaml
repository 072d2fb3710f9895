{{- if .Values.admissionPolicy.enabled }}
{{- /* A policy may ask about 28 rights, and one expression about two. */}}
{{- $named := 10 }}
# Whoever writes a merge must hold on every source the rights that it takes on the first.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "reselect.name" . }}.merge
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- include "reselect.policyScope" . }}
    resourceRules:
      - apiGroups: [reselect.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [selectormigrations, selectormigrations/status]
  matchConditions:
    {{- include "reselect.policyExemptions" . }}
    - name: merges
      expression: "(request.operation == 'DELETE' ? oldObject : object).spec.?mergeFrom.hasValue()"
  variables:
    - name: spec
      expression: "request.operation == 'DELETE' ? oldObject.spec : object.spec"
    - name: mayAll
      expression: >-
        ['patch', 'delete'].all(verb, authorizer.group('apps').resource('deployments').namespace(request.namespace).check(verb).allowed())
  validations:
    - expression: size(variables.spec.mergeFrom) <= {{ $named }} || variables.mayAll
      message: with more than {{ $named }} names in mergeFrom, this migration takes the rights to patch and delete any deployment of the namespace
      reason: Forbidden
    {{- range until $named }}
    - expression: >-
        size(variables.spec.mergeFrom) <= {{ . }} || variables.mayAll || ['patch', 'delete'].all(verb,
        authorizer.group('apps').resource('deployments').namespace(request.namespace).name(variables.spec.mergeFrom[{{ . }}]).check(verb).allowed())
      messageExpression: "'this migration takes the rights to patch and delete deployments/' + variables.spec.mergeFrom[{{ . }}]"
      reason: Forbidden
    {{- end }}
    - expression: >-
        variables.spec.dependentPolicy.autoscalers != 'Update' || ['create', 'delete'].all(verb,
        authorizer.group('autoscaling').resource('horizontalpodautoscalers').namespace(request.namespace).check(verb).allowed())
      message: a merge takes the rights to create and delete horizontalpodautoscalers; or set dependentPolicy.autoscalers to Block
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "reselect.name" . }}.merge
spec:
  policyName: {{ include "reselect.name" . }}.merge
  validationActions: [Deny]
{{- end }}
