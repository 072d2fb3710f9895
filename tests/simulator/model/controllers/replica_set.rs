use serde_json::{Value, json};

use super::super::has_all;
use super::{Object, Pass, Read, pod_of};

pub(super) async fn sync(pass: &Pass<'_>, set: &Object) -> Option<()> {
    let (is_satisfied, mut pods) = (pass.is_satisfied(set), pass.cached("pods"));
    pods.retain(|pod| !pod.is_deleting());
    let mut pods = pass.claim(set, pods).await?;
    let (wanted, mut conditions) = (set["spec"]["replicas"].count() as usize, Value::Null);
    if is_satisfied && !set.is_deleting() {
        for _ in pods.len()..wanted {
            if let Err(refusal) = pass.create_pod(set, pod_of(set)).await {
                conditions =
                    json!([{"type": "ReplicaFailure", "status": "True", "message": refusal.message}]);
                break;
            }
        }
        pods.sort_by_key(|pod| (!pod.is_ready(), pod["metadata"]["creationTimestamp"].to_string()));
        for surplus in pods.iter().skip(wanted) {
            pass.delete_pod(set, surplus).await;
        }
    }
    let labelled = pods.iter().filter(|pod| has_all(set["spec"]["template"].labels(), pod.labels())).count();
    let ready = pods.iter().filter(|pod| pod.is_ready()).count();
    let status = json!({"replicas": pods.len(), "fullyLabeledReplicas": labelled, "readyReplicas": ready, "availableReplicas": ready, "conditions": conditions});
    pass.report(set, status).await.map(drop)
}
