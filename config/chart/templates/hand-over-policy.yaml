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
{{- end }}
