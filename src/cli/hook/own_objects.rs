//! The hook's own objects: its rights, and the Event of a failure.

use k8s_openapi::api::core::v1::{Event, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::Api;
use kube::api::Patch;
use serde_json::json;

use crate::api::stored_time;
use crate::engine::clock;
use crate::engine::cluster::{Cluster, Failure, timed};
use crate::object::Kind;

const LONGEST_EVENT: usize = 1000;

/// Of each of the hook's objects.
fn name(release: &str) -> String {
    format!("{}-reselect", release.replace('.', "-"))
}

/// Helm would delete the rights as soon as its timeout ends, when the pod may be in a hand-over.
pub async fn own_the_rights(cluster: &Cluster, release: &str, pod: &str) -> Result<(), Failure> {
    let Some(pod) = cluster.get(Kind::Pod, pod).await? else { return Ok(()) };
    let owned = Patch::Merge(json!({"metadata": {"ownerReferences": [pod.as_owner()]}}));
    let (client, namespace, name, plain) =
        (&cluster.client, &cluster.namespace, name(release), Default::default());
    timed(Api::<ServiceAccount>::namespaced(client.clone(), namespace).patch(&name, &plain, &owned)).await?;
    timed(Api::<Role>::namespaced(client.clone(), namespace).patch(&name, &plain, &owned)).await?;
    timed(Api::<RoleBinding>::namespaced(client.clone(), namespace).patch(&name, &plain, &owned))
        .await
        .map(drop)
}

/// Before 3.18, Helm shows nothing of a failed hook's log.
pub async fn publish(cluster: &Cluster, release: &str, objection: &str) -> Result<(), Failure> {
    let (name, now) = (name(release), stored_time(clock::now()));
    let event: Event = serde_json::from_value(json!({
        "metadata": {"generateName": format!("{name}.")},
        "involvedObject": {"apiVersion": "batch/v1", "kind": "Job", "namespace": cluster.namespace, "name": name},
        "type": "Warning", "reason": "UpgradeBlocked", "firstTimestamp": now, "lastTimestamp": now,
        "message": objection.get(..objection.floor_char_boundary(LONGEST_EVENT)),
    }))?;
    let events = Api::namespaced(cluster.client.clone(), &cluster.namespace);
    timed(events.create(&Default::default(), &event)).await.map(drop)
}
