# Moves web.yaml from app=web to app.kubernetes.io/name=web by replacing each pod once.
apiVersion: reselect.io/v1
kind: SelectorMigration
metadata:
  name: web
spec:
  workloadRef:
    name: web
  selector:
    matchLabels:
      app.kubernetes.io/name: web
  podLabels:
    remove: [app]
  strategy:
    type: RollingUpdate
