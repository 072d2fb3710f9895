{{- if .Values.admissionPolicy.enabled }}
# Refuses a write that would take a Service, budget or policy off a migration's pods. It sees no pods, so
# it goes by the labels in the migration's status.guard, and it needs no running operator.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "reselect.name" . }}.guard
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: reselect.io/v1, kind: SelectorMigration}
  {{- include "reselect.guard.constraints" . }}
  matchConditions:
    - name: guarded
      expression: oldObject.metadata.uid in params.?status.?guard.?dependents.orValue([])
    {{- include "reselect.guard.exemptions" . }}
  variables:
    - name: guard
      expression: params.status.guard
    # The old pods, the new pods, and a mixture. An apply merges selectors, and so can make one that has neither.
    - name: cases
      expression: >-
        [dyn([[variables.guard.oldLabels]]), dyn([variables.guard.newLabels]),
        dyn([dyn([variables.guard.oldLabels]), dyn(variables.guard.newLabels)])]
    {{- include "reselect.guard.variables" . }}
    - name: workload
      expression: params.spec.workloadRef.kind + ' ' + params.spec.workloadRef.name
  validations:
    - expression: >-
        variables.guard.pods == 'Old' || variables.willBePinned || !(
        {{- include "reselect.guard.trades" (list "covers[1]" "covers[2]") | nindent 8 }})
      messageExpression: >-
        'this selector names labels that SelectorMigration ' + params.metadata.name + ' takes off the pods of ' +
        variables.workload + ', so it would lose them. Write it with the new labels. To go back, ' +
        (variables.guard.pods == 'New' ? 'migrate the workload back first' : 'abort the migration first') +
        '. To skip this check, annotate this object with reselect.io/automatic=disabled'
      reason: Forbidden
    - expression: >-
        variables.guard.pods == 'New' || variables.willBePinned || !(
        {{- include "reselect.guard.trades" (list "covers[0]" "covers[2]") | nindent 8 }})
      messageExpression: >-
        'this selector names labels that SelectorMigration ' + params.metadata.name + ' has yet to give all the pods of ' +
        variables.workload + ', so it would lose them. Try again when the migration is complete' +
        '. To skip this check, annotate this object with reselect.io/automatic=disabled'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "reselect.name" . }}.guard
spec:
  policyName: {{ include "reselect.name" . }}.guard
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
{{- end }}
