{{/* What the two guard policies share. Each defines the variables `guard` and `cases` first. */}}

{{- define "reselect.guard.constraints" }}
  matchConstraints:
    {{- include "reselect.policyScope" . }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [services]}
      - {apiGroups: [policy], apiVersions: [v1], operations: [UPDATE], resources: [poddisruptionbudgets]}
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [networkpolicies]}
{{- end }}

{{- define "reselect.guard.exemptions" }}
    - name: not-from-reselect
      expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'reselect'"
    - name: not-opted-out
      expression: object.metadata.?annotations[?'reselect.io/automatic'].orValue('') != 'disabled'
{{- end }}

{{- define "reselect.guard.variables" }}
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
    # In place of each selector, for each case: whether each of its terms holds for one of the case's sides.
    # A side is a list of pods' labels, and a term must hold for them all.
    - name: coverage
      expression: >-
        variables.selectors.map(groups, groups.map(group, group.map(selector,
        variables.cases.map(sides,
        selector.?matchLabels.orValue({}).all(key,
        key.startsWith('reselect.io/') || key in variables.guard.otherKeys ||
        sides.exists(side, side.all(labels, key in labels && labels[key] == selector.matchLabels[key]))) &&
        selector.?matchExpressions.orValue([]).all(term,
        term.key.startsWith('reselect.io/') || term.key in variables.guard.otherKeys ||
        sides.exists(side, side.all(labels, (term.operator in ['In', 'Exists']) ==
        (term.key in labels && (!has(term.values) || labels[term.key] in term.values)))))))))
    # The webhook shows a dry run as it was sent, and pins the real write.
    - name: willBePinned
      expression: >-
        {{ .Values.webhook.enabled }} && request.dryRun == true &&
        has(namespaceObject.metadata.labels) && 'reselect.io/automatic' in namespaceObject.metadata.labels &&
        namespaceObject.metadata.labels['reselect.io/automatic'] == 'enabled'
{{- end }}

{{/* How many selectors of the old (0) or the new (1) object pass a test on `covers`. */}}
{{- define "reselect.guard.count" -}}
([0] + variables.coverage[{{ index . 0 }}].map(group, size(group.filter(covers, {{ index . 1 }})))).sum()
{{- end }}

{{/* Whether the write trades a selector that passes the first test for one that passes the second instead. */}}
{{- define "reselect.guard.trades" -}}
{{- $kept := index . 0 }}
{{- $traded := printf "!%s && %s" $kept (index . 1) -}}
{{ include "reselect.guard.count" (list 1 $kept) }} <
{{ include "reselect.guard.count" (list 0 $kept) }} &&
{{ include "reselect.guard.count" (list 1 $traded) }} >
{{ include "reselect.guard.count" (list 0 $traded) }}
{{- end }}
