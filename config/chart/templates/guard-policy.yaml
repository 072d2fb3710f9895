{{- /* How many selectors of the old (0) or the new (1) object pass a test on `covers`: [old pods, new pods, a mixture]. */}}
{{- define "reselect.countSelectors" -}}
([0] + variables.coverage[{{ index . 0 }}].map(group, size(group.filter(covers, {{ index . 1 }})))).sum()
{{- end }}
{{- /* Whether the write trades a selector that has these pods for one that names the others' labels. */}}
{{- define "reselect.loses" -}}
{{- $kept := printf "covers[%d]" . }}
{{- $traded := printf "!covers[%d] && covers[2]" . -}}
{{ include "reselect.countSelectors" (list 1 $kept) }} <
{{ include "reselect.countSelectors" (list 0 $kept) }} &&
{{ include "reselect.countSelectors" (list 1 $traded) }} >
{{ include "reselect.countSelectors" (list 0 $traded) }}
{{- end }}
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
  matchConstraints:
    {{- include "reselect.policyScope" . }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [services]}
      - {apiGroups: [policy], apiVersions: [v1], operations: [UPDATE], resources: [poddisruptionbudgets]}
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [networkpolicies]}
  matchConditions:
    - name: guarded
      expression: oldObject.metadata.uid in params.?status.?guard.?dependents.orValue([])
    - name: not-from-reselect
      expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'reselect'"
    - name: not-opted-out
      expression: object.metadata.?annotations[?'reselect.io/automatic'].orValue('') != 'disabled'
  variables:
    - name: guard
      expression: params.status.guard
    - name: labels
      expression: "[dyn([variables.guard.oldLabels]), variables.guard.newLabels]"
    # For the old object and the new: its selectors of this namespace's pods, in groups.
    - name: selectors
      expression: >-
        [dyn(oldObject).spec, dyn(object).spec].map(spec,
        request.kind.kind == 'Service' ? dyn([has(spec.selector) ? [{'matchLabels': spec.selector}] : []]) :
        request.kind.kind == 'PodDisruptionBudget' ? dyn([has(spec.selector) ? [spec.selector] : []]) :
        dyn([dyn([spec.?podSelector.orValue({})])] +
        (spec.?ingress.orValue([]).map(rule, rule.?from.orValue([])) + spec.?egress.orValue([]).map(rule, rule.?to.orValue([])))
        .map(peers, dyn(peers.filter(peer, has(peer.podSelector) && (!has(peer.namespaceSelector) ||
        peer.namespaceSelector.?matchLabels[?'kubernetes.io/metadata.name'].orValue('') == request.namespace))
        .map(peer, peer.podSelector)))))
    # In place of each selector: whether it has the old pods, whether it has the new, and whether each of its
    # terms holds for one of the two. An apply merges selectors, and so can make one that has neither.
    - name: coverage
      expression: >-
        variables.selectors.map(groups, groups.map(group, group.map(selector,
        [[0], [1], [0, 1]].map(sides,
        selector.?matchLabels.orValue({}).all(key,
        key.startsWith('reselect.io/') || key in variables.guard.otherKeys ||
        sides.exists(side, variables.labels[side].all(labels, key in labels && labels[key] == selector.matchLabels[key]))) &&
        selector.?matchExpressions.orValue([]).all(term,
        term.key.startsWith('reselect.io/') || term.key in variables.guard.otherKeys ||
        sides.exists(side, variables.labels[side].all(labels, (term.operator in ['In', 'Exists']) ==
        (term.key in labels && (!has(term.values) || labels[term.key] in term.values)))))))))
    # The webhook shows a dry run as it was sent, and pins the real write.
    - name: willBePinned
      expression: >-
        {{ .Values.webhook.enabled }} && request.dryRun == true &&
        has(namespaceObject.metadata.labels) && 'reselect.io/automatic' in namespaceObject.metadata.labels &&
        namespaceObject.metadata.labels['reselect.io/automatic'] == 'enabled'
    - name: workload
      expression: params.spec.workloadRef.kind + ' ' + params.spec.workloadRef.name
  validations:
    - expression: >-
        variables.guard.pods == 'Old' || variables.willBePinned || !(
        {{- include "reselect.loses" 1 | nindent 8 }})
      messageExpression: >-
        'this selector names labels that SelectorMigration ' + params.metadata.name + ' takes off the pods of ' +
        variables.workload + ', so it would lose them. Write it with the new labels. To go back, ' +
        (variables.guard.pods == 'New' ? 'migrate the workload back first' : 'abort the migration first') +
        '. To skip this check, annotate this object with reselect.io/automatic=disabled'
      reason: Forbidden
    - expression: >-
        variables.guard.pods == 'New' || variables.willBePinned || !(
        {{- include "reselect.loses" 0 | nindent 8 }})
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
