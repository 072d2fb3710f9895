use serde_json::json;
use stage::selects;

use super::{Object, Pass, Read, pod_of};

const HASH: &str = "controller-revision-hash";

pub(super) async fn sync(pass: &Pass<'_>, set: &Object) -> Option<()> {
    let mut revisions = pass.cached("controllerrevisions");
    revisions.retain(|revision| selects(&set["spec"]["selector"], revision.labels()));
    // It would have to adopt them, and fails before it reports.
    if set.is_deleting() && revisions.iter().any(|revision| revision.controller().is_none()) {
        return None;
    }
    let revisions = pass.claim(set, revisions).await?;
    let ordinal = |pod: &Object| pod.name().strip_prefix(set.name())?.strip_prefix('-')?.parse::<i64>().ok();
    let pods = pass
        .claim(set, pass.cached("pods").into_iter().filter(|pod| ordinal(pod).is_some()).collect())
        .await?;
    let update = pass.revision(set, &revisions, "controller.kubernetes.io/hash").await?;
    let (wanted, rolls) =
        (set["spec"]["replicas"].count(), set["spec"]["updateStrategy"]["type"] == "RollingUpdate");

    let at = |number| pods.iter().find(|pod| ordinal(pod) == Some(number));
    let condemned = pods.iter().filter(|pod| ordinal(pod) >= Some(wanted)).max_by_key(|pod| ordinal(pod));
    let outdated =
        pods.iter().filter(|pod| rolls && pod.labels()[HASH] != update.name()).max_by_key(|pod| ordinal(pod));
    match (0..wanted).find(|number| at(*number).is_none_or(|pod| !pod.is_ready())) {
        _ if set.is_deleting() => {}
        Some(missing) if at(missing).is_none() => {
            let (mut pod, name) = (pod_of(set), format!("{}-{missing}", set.name()));
            let labels = json!({HASH: update.name(), "statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": missing.to_string()});
            json_patch::merge(&mut pod["metadata"], &json!({"name": name, "labels": labels}));
            pass.create_pod(set, pod).await.ok()?;
        }
        Some(_) => {}
        None => {
            if let Some(pod) = condemned.or(outdated).filter(|pod| !pod.is_deleting()) {
                pass.delete_pod(set, pod).await;
            }
        }
    }

    let count = |revision: &str| {
        pods.iter().filter(|pod| !pod.is_deleting() && pod.labels()[HASH] == revision).count()
    };
    let ready = pods.iter().filter(|pod| pod.is_ready()).count();
    let is_rolled_out = rolls && [count(update.name()), ready, pods.len()] == [wanted as usize; 3];
    let known = revisions.iter().find(|revision| set["status"]["currentRevision"] == revision.name());
    let current = known.filter(|_| !is_rolled_out).unwrap_or(&update).name();
    let status = json!({"replicas": pods.len(), "readyReplicas": ready, "availableReplicas": ready,
        "currentRevision": current, "currentReplicas": count(current),
        "updateRevision": update.name(), "updatedReplicas": count(update.name())});
    pass.report(set, status).await.map(drop)
}
