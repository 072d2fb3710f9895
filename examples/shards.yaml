# Deals the ten pods of web.yaml out to three Deployments. The Service keeps selecting all of them.
apiVersion: reselect.io/v1
kind: SelectorMigration
metadata:
  name: web-shards
spec:
  workloadRef:
    name: web
  targets:
    - {name: web, matchLabels: {shard: "1"}, weight: 5}
    - {name: web-2, matchLabels: {shard: "2"}, weight: 3}
    - {name: web-3, matchLabels: {shard: "3"}, weight: 2}
  strategy:
    type: InPlace
