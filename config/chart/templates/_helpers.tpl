{{/* The name of cluster-wide objects. Releases for different namespaces don't collide. */}}
{{- define "reselect.name" -}}
reselect{{ with .Values.watchNamespace }}-{{ . }}{{ end }}
{{- end }}

{{- define "reselect.labels" -}}
app.kubernetes.io/name: reselect
{{- end }}

{{/* A binding of the role of the same name to the operator. */}}
{{- define "reselect.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: reselect, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}
