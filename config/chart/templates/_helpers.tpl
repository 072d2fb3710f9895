{{/* The name of cluster-wide objects. Releases for different namespaces don't collide. */}}
{{- define "reselect.name" -}}
reselect{{ with .Values.watchNamespace }}-{{ . }}{{ end }}
{{- end }}

{{- define "reselect.labels" -}}
app.kubernetes.io/name: reselect
{{- end }}

{{- define "reselect.serviceAccount" -}}
{{ (.Values.serviceAccount).name | default "reselect" }}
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
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .role | default .kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "reselect.serviceAccount" .root | quote }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}

{{- define "reselect.policyScope" }}
    {{- with .Values.watchNamespace }}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ . | quote }}}
    {{- end }}
{{- end }}

{{- define "reselect.policyExemptions" }}
    - name: not-the-operator-or-kubernetes-cleaning-up
      expression: >-
        !(request.userInfo.username in [
        'system:serviceaccount:{{ .Release.Namespace }}:{{ include "reselect.serviceAccount" . }}',
        'system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:namespace-controller',
        'system:kube-controller-manager'])
{{- end }}

{{/* The catalogue's custom kinds that the operator reads, each with its name and resource, as JSON. */}}
{{- define "reselect.catalogue" }}
{{- $kinds := list }}
{{- $builtIn := list "" "policy" "networking.k8s.io" "autoscaling" "monitoring.coreos.com" }}
{{- range rest (splitList "\n---\n" (.Files.Get "files/catalogue.yaml")) }}
{{- $rule := fromYaml . }}
{{- $names := dict "name" $rule.metadata.name "resource" (first (splitList "." $rule.metadata.name)) }}
{{- $kind := merge $names $rule.spec (dict "handling" "Follow" "policy" "others") }}
{{- if not (or (has $rule.spec.group $builtIn) (eq $kind.handling "Warn")) }}
{{- $kinds = append $kinds $kind }}
{{- end }}
{{- end }}
{{- toJson $kinds }}
{{- end }}
