# shellcheck shell=bash
# Changes a label's value in each way while requests flow through a ClusterIP.
start_kubernetes
trap 'kubectl logs --namespace reselect-system --selector app.kubernetes.io/name --tail=-1 > "$CACHE/logs/reselect.log"' EXIT
kubectl create namespace reselect-system
kubectl label namespace reselect-system pod-security.kubernetes.io/enforce=restricted
helm install reselect config/chart --namespace reselect-system --wait --timeout 60s \
  --set image.repository=localhost/reselect,image.tag=test > /dev/null

# The start-up is longer than the preStop, which would otherwise hide an outage.
values() {
  cat << END
objects:
  - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: $1}, ports: [{port: 80, targetPort: 8080}]}}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      replicas: 4
      strategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 0}}
      selector: {matchLabels: {app: $1}}
      template:
        metadata: {labels: {app: $1}}
        spec:
          containers:
            - name: web
              image: localhost/web:1
              resources: {requests: {cpu: 150m}}
              readinessProbe: {httpGet: {path: /, port: 8080}, initialDelaySeconds: 8, periodSeconds: 1}
              lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
END
}

upgrade() { values "$1" | helm upgrade --install web tests/fixtures/chart --values - --wait; }

migrate() {
  kubectl exec --namespace reselect-system deploy/reselect -- \
    reselect migrate deploy/web --namespace default --selector "app=$1" --strategy "$2"
}

replace_by_force() {
  kubectl set selector service/web "app=$1"
  kubectl get deploy/web -o json | sed "s/\"app\": \"v[0-9]\"/\"app\": \"$1\"/" | kubectl replace --force -f -
}

has_four_pods() { [ "$(kubectl get pods -o name | wc -l)" = 4 ]; }

# measure TITLE none|some VALUE COMMAND...: whether requests are expected to fail, and the label's value afterwards.
measure() {
  local address failed sent
  address=$(kubectl get service web -o 'jsonpath={.spec.clusterIP}')
  # Connections to a dead pod linger in conntrack and would spoil the next count.
  conntrack -D -p tcp --orig-dst "$address" > /dev/null 2>&1 || true
  {
    sleep 1
    "${@:4}"
    kubectl rollout status deploy/web --timeout=120s
    eventually has_four_pods
    sleep 2
  } | target/debug/examples/load "$address:80" > /run/counts
  read -r failed sent < /run/counts
  printf '%-28s %5d of %5d requests failed\n' "$1" "$failed" "$sent"
  [ "$(kubectl get pods --selector "app=$3" -o name | wc -l)" = 4 ]
  if [ "$2" = none ]; then ((failed == 0 && sent > 100)); else ((failed > 0)); fi
}

# The operator is its own example: pods that serve a fail-closed webhook on every write to them.
migrate_behind_own_webhook() {
  local client before
  client=$(kubectl get mutatingwebhookconfiguration reselect -o 'jsonpath={.webhooks[0].clientConfig}')
  kubectl apply -f - << END
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: fail-closed}
webhooks:
  - name: fail-closed.example.com
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: $client
    rules: [{apiGroups: ["", apps], apiVersions: [v1], operations: ["*"], resources: [pods, replicasets, controllerrevisions]}]
END
  kubectl label namespace reselect-system reselect.io/automatic=enabled
  before=$(kubectl get pods --namespace reselect-system -o name)
  kubectl patch deploy/reselect --namespace reselect-system --type merge --patch '{"spec": {
    "selector": {"matchLabels": {"app.kubernetes.io/name": "renamed"}},
    "template": {"metadata": {"labels": {"app.kubernetes.io/name": "renamed"}}}}}'
  [ "$(kubectl get pods --namespace reselect-system --selector app.kubernetes.io/name=renamed -o name)" = "$before" ]
  echo "a workload behind its own fail-closed webhook was migrated"
}

kubectl label namespace default reselect.io/automatic=enabled
upgrade v1 > /dev/null
eventually curl --fail --max-time 1 "$(kubectl get service web -o 'jsonpath={.spec.clusterIP}')"
measure "automatic helm upgrade" none v2 upgrade v2
measure "RollingUpdate" none v3 migrate v3 RollingUpdate
measure "InPlace" none v4 migrate v4 InPlace
kubectl label namespace default reselect.io/automatic-
measure "kubectl replace --force" some v5 replace_by_force v5
migrate_behind_own_webhook
