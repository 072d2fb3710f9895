# The application waits until the migrations of the same commit are complete.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: shop-migrations, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: shop}
  path: ./shop-migrations
  targetNamespace: shop
  interval: 10m
  prune: true
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: shop, namespace: flux-system}
spec:
  dependsOn: [{name: shop-migrations}]
  sourceRef: {kind: GitRepository, name: shop}
  path: ./shop
  targetNamespace: shop
  interval: 10m
  prune: true
  wait: true
