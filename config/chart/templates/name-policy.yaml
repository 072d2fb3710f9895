{{- if .Values.admissionPolicy.enabled }}
# The swap frees a workload's name before it takes it again. A tool that heals the old manifest just then
# would start pods with the old labels, which their Services, budgets and policies have left.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "reselect.name" . }}.name
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: reselect.io/v1, kind: SelectorMigration}
  matchConstraints:
    {{- include "reselect.policyScope" . }}
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments, statefulsets, daemonsets]}
  matchConditions:
    {{- include "reselect.policyExemptions" . }}
    - name: a-source-past-its-hold
      expression: >-
        params.?status.?handOverTime.hasValue() && !has(params.status.completionTime) &&
        request.kind.kind == params.spec.workloadRef.kind &&
        (object.metadata.name == params.spec.workloadRef.name || object.metadata.name in params.spec.?mergeFrom.orValue([]))
  variables:
    - name: labels
      expression: object.spec.template.?metadata.?labels.orValue({})
  validations:
    - expression: >-
        params.status.plan.targets.exists(target, target.name == object.metadata.name &&
        target.?setLabels.orValue({}).all(key, key in variables.labels && variables.labels[key] == target.setLabels[key]) &&
        target.?removeLabels.orValue([]).all(key, !(key in variables.labels)))
      messageExpression: >-
        'SelectorMigration ' + params.metadata.name + ' is replacing ' + request.kind.kind + ' ' + object.metadata.name +
        '. Use the names and labels in its status.plan, or try again when it has ended'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "reselect.name" . }}.name
spec:
  policyName: {{ include "reselect.name" . }}.name
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
{{- end }}
