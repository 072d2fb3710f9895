# For a namespace in automatic mode, or a chart that has the hook.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: shop, namespace: shop}
spec:
  chartRef: {kind: HelmChart, name: shop}
  interval: 10m
  driftDetection: {mode: enabled}
  upgrade:
    remediation: {retries: 0, remediateLastFailure: true}
