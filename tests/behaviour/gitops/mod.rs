//! Migrations among other writers, with no webhook.

mod commits;
mod free_name;
mod guard;
mod owners;
mod stranded;
mod writers;

use serde_json::{Value, json};
use stage::Scene;
use stage::manifests::*;
use tokio::sync::OnceCell;

use crate::BINARY;

/// Argo CD tracked its objects by this label before 3.0.
const TRACKING: &str = "app.kubernetes.io/instance";
const FORCE: &str = "apply --server-side --force-conflicts";

/// A workload with one dependent of each kind.
fn shop(selector: &str, replicas: usize) -> Vec<Value> {
    let peer = json!({"ingress": [{"from": [{"podSelector": {"matchLabels": labels(selector)}}]}]});
    vec![
        network_policy("web", selector).with_spec(peer),
        disruption_budget("web", selector, 1),
        service("web", selector),
        deployment("web", replicas, selector),
    ]
}

/// As charts write it, with the tracking label on the pods.
pub fn release(key: &str) -> Vec<Value> {
    let [web, db] = ["web", "db"].map(|name| format!("{key}={name},{TRACKING}=shop"));
    [shop(&web, 2), vec![service("db", &db), workload("StatefulSet", "db", 2, &db)]].concat()
}

pub fn list(manifests: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string()
}

/// What `check --emit` prints for a [`release`].
pub async fn emitted(scene: &Scene, manifests: &[Value]) -> Vec<Value> {
    let output =
        scene.run(BINARY, &["check", "--emit", "-o", "json", "-f", "-"], &list(manifests)).await.stdout;
    let migrations: Vec<Value> =
        serde_json::Deserializer::from_slice(&output).into_iter().map(Result::unwrap).collect();
    assert_eq!(Vec::from_iter(migrations.iter().map(|m| &m["spec"]["strategy"]["type"])), ["InPlace"; 2]);
    migrations
}

/// Of a kind that no controller acts on. Returns the marks of the objects that it has applied.
async fn kustomization(scene: &Scene, name: &str, spec: Value) -> Value {
    let group = "kustomize.toolkit.fluxcd.io";
    scene.apply(&definition(group, "Kustomization", json!({}))).await;
    scene.kubectl(&format!("wait --for=condition=Established crd/kustomizations.{group}")).await;
    scene.kubectl_with(FORCE, &[object(&format!("{group}/v1"), "Kustomization", name, spec)]).await.unwrap();
    json!({"labels": {format!("{group}/name"): name, format!("{group}/namespace"): scene.namespace}})
}

fn with_policies(migration: Value) -> Value {
    migration.with_spec(json!({"dependentPolicy": {"networkPolicies": "Update"}}))
}

async fn force(scene: &Scene, object: &Value) -> Result<String, String> {
    scene.kubectl_with(FORCE, std::slice::from_ref(object)).await
}

/// Until a dry run of the object passes, or is refused.
pub async fn until_it(scene: &Scene, passes: bool, object: &Value) {
    let tried =
        async || scene.kubectl_with(&format!("{FORCE} --dry-run=server"), std::slice::from_ref(object)).await;
    scene.eventually("the guard to catch up", async || (tried().await.is_ok() == passes).then_some(())).await;
}

pub async fn until_guarded(scene: &Scene) {
    static INSTALLED: OnceCell<()> = OnceCell::const_new();
    INSTALLED.get_or_init(|| scene.until_guard_is_installed()).await;
}
