# Merges the three shards of shards.yaml into one Deployment again. No pod restarts.
apiVersion: reselect.io/v1
kind: SelectorMigration
metadata:
  name: web-merge
spec:
  workloadRef: {name: web}
  mergeFrom: [web-2, web-3]
  selector:
    matchLabels: {app: web}
  podLabels:
    remove: [shard]
  strategy: {type: InPlace}
