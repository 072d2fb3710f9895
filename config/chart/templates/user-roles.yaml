{{- if .Values.installShared }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reselect:view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [reselect.io]
    resources: [selectormigrations]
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
{{- end }}
