{{- $name := include "reselect.name" . }}
{{- $kind := ternary "ClusterRole" "Role" (empty .Values.watchNamespace) }}
# The kinds of the catalogue. docs/reference/dependents.md lists them.
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}:catalogue
  {{- with .Values.watchNamespace }}
  namespace: {{ . | quote }}
  {{- end }}
rules:
  {{- range include "reselect.catalogue" . | fromJsonArray }}
  {{- $follows := eq .handling "Follow" }}
  - apiGroups: [{{ .group }}]
    resources: [{{ .resource }}]
    verbs: [get, list, watch{{ if $follows }}, patch{{ end }}{{ if and $follows .references }}, create{{ end }}]
  {{- end }}
---
{{ include "reselect.binding" (dict "root" . "kind" $kind "name" (print $name ":catalogue") "namespace" .Values.watchNamespace) }}
---
# The kinds of DependentRules.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:rules
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {reselect.io/aggregate-to-operator: "true"}
---
{{ include "reselect.binding" (dict "root" . "kind" $kind "role" "ClusterRole" "name" (print $name ":rules") "namespace" .Values.watchNamespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:discovery
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [reselect.io]
    resources: [dependentrules]
    verbs: [list, watch]
  - apiGroups: [reselect.io]
    resources: [dependentrules/status]
    verbs: [patch]
---
{{ include "reselect.binding" (dict "root" . "kind" "ClusterRole" "name" (print $name ":discovery")) }}
