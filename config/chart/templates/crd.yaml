{{- if .Values.installShared }}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- /* Deleting the CRD with no operator left would hang on the migrations in flight. */}}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{ toYaml $crd }}
{{- end }}
