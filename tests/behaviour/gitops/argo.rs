//! A stand-in for Argo CD with automated sync, self-heal and prune, and tracking by label as before 3.0.
//! It follows `pkg/sync` and `pkg/cache` of gitops-engine.

use futures::future::join_all;
use serde_json::{Value, json};
use stage::Scene;
use stage::manifests::With;

use super::{FORCE, identity, text};

pub const TRACKING: &str = "app.kubernetes.io/instance";
pub const APPLICATION: &str = "shop";
pub const WAVE: &str = "argocd.argoproj.io/sync-wave";
/// Custom resources come after these.
const ORDER: [&str; 8] = [
    "NetworkPolicy",
    "PodDisruptionBudget",
    "Service",
    "DaemonSet",
    "Pod",
    "ReplicaSet",
    "Deployment",
    "StatefulSet",
];

fn place(object: &Value) -> (i32, usize) {
    let wave = object["metadata"]["annotations"][WAVE].as_str().map_or(0, |wave| wave.parse().unwrap());
    (wave, ORDER.iter().position(|kind| object["kind"] == *kind).unwrap_or(ORDER.len()))
}

pub fn is_prunable(live: &Value) -> bool {
    let metadata = &live["metadata"];
    metadata["labels"][TRACKING] == APPLICATION && metadata["ownerReferences"].is_null()
}

async fn prune(scene: &Scene, commit: &[Value]) {
    for kind in ORDER.into_iter().chain(["ControllerRevision", "SelectorMigration"]) {
        for live in scene.list(kind).await.iter().filter(|live| is_prunable(live)) {
            let name = text(live, "/metadata/name");
            if commit.iter().all(|wanted| identity(wanted) != (kind, name)) {
                scene
                    .kubectl(&format!(
                        "delete {kind} {name} --cascade=foreground --wait=false --ignore-not-found"
                    ))
                    .await;
            }
        }
    }
}

/// For a migration, what `config/argocd/health.lua` says.
async fn is_healthy(scene: &Scene, wanted: &Value) -> bool {
    let (kind, name) = identity(wanted);
    scene.find(kind, name).await.is_some_and(|live| match kind {
        "SelectorMigration" => live["status"]["phase"] == "Complete",
        "Deployment" | "StatefulSet" | "DaemonSet" => stage::is_settled(&live),
        _ => true,
    })
}

/// One sync. Returns whether the application is synced and healthy.
pub async fn sync(scene: &Scene, commit: &[Value]) -> bool {
    prune(scene, commit).await;
    let mut tasks: Vec<_> = commit
        .iter()
        .map(|object| object.clone().with(json!({"metadata": {"labels": {TRACKING: APPLICATION}}})))
        .collect();
    tasks.sort_by_key(place);
    let apply = format!("{FORCE} --field-manager=argocd-controller");
    for wave in tasks.chunk_by(|one, next| place(one).0 == place(next).0) {
        // A failure stops later waves, but not later kinds.
        let mut passed = true;
        for kind in wave.chunk_by(|one, next| one["kind"] == next["kind"]) {
            passed &=
                join_all(kind.iter().map(|object| scene.kubectl_with(&apply, std::slice::from_ref(object))))
                    .await
                    .iter()
                    .all(Result::is_ok);
        }
        if !passed || join_all(wave.iter().map(|object| is_healthy(scene, object))).await.contains(&false) {
            return false;
        }
    }
    true
}
