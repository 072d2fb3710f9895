{{- /*
Printed by `reselect hook`. Before an upgrade that changes a workload's selector, this Job relabels the running pods.
All its values are optional:

reselect:
  enabled: true           # false leaves the hook out
  image: IMAGE
  accept: []              # KIND/NAME of each object whose blocker may pass
  rules: []               # more for its Role, such as the right to list and patch a kind that selects the pods
  imagePullSecrets: []
  nodeSelector: {}
  tolerations: []
*/ -}}
{{- $values := .Values.reselect | default dict }}
{{- /* A chart that is only rendered is never an upgrade, and has no stored release for the Job to read. */}}
{{- if and .Release.IsUpgrade (ne (toString (dig "enabled" true $values)) "false") }}
{{- $name := printf "%s-reselect" (.Release.Name | replace "." "-") }}
{{- $revisions := list }}
{{- range untilStep (int .Release.Revision) (sub .Release.Revision REVISIONS | max 0 | int) -1 }}
{{- $revisions = append $revisions (printf "sh.helm.release.v1.%s.v%d" $.Release.Name .) }}
{{- end }}
{{- /* Only a cluster administrator can grant what these two kinds need, so a release without them doesn't ask. */}}
{{- $has := dict }}
{{- range list "StatefulSet" "DaemonSet" }}
{{- $kind := . }}
{{- range (lookup "apps/v1" $kind $.Release.Namespace "").items }}
{{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" .) $.Release.Name }}
{{- $_ := set $has $kind true }}
{{- end }}
{{- end }}
{{- end }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "annotations" (dict
  "reselect.io/hook" "true"
  "helm.sh/hook" "pre-upgrade"
  "helm.sh/hook-weight" "10000"
  "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed") }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $metadata }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson $revisions }}, verbs: [get, patch]}
RULES
  {{- range $values.rules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
{{- /* The last of the chart's hooks, so that nothing moves unless they have passed. */}}
{{- $_ := set $metadata.annotations "helm.sh/hook-weight" "10001" }}
{{- $_ := set $metadata.annotations "helm.sh/hook-output-log-policy" "hook-failed" }}
metadata: {{ toJson $metadata }}
spec:
  backoffLimit: 3
  podFailurePolicy:
    rules:
      - {action: FailJob, onExitCodes: {operator: In, values: [1]}}
  template:
    metadata:
      labels: {sidecar.istio.io/inject: "false"}
      annotations: {linkerd.io/inject: disabled}
    spec:
      serviceAccountName: {{ quote $name }}
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      {{- range list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- if get $values . }}
      {{ . }}: {{ get $values . | toJson }}
      {{- end }}
      {{- end }}
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: reselect
          image: {{ $values.image | default "IMAGE" | quote }}
          args:
            - helm-hook
            - --namespace={{ .Release.Namespace }}
            - --release={{ .Release.Name }}
            - --revision={{ .Release.Revision }}
            {{- range $values.accept }}
            - {{ printf "--accept=%s" . | toJson }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {cpu: 500m, memory: 256Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}
