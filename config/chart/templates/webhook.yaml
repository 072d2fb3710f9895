{{- define "reselect.webhook" -}}
admissionReviewVersions: [v1]
clientConfig:
  service: {name: reselect, namespace: {{ .Release.Namespace | quote }}, port: 443}
# With the operator down, Kubernetes behaves as it does without it. Only an entry that a pin adds refuses anything then.
failurePolicy: Ignore
sideEffects: NoneOnDryRun
namespaceSelector:
  matchLabels:
    reselect.io/automatic: enabled
    {{- with .Values.watchNamespace }}
    kubernetes.io/metadata.name: {{ . | quote }}
    {{- end }}
matchConditions:
  - name: not-from-reselect
    expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'reselect'"
  - name: not-opted-out
    expression: object.metadata.?annotations[?'reselect.io/automatic'].orValue('') != 'disabled'
{{- end }}
{{- if .Values.webhook.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "reselect.name" . }}
  annotations:
    # AKS would otherwise take over each namespaceSelector, and Helm 4 could not upgrade this chart.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: selector.reselect.io
    timeoutSeconds: 30
    rules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments, statefulsets, daemonsets]}
    {{- include "reselect.webhook" . | nindent 4 }}
      - name: selector-changes-or-helm-replaces-or-hand-over-or-shard
        expression: >-
          object.spec.?selector.orValue({}) != oldObject.spec.selector ||
          !has(object.metadata.uid) && object.metadata.?resourceVersion.orValue('') != oldObject.metadata.resourceVersion &&
          has(request.options.fieldManager) && request.options.fieldManager.startsWith('helm') ||
          request.kind.kind == 'StatefulSet' && (object.spec.?serviceName.orValue('') != oldObject.spec.?serviceName.orValue('') ||
          object.spec.?podManagementPolicy.orValue('') != oldObject.spec.?podManagementPolicy.orValue('') ||
          object.spec.?volumeClaimTemplates.orValue([]) != oldObject.spec.?volumeClaimTemplates.orValue([])) ||
          'reselect.io/hold' in oldObject.metadata.?finalizers.orValue([]) && (object.spec.template != oldObject.spec.template ||
          object.metadata.?finalizers.orValue([]) == oldObject.metadata.finalizers) ||
          request.kind.kind == 'Deployment' && object.spec.template != oldObject.spec.template && has(oldObject.metadata.managedFields) &&
          oldObject.spec.selector.?matchLabels.orValue({}).exists(key, !oldObject.metadata.managedFields.exists(entry,
          entry.?fieldsV1[?'f:spec'][?'f:template'][?'f:metadata'][?'f:labels'][?('f:' + key)].hasValue()))
  - name: service.reselect.io
    timeoutSeconds: 30
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [services]}
    {{- include "reselect.webhook" . | nindent 4 }}
      - name: selector-changes-or-is-pinned
        expression: >-
          object.spec.?selector.orValue({}) != oldObject.spec.?selector.orValue({}) ||
          'reselect.io/pin' in oldObject.metadata.?annotations.orValue({}) ||
          oldObject.spec.?selector.orValue({}).exists(key, key.startsWith('reselect.io/hold-'))
  - name: policy.reselect.io
    timeoutSeconds: 30
    rules:
      - {apiGroups: [policy], apiVersions: [v1], operations: [UPDATE], resources: [poddisruptionbudgets]}
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [networkpolicies]}
    {{- include "reselect.webhook" . | nindent 4 }}
      - name: a-selector-may-change-or-is-pinned
        expression: >-
          'reselect.io/pin' in oldObject.metadata.?annotations.orValue({}) ||
          (request.kind.kind == 'NetworkPolicy' ? object.?spec.orValue({}) != oldObject.?spec.orValue({}) :
          object.?spec.?selector.orValue({}) != oldObject.?spec.?selector.orValue({}))
  # The operator adds a copy of this entry for the kinds of DependentRules.
  - name: catalogue.reselect.io
    timeoutSeconds: 30
    rules:
      - {apiGroups: [monitoring.coreos.com], apiVersions: [v1], operations: [UPDATE], resources: [podmonitors]}
      {{- range include "reselect.catalogue" . | fromJsonArray }}
      {{- if and (eq .handling "Follow") .selectors }}
      - {apiGroups: [{{ .group }}], apiVersions: ["*"], operations: [UPDATE], resources: [{{ .resource }}], scope: Namespaced}
      {{- end }}
      {{- end }}
    {{- include "reselect.webhook" . | nindent 4 }}
  # For a copy that was saved while its object was pinned.
  - name: copy.reselect.io
    timeoutSeconds: 5
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [services]}
      - {apiGroups: [policy], apiVersions: [v1], operations: [CREATE], resources: [poddisruptionbudgets]}
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [networkpolicies]}
    {{- include "reselect.webhook" . | nindent 4 }}
      - name: says-it-is-pinned
        expression: "'reselect.io/pin' in object.metadata.?annotations.orValue({})"
  # Lets someone who may not edit a custom kind, such as KEDA's, write a migration that leaves it alone.
  - name: migration.reselect.io
    timeoutSeconds: 2
    rules:
      - {apiGroups: [reselect.io], apiVersions: [v1], operations: [CREATE], resources: [selectormigrations]}
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: reselect, namespace: {{ .Release.Namespace | quote }}, port: 443}
    failurePolicy: Ignore
    sideEffects: None
    {{- with .Values.watchNamespace }}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ . | quote }}}
    {{- end }}
    matchConditions:
      - name: not-from-reselect
        expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'reselect'"
      - name: may-not-edit-everything
        expression: "!authorizer.group('*').resource('*').namespace(request.namespace).check('patch').allowed()"
  # Keeps a workload's name free between the old object and the new.
  - name: name.reselect.io
    timeoutSeconds: 2
    rules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments, statefulsets, daemonsets]}
    {{- include "reselect.webhook" . | nindent 4 }}
{{- end }}
