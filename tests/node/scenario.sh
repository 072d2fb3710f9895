# shellcheck shell=bash
# Changes a label's value in each way while requests flow through a ClusterIP.
start_kubernetes
trap 'kubectl logs --namespace reselect-system --selector app.kubernetes.io/name --tail=-1 > "$CACHE/logs/reselect.log"' EXIT
kubectl create namespace reselect-system
kubectl label namespace reselect-system pod-security.kubernetes.io/enforce=restricted
helm install reselect config/chart --namespace reselect-system --wait --timeout 60s \
  --set image.repository=localhost/reselect,image.tag=test > /dev/null

# deployment NAME PODS LABELS [PROBED_PATH]. The start-up is longer than the preStop, which would otherwise hide an outage.
deployment() {
  cat << END
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: $1}
    spec:
      replicas: $2
      strategy: {rollingUpdate: {maxSurge: 50%, maxUnavailable: 0}}
      selector: {matchLabels: {$3}}
      template:
        metadata: {labels: {$3}}
        spec:
          containers:
            - name: web
              image: localhost/web:1
              resources: {requests: {cpu: 150m}}
              readinessProbe: {httpGet: {path: "${4:-/}", port: 8080}, initialDelaySeconds: 8, periodSeconds: 1}
              lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
END
}

service() {
  echo "  - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: $1}, ports: [{port: 80, targetPort: 8080}]}}"
}

one_workload() {
  echo objects:
  service "$1"
  deployment web 4 "app: $1"
}

# whole_release VALUE [PROBED_PATH]: the policy, the budget and the Service each span both workloads.
whole_release() {
  cat << END
objects:
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {name: web}
    spec: {podSelector: {matchLabels: {app: $1}}, ingress: [{ports: [{port: 8080}]}]}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 3, selector: {matchLabels: {app: $1}}}}
END
  service "$1"
  for track in stable canary; do deployment "$track" 2 "app: $1, track: $track" "${2:-/}"; done
}

# upgrade VALUES...
upgrade() { "$@" | helm upgrade --install web tests/fixtures/chart --values - --wait; }

migrate_and_upgrade() {
  whole_release "$1" | target/debug/reselect helm upgrade web tests/fixtures/chart --values - --wait
}

# Its new pods never get ready, and no webhook helps with the way back.
fail_through_reselect() {
  if whole_release "$1" /missing |
    target/debug/reselect helm upgrade web tests/fixtures/chart --values - --atomic --timeout 30s 2> /run/refusal; then
    return 1
  fi
  grep "has been rolled back" /run/refusal
}

# Its selectors change, and then its new pods never get ready.
fail_and_roll_back() {
  if whole_release "$1" /missing | helm upgrade web tests/fixtures/chart --values - --atomic --timeout 60s 2> /run/refusal; then
    return 1
  fi
  grep "changed the selector of Deployment canary" /run/refusal
  grep "has been rolled back" /run/refusal
}

through_the_hook() { whole_release "$1" | helm upgrade web /run/hooked --values - --wait; }

fail_through_the_hook() {
  if whole_release "$1" /missing | helm upgrade web /run/hooked --values - --atomic --timeout 45s 2> /run/refusal; then
    return 1
  fi
  grep "has been rolled back" /run/refusal
}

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
    kubectl rollout status deployment --timeout=120s
    eventually has_four_pods
    sleep 2
  } | target/debug/examples/load "$address:80" > /run/counts
  read -r failed sent < /run/counts
  printf '%-40s %5d of %5d requests failed\n' "$1" "$failed" "$sent"
  [ "$(kubectl get pods --selector "app=$3" -o name | wc -l)" = 4 ]
  if [ "$2" = none ]; then ((failed == 0 && sent > 100)); else ((failed > 0)); fi
}

# measure_release TITLE VALUE COMMAND...
measure_release() {
  measure "$1" none "${@:2}"
  eventually selects_as_written "$2"
}

selects_as_written() {
  [ "$(kubectl get netpol,pdb,service -l app.kubernetes.io/managed-by=Helm -o 'jsonpath={range .items[*]}{.spec.podSelector}{.spec.selector}{end}')" = \
    "$(printf '{"matchLabels":{"app":"%s"}}' "$1" "$1"){\"app\":\"$1\"}" ]
}

install() {
  upgrade "$1" v1 > /dev/null
  eventually curl --fail --max-time 1 "$(kubectl get service web -o 'jsonpath={.spec.clusterIP}')"
}

# The operator is its own example: pods that serve a fail-closed webhook on every write to them.
migrate_behind_own_webhook() {
  local client before
  client=$(kubectl get mutatingwebhookconfiguration reselect -o 'jsonpath={.webhooks[0].clientConfig}')
  kubectl apply -f - << END
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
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
install one_workload
measure "automatic helm upgrade" none v2 upgrade one_workload v2
measure "RollingUpdate" none v3 migrate v3 RollingUpdate
measure "InPlace" none v4 migrate v4 InPlace
kubectl label namespace default reselect.io/automatic-
measure "kubectl replace --force" some v5 replace_by_force v5

kubectl delete deploy/web
kubectl create namespace shop
kubectl config set-context --current --namespace shop
install whole_release
measure_release "release, reselect helm upgrade" v2 migrate_and_upgrade v2
measure_release "release, failed reselect helm --atomic" v2 fail_through_reselect v3
kubectl label namespace shop reselect.io/automatic=enabled
measure_release "release, automatic helm upgrade" v3 upgrade whole_release v3 "/?new"
measure_release "release, failed helm upgrade --atomic" v3 fail_and_roll_back v4

helm uninstall web --wait > /dev/null
kubectl create namespace tenant
kubectl config set-context --current --namespace tenant
cp -r tests/fixtures/chart /run/hooked
target/debug/reselect hook --image localhost/reselect:test > /run/hooked/templates/reselect.yaml
install whole_release
measure_release "release, helm upgrade with the hook" v2 through_the_hook v2
measure_release "release, the same failing with --atomic" v2 fail_through_the_hook v3
timeout 60 bash -c 'while kubectl get selectormigrations,jobs,roles -o name | grep .; do sleep 1; done'
[ "$(helm get hooks web | grep -c pre-rollback)" = 0 ]

migrate_behind_own_webhook
