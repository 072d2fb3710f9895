{{- /*
Printed by `reselect hook`. Before an upgrade that changes a workload's selector, this Job relabels the running pods.
All its values are optional:

reselect:
  enabled: true           # false leaves the hook out
  image: IMAGE
  accept: []              # KIND/NAME of each object whose blocker may pass
  kinds: []               # StatefulSet or DaemonSet, to give the Job the rights for those in any case
  rules: []               # more for its Role, such as the right to list and patch a kind that selects the pods
  imagePullSecrets: []
  nodeSelector: {}
  tolerations: []
*/ -}}
{{- $values := .Values.reselect | default dict }}
{{- /* A chart that is only rendered is never an upgrade, and has no stored release for the Job to read. */}}
{{- if and .Release.IsUpgrade (ne (toString (dig "enabled" true $values)) "false") }}
{{- $files := listFILES }}
{{- /* The kinds that are to be migrated. Not every user may create a Role, and few may grant what a StatefulSet needs. */}}
{{- $has := dict }}
{{- range $values.kinds }}{{ $_ := set $has . true }}{{ end }}
{{- range $files }}
{{- range regexSplit "(?m)^---" (include (print $.Template.BasePath "/" .) $) -1 }}
{{- $new := fromYaml . }}
{{- if has $new.kind (list "Deployment" "StatefulSet" "DaemonSet") }}
{{- $live := lookup "apps/v1" $new.kind $.Release.Namespace $new.metadata.name }}
{{- if ne (toJson (dig "spec" "selector" $new.spec.selector $live)) (toJson $new.spec.selector) }}
{{- $_ := set $has $new.kind true }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- /* What an earlier Job has left unfinished. */}}
{{- range (lookup "v1" "ConfigMap" .Release.Namespace "").items }}
{{- if eq (dig "metadata" "annotations" "reselect.io/hook" "" .) $.Release.Name }}
{{- $_ := set $has (fromJson .data.spec).workloadRef.kind true }}
{{- end }}
{{- end }}
{{- if or $has (not $files) }}
{{- $name := printf "%s-reselect" (.Release.Name | replace "." "-") }}
{{- $revisions := list }}
{{- range untilStep (sub .Release.Revision REVISIONS | max 1 | int) (add .Release.Revision REVISIONS | int) 1 }}
{{- $revisions = append $revisions (printf "sh.helm.release.v1.%s.v%d" $.Release.Name .) }}
{{- end }}
{{- /* The Job's pod makes itself the owner of its rights, so that they last until it has stopped at a safe point. */}}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "annotations" (dict
  "reselect.io/hook" .Release.Name
  "helm.sh/hook" "pre-upgrade"
  "helm.sh/hook-weight" "10000"
  "helm.sh/hook-delete-policy" "before-hook-creation") }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $metadata }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson $revisions }}, verbs: [get, patch, create, delete]}
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [{{ quote $name }}], verbs: [patch, delete]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], resourceNames: [{{ quote $name }}], verbs: [patch, delete]}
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
{{- $_ := set $metadata.annotations "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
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
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          args:
            - helm-hook
            - --pod=$(POD)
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
{{- end }}
