# The kinds that reselect knows, as DependentRules. Each is named after its resource. `make generate` copies
# this file into the chart, which derives the operator's rights, the webhook and an admission policy from it.
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: services}
spec:
  group: ""
  kind: Service
  policy: services
  selectors:
    - {path: spec.selector, format: Map}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: poddisruptionbudgets.policy}
spec:
  group: policy
  kind: PodDisruptionBudget
  policy: podDisruptionBudgets
  selectors:
    - {path: spec.selector, format: LabelSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: networkpolicies.networking.k8s.io}
spec:
  group: networking.k8s.io
  kind: NetworkPolicy
  policy: networkPolicies
  selectors:
    - {path: spec.podSelector, format: LabelSelector}
    - path: spec.ingress[].from[].podSelector
      format: LabelSelector
      namespaceSelector: spec.ingress[].from[].namespaceSelector
      alternatives: true
      grants: spec.ingress[].ports
    - path: spec.egress[].to[].podSelector
      format: LabelSelector
      namespaceSelector: spec.egress[].to[].namespaceSelector
      alternatives: true
      grants: spec.egress[].ports
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: podmonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  kind: PodMonitor
  policy: monitors
  selectors:
    - {path: spec.selector, format: LabelSelector, namespaceNames: spec.namespaceSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: podmonitors.azmonitoring.coreos.com}
spec:
  group: azmonitoring.coreos.com
  kind: PodMonitor
  policy: monitors
  selectors:
    - {path: spec.selector, format: LabelSelector, namespaceNames: spec.namespaceSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: vmpodscrapes.operator.victoriametrics.com}
spec:
  group: operator.victoriametrics.com
  kind: VMPodScrape
  policy: monitors
  selectors:
    - {path: spec.selector, format: LabelSelector, namespaceNames: spec.namespaceSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: podmonitorings.monitoring.googleapis.com}
spec:
  group: monitoring.googleapis.com
  kind: PodMonitoring
  policy: monitors
  selectors:
    - {path: spec.selector, format: LabelSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: clusterpodmonitorings.monitoring.googleapis.com}
spec:
  group: monitoring.googleapis.com
  kind: ClusterPodMonitoring
  policy: monitors
  handling: Block
  selectors:
    - {path: spec.selector, format: LabelSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: authorizationpolicies.security.istio.io}
spec:
  group: security.istio.io
  kind: AuthorizationPolicy
  selectors:
    - {path: spec.selector.matchLabels, format: Map, rootNamespace: istio-system}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: peerauthentications.security.istio.io}
spec:
  group: security.istio.io
  kind: PeerAuthentication
  selectors:
    - {path: spec.selector.matchLabels, format: Map}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: requestauthentications.security.istio.io}
spec:
  group: security.istio.io
  kind: RequestAuthentication
  selectors:
    - {path: spec.selector.matchLabels, format: Map, rootNamespace: istio-system}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: telemetries.telemetry.istio.io}
spec:
  group: telemetry.istio.io
  kind: Telemetry
  selectors:
    - {path: spec.selector.matchLabels, format: Map}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: wasmplugins.extensions.istio.io}
spec:
  group: extensions.istio.io
  kind: WasmPlugin
  selectors:
    - {path: spec.selector.matchLabels, format: Map, rootNamespace: istio-system}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: trafficextensions.extensions.istio.io}
spec:
  group: extensions.istio.io
  kind: TrafficExtension
  selectors:
    - {path: spec.selector.matchLabels, format: Map, rootNamespace: istio-system}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: proxyconfigs.networking.istio.io}
spec:
  group: networking.istio.io
  kind: ProxyConfig
  selectors:
    - {path: spec.selector.matchLabels, format: Map}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: destinationrules.networking.istio.io}
spec:
  group: networking.istio.io
  kind: DestinationRule
  selectors:
    - {path: "spec.subsets[].labels", format: Map, host: spec.host, grants: "spec.subsets[].name"}
    - {path: spec.workloadSelector.matchLabels, format: Map}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: virtualservices.networking.istio.io}
spec:
  group: networking.istio.io
  kind: VirtualService
  selectors:
    - path: spec.http[].match[].sourceLabels
      format: Map
      reach: Callers
      namespaceNames: spec.http[].match[].sourceNamespace
    - path: spec.tcp[].match[].sourceLabels
      format: Map
      reach: Callers
      namespaceNames: spec.tcp[].match[].sourceNamespace
    - path: spec.tls[].match[].sourceLabels
      format: Map
      reach: Callers
      namespaceNames: spec.tls[].match[].sourceNamespace
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: sidecars.networking.istio.io}
spec:
  group: networking.istio.io
  kind: Sidecar
  selectors:
    - {path: spec.workloadSelector.labels, format: Map}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: envoyfilters.networking.istio.io}
spec:
  group: networking.istio.io
  kind: EnvoyFilter
  selectors:
    - {path: spec.workloadSelector.labels, format: Map, rootNamespace: istio-system}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: serviceentries.networking.istio.io}
spec:
  group: networking.istio.io
  kind: ServiceEntry
  selectors:
    - {path: spec.workloadSelector.labels, format: Map}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: gateways.networking.istio.io}
spec:
  group: networking.istio.io
  kind: Gateway
  handling: Block
  selectors:
    - {path: spec.selector, format: Map, reach: Cluster}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: servers.policy.linkerd.io}
spec:
  group: policy.linkerd.io
  kind: Server
  selectors:
    - {path: spec.podSelector, format: LabelSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: virtualservers.k8s.nginx.org}
spec:
  group: k8s.nginx.org
  kind: VirtualServer
  handling: Block
  because: NGINX does not notice when a running pod's labels change
  selectors:
    - path: spec.upstreams[].subselector
      format: Map
      host: spec.upstreams[].service
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: virtualserverroutes.k8s.nginx.org}
spec:
  group: k8s.nginx.org
  kind: VirtualServerRoute
  handling: Block
  because: NGINX does not notice when a running pod's labels change
  selectors:
    - path: spec.upstreams[].subselector
      format: Map
      host: spec.upstreams[].service
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: ciliumnetworkpolicies.cilium.io}
spec:
  group: cilium.io
  kind: CiliumNetworkPolicy
  keys: {prefixes: ["k8s:", "any:"], namespace: io.kubernetes.pod.namespace, namespaceLabels: io.cilium.k8s.namespace.labels., foreign: [io.cilium.]}
  selectors:
    - {path: spec.endpointSelector, format: LabelSelector}
    - path: spec.ingress[].fromEndpoints[]
      format: LabelSelector
      alternatives: true
      grants: spec.ingress[].toPorts
    - path: spec.ingressDeny[].fromEndpoints[]
      format: LabelSelector
      alternatives: true
      grants: spec.ingressDeny[].toPorts
    - {path: "spec.egress[].toEndpoints[]", format: LabelSelector, alternatives: true, grants: "spec.egress[].toPorts"}
    - path: spec.egressDeny[].toEndpoints[]
      format: LabelSelector
      alternatives: true
      grants: spec.egressDeny[].toPorts
    - {path: "specs[].endpointSelector", format: LabelSelector}
    - path: specs[].ingress[].fromEndpoints[]
      format: LabelSelector
      alternatives: true
      grants: specs[].ingress[].toPorts
    - path: specs[].ingressDeny[].fromEndpoints[]
      format: LabelSelector
      alternatives: true
      grants: specs[].ingressDeny[].toPorts
    - path: specs[].egress[].toEndpoints[]
      format: LabelSelector
      alternatives: true
      grants: specs[].egress[].toPorts
    - path: specs[].egressDeny[].toEndpoints[]
      format: LabelSelector
      alternatives: true
      grants: specs[].egressDeny[].toPorts
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: ciliumclusterwidenetworkpolicies.cilium.io}
spec:
  group: cilium.io
  kind: CiliumClusterwideNetworkPolicy
  handling: Block
  keys: {prefixes: ["k8s:", "any:"], namespace: io.kubernetes.pod.namespace, namespaceLabels: io.cilium.k8s.namespace.labels., foreign: [io.cilium.]}
  selectors:
    - {path: spec.endpointSelector, format: LabelSelector}
    - {path: "spec.ingress[].fromEndpoints[]", format: LabelSelector, alternatives: true}
    - {path: "spec.ingressDeny[].fromEndpoints[]", format: LabelSelector, alternatives: true}
    - {path: "spec.egress[].toEndpoints[]", format: LabelSelector, alternatives: true}
    - {path: "spec.egressDeny[].toEndpoints[]", format: LabelSelector, alternatives: true}
    - {path: "specs[].endpointSelector", format: LabelSelector}
    - {path: "specs[].ingress[].fromEndpoints[]", format: LabelSelector, alternatives: true}
    - {path: "specs[].ingressDeny[].fromEndpoints[]", format: LabelSelector, alternatives: true}
    - {path: "specs[].egress[].toEndpoints[]", format: LabelSelector, alternatives: true}
    - {path: "specs[].egressDeny[].toEndpoints[]", format: LabelSelector, alternatives: true}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: ciliumegressgatewaypolicies.cilium.io}
spec:
  group: cilium.io
  kind: CiliumEgressGatewayPolicy
  handling: Block
  keys: {prefixes: ["k8s:", "any:"], namespace: io.kubernetes.pod.namespace, namespaceLabels: io.cilium.k8s.namespace.labels., foreign: [io.cilium.]}
  selectors:
    - path: spec.selectors[].podSelector
      format: LabelSelector
      namespaceSelector: spec.selectors[].namespaceSelector
      alternatives: true
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: ciliumlocalredirectpolicies.cilium.io}
spec:
  group: cilium.io
  kind: CiliumLocalRedirectPolicy
  handling: Block
  keys: {prefixes: ["k8s:", "any:"], namespace: io.kubernetes.pod.namespace, namespaceLabels: io.cilium.k8s.namespace.labels., foreign: [io.cilium.]}
  selectors:
    - {path: spec.redirectBackend.localEndpointSelector, format: LabelSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: tracingpolicies.cilium.io}
spec:
  group: cilium.io
  kind: TracingPolicy
  handling: Block
  keys: {namespace: "k8s:io.kubernetes.pod.namespace"}
  selectors:
    - {path: spec.podSelector, format: LabelSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: tracingpoliciesnamespaced.cilium.io}
spec:
  group: cilium.io
  kind: TracingPolicyNamespaced
  handling: Block
  because: Tetragon unloads a policy for a moment at each edit
  keys: {foreign: ["k8s:io.kubernetes.pod.namespace"]}
  selectors:
    - {path: spec.podSelector, format: LabelSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: networkpolicies.crd.projectcalico.org}
spec:
  group: crd.projectcalico.org
  kind: NetworkPolicy
  handling: Block
  selectors:
    - {path: spec.selector, format: Expression}
    - {path: "spec.ingress[].source.selector", format: Expression, namespaceSelector: "spec.ingress[].source.namespaceSelector"}
    - path: spec.ingress[].source.notSelector
      format: Expression
      namespaceSelector: spec.ingress[].source.namespaceSelector
    - path: spec.ingress[].destination.selector
      format: Expression
      namespaceSelector: spec.ingress[].destination.namespaceSelector
    - path: spec.ingress[].destination.notSelector
      format: Expression
      namespaceSelector: spec.ingress[].destination.namespaceSelector
    - {path: "spec.egress[].source.selector", format: Expression, namespaceSelector: "spec.egress[].source.namespaceSelector"}
    - path: spec.egress[].source.notSelector
      format: Expression
      namespaceSelector: spec.egress[].source.namespaceSelector
    - path: spec.egress[].destination.selector
      format: Expression
      namespaceSelector: spec.egress[].destination.namespaceSelector
    - path: spec.egress[].destination.notSelector
      format: Expression
      namespaceSelector: spec.egress[].destination.namespaceSelector
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: globalnetworkpolicies.crd.projectcalico.org}
spec:
  group: crd.projectcalico.org
  kind: GlobalNetworkPolicy
  handling: Block
  selectors:
    - {path: spec.selector, format: Expression}
    - {path: "spec.ingress[].source.selector", format: Expression}
    - {path: "spec.ingress[].source.notSelector", format: Expression}
    - {path: "spec.ingress[].destination.selector", format: Expression}
    - {path: "spec.ingress[].destination.notSelector", format: Expression}
    - {path: "spec.egress[].source.selector", format: Expression}
    - {path: "spec.egress[].source.notSelector", format: Expression}
    - {path: "spec.egress[].destination.selector", format: Expression}
    - {path: "spec.egress[].destination.notSelector", format: Expression}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: networkpolicies.projectcalico.org}
spec:
  group: projectcalico.org
  kind: NetworkPolicy
  handling: Block
  selectors:
    - {path: spec.selector, format: Expression}
    - {path: "spec.ingress[].source.selector", format: Expression, namespaceSelector: "spec.ingress[].source.namespaceSelector"}
    - path: spec.ingress[].source.notSelector
      format: Expression
      namespaceSelector: spec.ingress[].source.namespaceSelector
    - path: spec.ingress[].destination.selector
      format: Expression
      namespaceSelector: spec.ingress[].destination.namespaceSelector
    - path: spec.ingress[].destination.notSelector
      format: Expression
      namespaceSelector: spec.ingress[].destination.namespaceSelector
    - {path: "spec.egress[].source.selector", format: Expression, namespaceSelector: "spec.egress[].source.namespaceSelector"}
    - path: spec.egress[].source.notSelector
      format: Expression
      namespaceSelector: spec.egress[].source.namespaceSelector
    - path: spec.egress[].destination.selector
      format: Expression
      namespaceSelector: spec.egress[].destination.namespaceSelector
    - path: spec.egress[].destination.notSelector
      format: Expression
      namespaceSelector: spec.egress[].destination.namespaceSelector
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: globalnetworkpolicies.projectcalico.org}
spec:
  group: projectcalico.org
  kind: GlobalNetworkPolicy
  handling: Block
  selectors:
    - {path: spec.selector, format: Expression}
    - {path: "spec.ingress[].source.selector", format: Expression}
    - {path: "spec.ingress[].source.notSelector", format: Expression}
    - {path: "spec.ingress[].destination.selector", format: Expression}
    - {path: "spec.ingress[].destination.notSelector", format: Expression}
    - {path: "spec.egress[].source.selector", format: Expression}
    - {path: "spec.egress[].source.notSelector", format: Expression}
    - {path: "spec.egress[].destination.selector", format: Expression}
    - {path: "spec.egress[].destination.notSelector", format: Expression}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: networkpolicies.crd.antrea.io}
spec:
  group: crd.antrea.io
  kind: NetworkPolicy
  handling: Block
  because: its rules allow or drop in order, which reselect does not read
  selectors:
    - {path: "spec.appliedTo[].podSelector", format: LabelSelector, alternatives: true}
    - {path: "spec.ingress[].appliedTo[].podSelector", format: LabelSelector, alternatives: true}
    - path: spec.ingress[].from[].podSelector
      format: LabelSelector
      namespaceSelector: spec.ingress[].from[].namespaceSelector
      alternatives: true
    - {path: "spec.egress[].appliedTo[].podSelector", format: LabelSelector, alternatives: true}
    - path: spec.egress[].to[].podSelector
      format: LabelSelector
      namespaceSelector: spec.egress[].to[].namespaceSelector
      alternatives: true
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: clusternetworkpolicies.crd.antrea.io}
spec:
  group: crd.antrea.io
  kind: ClusterNetworkPolicy
  handling: Block
  selectors:
    - path: spec.appliedTo[].podSelector
      format: LabelSelector
      namespaceSelector: spec.appliedTo[].namespaceSelector
      alternatives: true
    - path: spec.ingress[].appliedTo[].podSelector
      format: LabelSelector
      namespaceSelector: spec.ingress[].appliedTo[].namespaceSelector
      alternatives: true
    - path: spec.ingress[].from[].podSelector
      format: LabelSelector
      namespaceSelector: spec.ingress[].from[].namespaceSelector
      alternatives: true
    - path: spec.egress[].appliedTo[].podSelector
      format: LabelSelector
      namespaceSelector: spec.egress[].appliedTo[].namespaceSelector
      alternatives: true
    - path: spec.egress[].to[].podSelector
      format: LabelSelector
      namespaceSelector: spec.egress[].to[].namespaceSelector
      alternatives: true
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: groups.crd.antrea.io}
spec:
  group: crd.antrea.io
  kind: Group
  selectors:
    - {path: spec.podSelector, format: LabelSelector, namespaceSelector: spec.namespaceSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: clustergroups.crd.antrea.io}
spec:
  group: crd.antrea.io
  kind: ClusterGroup
  handling: Block
  selectors:
    - {path: spec.podSelector, format: LabelSelector, namespaceSelector: spec.namespaceSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: egresses.crd.antrea.io}
spec:
  group: crd.antrea.io
  kind: Egress
  handling: Block
  selectors:
    - {path: spec.appliedTo.podSelector, format: LabelSelector, namespaceSelector: spec.appliedTo.namespaceSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: egressips.k8s.ovn.org}
spec:
  group: k8s.ovn.org
  kind: EgressIP
  handling: Block
  selectors:
    - {path: spec.podSelector, format: LabelSelector, namespaceSelector: spec.namespaceSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: adminnetworkpolicies.policy.networking.k8s.io}
spec:
  group: policy.networking.k8s.io
  kind: AdminNetworkPolicy
  handling: Block
  selectors:
    - {path: spec.subject.pods.podSelector, format: LabelSelector, namespaceSelector: spec.subject.pods.namespaceSelector}
    - path: spec.ingress[].from[].pods.podSelector
      format: LabelSelector
      namespaceSelector: spec.ingress[].from[].pods.namespaceSelector
      alternatives: true
    - path: spec.egress[].to[].pods.podSelector
      format: LabelSelector
      namespaceSelector: spec.egress[].to[].pods.namespaceSelector
      alternatives: true
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: baselineadminnetworkpolicies.policy.networking.k8s.io}
spec:
  group: policy.networking.k8s.io
  kind: BaselineAdminNetworkPolicy
  handling: Block
  selectors:
    - {path: spec.subject.pods.podSelector, format: LabelSelector, namespaceSelector: spec.subject.pods.namespaceSelector}
    - path: spec.ingress[].from[].pods.podSelector
      format: LabelSelector
      namespaceSelector: spec.ingress[].from[].pods.namespaceSelector
      alternatives: true
    - path: spec.egress[].to[].pods.podSelector
      format: LabelSelector
      namespaceSelector: spec.egress[].to[].pods.namespaceSelector
      alternatives: true
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: clusternetworkpolicies.policy.networking.k8s.io}
spec:
  group: policy.networking.k8s.io
  kind: ClusterNetworkPolicy
  handling: Block
  selectors:
    - {path: spec.subject.pods.podSelector, format: LabelSelector, namespaceSelector: spec.subject.pods.namespaceSelector}
    - path: spec.ingress[].from[].pods.podSelector
      format: LabelSelector
      namespaceSelector: spec.ingress[].from[].pods.namespaceSelector
      alternatives: true
    - path: spec.egress[].to[].pods.podSelector
      format: LabelSelector
      namespaceSelector: spec.egress[].to[].pods.namespaceSelector
      alternatives: true
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: inferencepools.inference.networking.k8s.io}
spec:
  group: inference.networking.k8s.io
  kind: InferencePool
  selectors:
    - {path: spec.selector.matchLabels, format: Map}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: inferencepools.inference.networking.x-k8s.io}
spec:
  group: inference.networking.x-k8s.io
  kind: InferencePool
  selectors:
    - {path: spec.selector, format: Map}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: securitygrouppolicies.vpcresources.k8s.aws}
spec:
  group: vpcresources.k8s.aws
  kind: SecurityGroupPolicy
  selectors:
    - {path: spec.podSelector, format: LabelSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: applicationnetworkpolicies.networking.k8s.aws}
spec:
  group: networking.k8s.aws
  kind: ApplicationNetworkPolicy
  selectors:
    - {path: spec.podSelector, format: LabelSelector}
    - path: spec.ingress[].from[].podSelector
      format: LabelSelector
      namespaceSelector: spec.ingress[].from[].namespaceSelector
      alternatives: true
      grants: spec.ingress[].ports
    - path: spec.egress[].to[].podSelector
      format: LabelSelector
      namespaceSelector: spec.egress[].to[].namespaceSelector
      alternatives: true
      grants: spec.egress[].ports
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: clusternetworkpolicies.networking.k8s.aws}
spec:
  group: networking.k8s.aws
  kind: ClusterNetworkPolicy
  handling: Block
  selectors:
    - {path: spec.subject.pods.podSelector, format: LabelSelector, namespaceSelector: spec.subject.pods.namespaceSelector}
    - path: spec.ingress[].from[].pods.podSelector
      format: LabelSelector
      namespaceSelector: spec.ingress[].from[].pods.namespaceSelector
      alternatives: true
    - path: spec.egress[].to[].pods.podSelector
      format: LabelSelector
      namespaceSelector: spec.egress[].to[].pods.namespaceSelector
      alternatives: true
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: fqdnnetworkpolicies.networking.gke.io}
spec:
  group: networking.gke.io
  kind: FQDNNetworkPolicy
  selectors:
    - {path: spec.podSelector, format: LabelSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: horizontalpodautoscalers.autoscaling}
spec:
  group: autoscaling
  kind: HorizontalPodAutoscaler
  policy: autoscalers
  references:
    - {path: spec.scaleTargetRef, freeze: ByName, least: spec.minReplicas, most: spec.maxReplicas}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: scaledobjects.keda.sh}
spec:
  group: keda.sh
  kind: ScaledObject
  policy: autoscalers
  references:
    - path: spec.scaleTargetRef
      freeze: ByAnnotation
      annotation: autoscaling.keda.sh/paused
      overriddenBy: autoscaling.keda.sh/paused-replicas
      least: spec.minReplicaCount
      most: spec.maxReplicaCount
      unique: spec.advanced.horizontalPodAutoscalerConfig.name
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: verticalpodautoscalers.autoscaling.k8s.io}
spec:
  group: autoscaling.k8s.io
  kind: VerticalPodAutoscaler
  policy: autoscalers
  references:
    - {path: spec.targetRef}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: datadogpodautoscalers.datadoghq.com}
spec:
  group: datadoghq.com
  kind: DatadogPodAutoscaler
  policy: autoscalers
  references:
    - {path: spec.targetRef, freeze: ByName, least: spec.constraints.minReplicas, most: spec.constraints.maxReplicas}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: canaries.flagger.app}
spec:
  group: flagger.app
  kind: Canary
  handling: Block
  because: Flagger keeps a second Deployment whose selector is derived from this one
  references:
    - {path: spec.targetRef}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: rollouts.argoproj.io}
spec:
  group: argoproj.io
  kind: Rollout
  handling: Block
  because: Argo Rollouts takes its template and selector from this workload
  references:
    - {path: spec.workloadRef}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: sidecarsets.apps.kruise.io}
spec:
  group: apps.kruise.io
  kind: SidecarSet
  handling: Block
  selectors:
    - path: spec.selector
      format: LabelSelector
      namespaceSelector: spec.namespaceSelector
      namespaceNames: spec.namespace
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: podprobemarkers.apps.kruise.io}
spec:
  group: apps.kruise.io
  kind: PodProbeMarker
  handling: Block
  because: OpenKruise refuses any change to its selector
  selectors:
    - {path: spec.selector, format: LabelSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: podunavailablebudgets.policy.kruise.io}
spec:
  group: policy.kruise.io
  kind: PodUnavailableBudget
  policy: podDisruptionBudgets
  handling: Block
  because: OpenKruise refuses any change to its selector or its target
  selectors:
    - {path: spec.selector, format: LabelSelector}
  references:
    - {path: spec.targetRef}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: workloadspreads.apps.kruise.io}
spec:
  group: apps.kruise.io
  kind: WorkloadSpread
  handling: Block
  because: OpenKruise refuses any change to its target
  references:
    - {path: spec.targetRef}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: schedules.velero.io}
spec:
  group: velero.io
  kind: Schedule
  handling: Block
  selectors:
    - path: spec.template.labelSelector
      format: LabelSelector
      reach: Cluster
      namespaceNames: spec.template.includedNamespaces
    - path: spec.template.orLabelSelectors[]
      format: LabelSelector
      reach: Cluster
      namespaceNames: spec.template.includedNamespaces
      alternatives: true
    - path: spec.template.hooks.resources[].labelSelector
      format: LabelSelector
      reach: Cluster
      namespaceNames: spec.template.includedNamespaces
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: mutatingwebhookconfigurations.admissionregistration.k8s.io}
spec:
  group: admissionregistration.k8s.io
  kind: MutatingWebhookConfiguration
  handling: Warn
  selectors:
    - {path: "webhooks[].objectSelector", format: LabelSelector, namespaceSelector: "webhooks[].namespaceSelector"}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: validatingwebhookconfigurations.admissionregistration.k8s.io}
spec:
  group: admissionregistration.k8s.io
  kind: ValidatingWebhookConfiguration
  handling: Warn
  selectors:
    - {path: "webhooks[].objectSelector", format: LabelSelector, namespaceSelector: "webhooks[].namespaceSelector"}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: mutatingadmissionpolicybindings.admissionregistration.k8s.io}
spec:
  group: admissionregistration.k8s.io
  kind: MutatingAdmissionPolicyBinding
  handling: Warn
  selectors:
    - path: spec.matchResources.objectSelector
      format: LabelSelector
      namespaceSelector: spec.matchResources.namespaceSelector
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: validatingadmissionpolicybindings.admissionregistration.k8s.io}
spec:
  group: admissionregistration.k8s.io
  kind: ValidatingAdmissionPolicyBinding
  handling: Warn
  selectors:
    - path: spec.matchResources.objectSelector
      format: LabelSelector
      namespaceSelector: spec.matchResources.namespaceSelector
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: clusterpolicies.kyverno.io}
spec:
  group: kyverno.io
  kind: ClusterPolicy
  handling: Warn
  selectors:
    - {path: "spec.rules[].match.resources.selector", format: LabelSelector}
    - {path: "spec.rules[].match.any[].resources.selector", format: LabelSelector}
    - {path: "spec.rules[].match.all[].resources.selector", format: LabelSelector}
    - {path: "spec.rules[].exclude.resources.selector", format: LabelSelector}
    - {path: "spec.rules[].exclude.any[].resources.selector", format: LabelSelector}
    - {path: "spec.rules[].exclude.all[].resources.selector", format: LabelSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: policies.kyverno.io}
spec:
  group: kyverno.io
  kind: Policy
  handling: Warn
  selectors:
    - {path: "spec.rules[].match.resources.selector", format: LabelSelector}
    - {path: "spec.rules[].match.any[].resources.selector", format: LabelSelector}
    - {path: "spec.rules[].match.all[].resources.selector", format: LabelSelector}
    - {path: "spec.rules[].exclude.resources.selector", format: LabelSelector}
    - {path: "spec.rules[].exclude.any[].resources.selector", format: LabelSelector}
    - {path: "spec.rules[].exclude.all[].resources.selector", format: LabelSelector}
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: policyexceptions.kyverno.io}
spec:
  group: kyverno.io
  kind: PolicyException
  handling: Block
  selectors:
    - path: spec.match.any[].resources.selector
      format: LabelSelector
      reach: Cluster
      namespaceSelector: spec.match.any[].resources.namespaceSelector
      namespaceNames: spec.match.any[].resources.namespaces
    - path: spec.match.all[].resources.selector
      format: LabelSelector
      reach: Cluster
      namespaceSelector: spec.match.all[].resources.namespaceSelector
      namespaceNames: spec.match.all[].resources.namespaces
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: validatingpolicies.policies.kyverno.io}
spec:
  group: policies.kyverno.io
  kind: ValidatingPolicy
  handling: Warn
  selectors:
    - path: spec.matchConstraints.objectSelector
      format: LabelSelector
      namespaceSelector: spec.matchConstraints.namespaceSelector
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: mutatingpolicies.policies.kyverno.io}
spec:
  group: policies.kyverno.io
  kind: MutatingPolicy
  handling: Warn
  selectors:
    - path: spec.matchConstraints.objectSelector
      format: LabelSelector
      namespaceSelector: spec.matchConstraints.namespaceSelector
---
apiVersion: reselect.io/v1
kind: DependentRule
metadata: {name: all.constraints.gatekeeper.sh}
spec:
  group: constraints.gatekeeper.sh
  kind: "*"
  handling: Warn
  selectors:
    - {path: spec.match.labelSelector, format: LabelSelector, namespaceSelector: spec.match.namespaceSelector}
