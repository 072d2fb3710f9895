use serde_json::json;

use super::{Object, Pass, Read, pod_of};

const HASH: &str = "controller-revision-hash";
const NODES: [&str; 2] = ["node-0", "node-1"];

pub(super) async fn sync(pass: &Pass<'_>, set: &Object) -> Option<()> {
    if set.is_deleting() {
        return None;
    }
    let revisions = pass.claim(set, pass.cached("controllerrevisions")).await?;
    let hash = pass.revision(set, &revisions, HASH).await?.labels()[HASH].clone();
    let is_satisfied = pass.is_satisfied(set);
    let mut pods = pass.claim(set, pass.cached("pods")).await?;
    pods.sort_by_key(|pod| (pod["metadata"]["creationTimestamp"].to_string(), pod.name().to_string()));
    let on = |node: &'static str| pods.iter().filter(move |pod| pod["spec"]["nodeName"] == node);
    let oldest = Vec::from_iter(NODES.into_iter().filter_map(|node| on(node).next()));
    let ready = oldest.iter().filter(|pod| pod.is_ready()).count();
    for node in NODES.into_iter().filter(|_| is_satisfied) {
        if on(node).next().is_none() {
            let mut pod = pod_of(set);
            (pod["metadata"]["labels"][HASH], pod["spec"]["nodeName"]) = (hash.clone(), node.into());
            pass.create_pod(set, pod).await.ok();
        }
        for surplus in on(node).filter(|pod| !pod.is_deleting()).skip(1) {
            pass.delete_pod(set, surplus).await;
        }
    }
    let may_go = |pod: &&&Object| {
        pod.labels()[HASH] != hash && !pod.is_deleting() && (!pod.is_ready() || ready == NODES.len())
    };
    if let Some(pod) = oldest
        .iter()
        .find(may_go)
        .filter(|_| pass.is_satisfied(set) && set["spec"]["updateStrategy"]["type"] == "RollingUpdate")
    {
        pass.delete_pod(set, pod).await;
    }
    let status = json!({"desiredNumberScheduled": NODES.len(), "currentNumberScheduled": oldest.len(), "numberReady": ready,
        "numberAvailable": ready, "updatedNumberScheduled": oldest.iter().filter(|pod| pod.labels()[HASH] == hash).count()});
    pass.report(set, status).await.map(drop)
}
