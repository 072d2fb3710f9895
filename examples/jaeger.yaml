# Gives the all-in-one Jaeger "traces", whose resource sets the label team=observability, the
# selector that jaeger-operator 1.19 wants. The operator then rolls the pod, as its template changes too.
apiVersion: reselect.io/v1
kind: SelectorMigration
metadata:
  name: traces
spec:
  workloadRef:
    name: traces
  selector:
    matchLabels:
      app: jaeger
      app.kubernetes.io/name: traces
      app.kubernetes.io/instance: traces
      app.kubernetes.io/component: all-in-one
      app.kubernetes.io/part-of: jaeger
      app.kubernetes.io/managed-by: jaeger-operator
      team: observability
