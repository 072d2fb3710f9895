{{- /* `helm upgrade --reuse-values` leaves out every value that the earlier chart lacked, so each has its default here too. */}}
{{- $port := int (.Values.webhook.port | default 9443) }}
{{- $adminPort := int (.Values.adminPort | default 8080) }}
{{- $podSecurity := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- $security := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
{{- if .Values.webhook.enabled }}
{{- if eq $port $adminPort }}{{ fail "webhook.port and adminPort must differ" }}{{ end }}
{{- if and .Values.hostNetwork (or (lt $port 1024) (eq $port 10250)) }}
{{- fail "with hostNetwork, webhook.port must be 1024 or above, and not the kubelet's 10250" }}
{{- end }}
{{- if lt $port 1024 }}
{{- $_ := set $podSecurity "sysctls" (list (dict "name" "net.ipv4.ip_unprivileged_port_start" "value" (toString $port))) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reselect
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "reselect.labels" . | nindent 4 }}
  annotations:
    # The webhook must never stand in the way of its own repair.
    reselect.io/automatic: disabled
spec:
  replicas: {{ .Values.replicas }}
  {{- if .Values.hostNetwork }}
  # The ports of an old pod may be all that there are.
  strategy:
    rollingUpdate: {maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels:
      {{- include "reselect.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "reselect.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "reselect.serviceAccount" . | quote }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- range $field := list "imagePullSecrets" "affinity" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      securityContext:
        {{- mergeOverwrite $podSecurity (.Values.podSecurityContext | default dict) | toYaml | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "reselect.labels" . | nindent 14 }}
      containers:
        - name: reselect
          {{- if .Values.image.digest }}
          image: {{ printf "%s@%s" .Values.image.repository .Values.image.digest | quote }}
          {{- else }}
          {{- $tag := .Values.image.tag | default .Chart.AppVersion }}
          image: {{ printf "%s:%v" .Values.image.repository (kindIs "string" $tag | ternary $tag (int64 $tag)) | quote }}
          {{- end }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --admin-listen={{ .Values.listenAddress }}:{{ $adminPort }}
            - --leader-election-namespace={{ .Release.Namespace }}
            - --log-format={{ .Values.logFormat }}
            {{- with .Values.watchNamespace }}
            - --namespace={{ . }}
            {{- end }}
            {{- if hasKey .Values "networkDelaySeconds" }}
            - --network-delay-seconds={{ .Values.networkDelaySeconds }}
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --webhook-listen={{ .Values.listenAddress }}:{{ $port }}
            - --webhook-configuration={{ include "reselect.name" . }}
            - --service-hold-seconds={{ .Values.webhook.serviceHoldSeconds }}
            {{- with .Values.webhook.temporaryLabels }}
            {{- $pairs := list }}
            {{- range $key, $value := . }}{{ $pairs = append $pairs (printf "%s=%s" $key $value) }}{{ end }}
            - {{ printf "--temporary-labels=%s" (join "," $pairs) | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          env:
            {{- $env := .Values.extraEnv | default list }}
            {{- $names := list }}
            {{- range $env }}{{ $names = append $names .name }}{{ end }}
            {{- if not (has "RUST_LOG" $names) }}
            {{- $level := .Values.logLevel | default "info" }}
            - {name: RUST_LOG, value: "{{ ternary "error" "warn" (eq $level "error") }},reselect={{ $level }},kube_client=off"}
            {{- end }}
            {{- range $env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: admin, containerPort: {{ $adminPort }}}
            - {name: webhook, containerPort: {{ $port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- mergeOverwrite $security (.Values.securityContext | default dict) | toYaml | nindent 12 }}
---
apiVersion: v1
kind: Service
metadata:
  name: reselect
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "reselect.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "reselect.labels" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: admin, port: 8080, targetPort: admin}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reselect
  namespace: {{ .Release.Namespace | quote }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "reselect.labels" . | nindent 6 }}
{{- end }}
