{{- define "reselect.monitoring" }}
apiVersion: monitoring.coreos.com/v1
kind: {{ .kind }}
metadata:
  name: reselect
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- merge (include "reselect.labels" .root | fromYaml) (.values.labels | default dict) | toYaml | nindent 4 }}
{{- end }}
{{- if (.Values.serviceMonitor).enabled }}
{{- include "reselect.monitoring" (dict "root" . "kind" "ServiceMonitor" "values" .Values.serviceMonitor) }}
spec:
  selector:
    matchLabels:
      {{- include "reselect.labels" . | nindent 6 }}
  endpoints:
    - {port: admin, path: /metrics, interval: {{ .Values.serviceMonitor.interval | default "30s" }}}
{{- end }}
{{- if (.Values.prometheusRule).enabled }}
---
{{- include "reselect.monitoring" (dict "root" . "kind" "PrometheusRule" "values" .Values.prometheusRule) }}
spec:
  {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
