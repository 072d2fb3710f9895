{{- $name := include "reselect.name" . }}
{{- $kind := ternary "ClusterRole" "Role" (empty .Values.watchNamespace) }}
{{- if dig "create" true (.Values.serviceAccount | default dict) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "reselect.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}
---
# docs/reference/security.md gives the reason for each rule.
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with .Values.watchNamespace }}
  namespace: {{ . | quote }}
  {{- end }}
rules:
  - apiGroups: [reselect.io]
    resources: [selectormigrations]
    verbs: [get, list, watch, {{ if .Values.webhook.enabled }}create, {{ end }}patch, delete]
  - apiGroups: [reselect.io]
    resources: [selectormigrations/status]
    verbs: [patch]
  - apiGroups: [reselect.io]
    resources: [selectorguards]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets, controllerrevisions]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments/finalizers, statefulsets/finalizers, daemonsets/finalizers, replicasets/finalizers]
    verbs: [update]
  - apiGroups: [apps]
    resources: [statefulsets/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [monitoring.coreos.com]
    resources: [podmonitors]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  {{- if not .Values.watchNamespace }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  {{- end }}
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
{{ include "reselect.binding" (dict "root" . "kind" $kind "name" $name "namespace" .Values.watchNamespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: reselect-election
  namespace: {{ .Release.Namespace | quote }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [reselect]
    verbs: [get, update]
---
{{ include "reselect.binding" (dict "root" . "kind" "Role" "name" "reselect-election" "namespace" .Release.Namespace) }}
{{- if .Values.webhook.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:webhook
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, patch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
{{ include "reselect.binding" (dict "root" . "kind" "ClusterRole" "name" (print $name ":webhook")) }}
{{- end }}
