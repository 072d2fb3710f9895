{{- if .Values.installShared }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reselect:view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [reselect.io]
    resources: [selectormigrations, selectorguards]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reselect:edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [reselect.io]
    resources: [selectormigrations]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [reselect.io]
    resources: [selectorguards]
    verbs: [delete, deletecollection]
---
# Like discovery, a rule only describes a kind. `reselect plan` and `--local` need them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reselect:read-rules
rules:
  - apiGroups: [reselect.io]
    resources: [dependentrules]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: reselect:read-rules
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "reselect:read-rules"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
