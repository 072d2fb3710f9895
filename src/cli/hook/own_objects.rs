//! The hook's own objects: its rights, its second Job, and the Event of a failure.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::Patch;
use kube::{Api, Resource};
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
    give_the_rights(cluster, release, Some(pod.as_owner())).await
}

/// Starts a copy of the hook's Job that Helm knows nothing of, for [`super::tidy`].
pub async fn start_to_tidy(cluster: &Cluster, release: &str, revision: u32) -> Result<(), Failure> {
    let jobs = Api::<Job>::namespaced(cluster.client.clone(), &cluster.namespace);
    let mut template = timed(jobs.get(&name(release))).await?.spec.unwrap_or_default().template;
    for labels in template.metadata.iter_mut().flat_map(|metadata| &mut metadata.labels) {
        labels.retain(|key, _| !key.ends_with("controller-uid") && !key.ends_with("job-name"));
    }
    let containers = template.spec.iter_mut().flat_map(|pod| &mut pod.containers);
    for container in containers.filter(|container| container.name == "reselect") {
        container.args.get_or_insert_default().push(format!("--tidy-after={revision}"));
    }
    let job: Job = serde_json::from_value(json!({
        "metadata": {"generateName": format!("{}-", name(release))},
        "spec": {"template": template, "backoffLimit": 6, "activeDeadlineSeconds": 600, "ttlSecondsAfterFinished": 0},
    }))?;
    let job = timed(jobs.create(&Default::default(), &job)).await?;
    give_the_rights(cluster, release, job.owner_ref(&())).await
}

async fn give_the_rights(
    cluster: &Cluster,
    release: &str,
    owner: Option<OwnerReference>,
) -> Result<(), Failure> {
    let owned = Patch::Strategic(json!({"metadata": {"ownerReferences": Vec::from_iter(owner)}}));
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
