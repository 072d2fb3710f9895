{{- if .Values.admissionPolicy.enabled }}
# A held workload is already deleted, so deleting it again would succeed, leave no mark, and be
# undone by the swap. Refusing tells the client to try again.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "reselect.name" . }}.hand-over
spec:
  failurePolicy: Ignore
  matchConstraints:
    {{- include "reselect.policyScope" . }}
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [DELETE], resources: [deployments, statefulsets, daemonsets]}
  matchConditions:
    {{- include "reselect.policyExemptions" . }}
  validations:
    - expression: >-
        !has(oldObject.metadata.deletionTimestamp) || !('reselect.io/hold' in oldObject.metadata.?finalizers.orValue([]))
      message: >-
        a SelectorMigration holds this workload and may create it again; delete it once `kubectl get selmig` shows that the migration has ended
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "reselect.name" . }}.hand-over
spec:
  policyName: {{ include "reselect.name" . }}.hand-over
  validationActions: [Deny]
---
# With its migration gone, nothing would create a held workload again. A stalled one may be finished by hand.
# The step that deletes the workload comes before `handOverTime` is set.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "reselect.name" . }}.finish
spec:
  failurePolicy: Ignore
  matchConstraints:
    {{- include "reselect.policyScope" . }}
    resourceRules:
      - {apiGroups: [reselect.io], apiVersions: [v1], operations: [UPDATE], resources: [selectormigrations]}
  matchConditions:
    - name: takes-the-finalizer-off
      expression: >-
        'reselect.io/finish' in oldObject.metadata.?finalizers.orValue([]) &&
        !('reselect.io/finish' in object.metadata.?finalizers.orValue([]))
    - name: not-from-reselect
      expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'reselect'"
  validations:
    - expression: >-
        !oldObject.?status.?handOverTime.hasValue() && !oldObject.?status.?step.orValue('').startsWith('Hold') ||
        has(oldObject.status.completionTime) ||
        oldObject.status.?conditions.orValue([]).exists(condition, condition.type == 'Stalled' && condition.status == 'True') ||
        has(namespaceObject.metadata.deletionTimestamp)
      messageExpression: >-
        'SelectorMigration ' + request.name + ' is replacing ' + oldObject.spec.workloadRef.kind + ' ' + oldObject.spec.workloadRef.name +
        ', which could be left deleted. Wait for it to end; if the operator is down, run `reselect resume ' + request.name +
        ' -n ' + request.namespace + ' --local`'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "reselect.name" . }}.finish
spec:
  policyName: {{ include "reselect.name" . }}.finish
  validationActions: [Deny]
{{- end }}
