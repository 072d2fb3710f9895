{{- /* What both policies say, given the variables group, resource, entry and selects. */}}
{{- define "reselect.kindMatching" }}
  matchConstraints:
    {{- include "reselect.policyScope" . }}
    resourceRules:
      - {apiGroups: [reselect.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [selectormigrations]}
  matchConditions:
    {{- include "reselect.policyExemptions" . }}
{{- end }}
{{- define "reselect.kindRights" }}
    - name: name
      expression: variables.resource + '.' + variables.group
    - name: scales
      expression: variables.entry == 'autoscalers'
    - name: edits
      expression: >-
        object.spec.dependentPolicy.?kinds[?variables.name].orValue(object.spec.dependentPolicy[variables.entry]) == 'Update' &&
        (!variables.scales || variables.selects || has(object.spec.targets) || has(object.spec.mergeFrom) ||
        object.spec.workloadRef.kind == 'Deployment' && object.spec.?strategy.?type.orValue('') != 'InPlace')
  validations:
    - expression: >-
        !variables.edits || ['patch', 'update'].exists(verb,
        authorizer.group(variables.group).resource(variables.resource).namespace(request.namespace).check(verb).allowed())
      messageExpression: >-
        'this migration takes the right to patch ' + variables.name + '; or give that name the value Block in dependentPolicy.kinds'
      reason: Forbidden
    - expression: >-
        !variables.edits || !variables.scales || size(object.spec.?targets.orValue([])) < 2 && !has(object.spec.mergeFrom) ||
        authorizer.group(variables.group).resource(variables.resource).namespace(request.namespace).check('create').allowed()
      messageExpression: >-
        'a split or merge takes the right to create ' + variables.name + '; or give that name the value Block in dependentPolicy.kinds'
      reason: Forbidden
{{- end }}
{{- if .Values.admissionPolicy.enabled }}
{{- $name := include "reselect.name" . }}
{{- $entries := dict }}
{{- range include "reselect.catalogue" . | fromJsonArray }}
{{- if eq .handling "Follow" }}{{ $_ := set $entries .name .policy }}{{ end }}
{{- end }}
# Whoever writes a migration must be allowed to edit each custom kind that it may edit. With the kind's CRD as
# the parameter, only installed kinds count, and each has a cost limit of its own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}.catalogue
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition}
  {{- include "reselect.kindMatching" . }}
  variables:
    - {name: group, expression: params.spec.group}
    - {name: resource, expression: params.spec.names.plural}
    - name: entry
      expression: >-
        {{ toJson $entries }}[params.metadata.name]
    # No scaler of the catalogue has a selector.
    - {name: selects, expression: "false"}
    {{- include "reselect.kindRights" . }}
{{- range $crd, $_ := $entries }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}.{{ $crd }}
spec:
  policyName: {{ $name }}.catalogue
  paramRef: {name: {{ $crd }}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
{{- end }}
---
# The same for the kinds of DependentRules. With Fail, it would refuse everyone while their CRD is new or missing.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}.rules
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: reselect.io/v1, kind: DependentRule}
  {{- include "reselect.kindMatching" . }}
    - name: may-follow
      expression: params.spec.handling == 'Follow'
    - name: in-force
      expression: "!params.?status.?conditions.orValue([]).exists(c, c.reason in ['KindNotInstalled', 'Invalid'])"
  variables:
    - {name: group, expression: params.spec.group}
    # Until the operator has said, a wrong guess refuses more people, not fewer.
    - name: resource
      expression: params.?status.?resource.orValue(params.spec.kind.lowerAscii() + 's')
    - {name: entry, expression: params.spec.policy}
    - {name: selects, expression: has(params.spec.selectors)}
    {{- include "reselect.kindRights" . }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}.rules
spec:
  policyName: {{ $name }}.rules
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
{{- end }}
