{{- if .Values.admissionPolicy.enabled }}
# Refuses a write that would take a Service, budget or policy back to labels that a migrated workload no longer
# has. It goes by the workload's SelectorGuard, and needs no running operator.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "reselect.name" . }}.rollback
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: reselect.io/v1, kind: SelectorGuard}
  {{- include "reselect.guard.constraints" . }}
  matchConditions:
    - name: guarded
      expression: oldObject.metadata.uid in params.spec.dependents
    {{- include "reselect.guard.exemptions" . }}
    # Refused here, it would delete the workload all the same, and create nothing until its next try.
    - name: not-from-a-tool-that-takes-the-workload-back
      expression: >-
        !has(request.options.fieldManager) || !(params.spec.?exemptWriter.orValue('') in [string(request.options.fieldManager),
        string(request.options.fieldManager) + ' ' + object.metadata.?labels[?'kustomize.toolkit.fluxcd.io/namespace'].orValue('') +
        '/' + object.metadata.?labels[?'kustomize.toolkit.fluxcd.io/name'].orValue('')])
  variables:
    - name: guard
      expression: params.spec
    - name: retired
      expression: variables.guard.retired.filter(old, !has(old.inUseBy)).map(old, dyn([old.labels]))
    # The old pods, the present ones, a mixture, and what an ordinary rollout can make of the present ones.
    - name: cases
      expression: >-
        [dyn(variables.retired), dyn([variables.guard.labels]), dyn(variables.retired + [dyn(variables.guard.labels)]),
        dyn(variables.guard.reachable.map(labels, dyn([labels])) + [dyn(variables.guard.labels)])]
    {{- include "reselect.guard.variables" . }}
  validations:
    - expression: >-
        variables.willBePinned || !(
        {{- include "reselect.guard.trades" (list "covers[1]" "covers[2] && (covers[0] || !covers[3])") | nindent 8 }})
      messageExpression: >-
        'this selector names labels that the pods of ' + params.spec.kind + ' ' + params.spec.workloads[0] +
        ' had before SelectorMigration ' + params.spec.migration + ', so it would lose them. ' +
        'To go back, migrate the workload back first: ' + params.spec.wayBack +
        '. To skip this check, annotate this object with reselect.io/automatic=disabled'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "reselect.name" . }}.rollback
spec:
  policyName: {{ include "reselect.name" . }}.rollback
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Few users may read policies. This one lets the command line learn from a dry run that the one above is here.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "reselect.name" . }}.probe
spec:
  failurePolicy: Ignore
  matchConstraints:
    {{- include "reselect.policyScope" . }}
    resourceRules:
      - {apiGroups: [reselect.io], apiVersions: [v1], operations: [CREATE], resources: [selectormigrations]}
  validations:
    - expression: "request.dryRun != true || !object.metadata.?annotations[?'reselect.io/guard-probe'].hasValue()"
      message: "reselect.io/guard-probe: the guard is installed"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "reselect.name" . }}.probe
spec:
  policyName: {{ include "reselect.name" . }}.probe
  validationActions: [Deny]
{{- end }}
