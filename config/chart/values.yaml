image:
  # No image is published. Build one with `make image` and push it where the cluster can pull it.
  repository: reselect
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:4f5e…. It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads; all serve the webhook.
replicas: 2

# The one namespace to work in, with rights there only. Empty for the whole cluster.
watchNamespace: ""

# Render the Namespace too. For `helm install`, use --create-namespace instead.
createNamespace: false

# The CRDs and the view, edit and admin roles. Turn off in all but one release of a cluster.
# The CRDs stay when the release is uninstalled.
installShared: true

webhook:
  # Automatic mode. It acts only in namespaces labelled reselect.io/automatic=enabled.
  enabled: true
  # Where the pod listens. The control plane of a private GKE cluster reaches only 443 and 10250.
  port: 9443
  # How long a Service, budget or policy waits for its pods when no workload follows.
  serviceHoldSeconds: 60
  # Labels for its short-lived probe Services, where the cluster demands some.
  temporaryLabels: {}

# How long the network plugin gets to see a pod's label before a NetworkPolicy relies on it.
networkDelaySeconds: 6

admissionPolicy:
  # Refuses a SelectorMigration from anyone who couldn't make its changes themselves, the deletion
  # of a workload or the removal of its migration's finalizer in the middle of the hand-over, the
  # workload's return with the old labels, and a write that would take a dependent off its pods.
  # From Kubernetes 1.36, it also gives a new pod the label that a pinned selector goes by.
  enabled: true

# Where the pod listens. Use "[::]" in an IPv6 cluster.
listenAddress: 0.0.0.0

# For /healthz, /readyz and /metrics.
adminPort: 8080

# For a control plane that can't reach pods, as on EKS with another CNI. Both ports must then be free on the
# nodes, and the namespace must allow it.
hostNetwork: false

# text or json
logFormat: text
# error, warn, info, debug or trace
logLevel: info

# More flags of `reselect run`, and more entries of the container's env.
extraArgs: []
extraEnv: []

serviceAccount:
  create: true
  name: reselect
  annotations: {}

# These two need the Prometheus operator's CRDs. The labels are for your Prometheus to select them by.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}

# Merged over settings that meet the restricted Pod Security level.
podSecurityContext: {}
securityContext: {}

resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 256Mi

podLabels: {}
podAnnotations: {}
affinity: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
