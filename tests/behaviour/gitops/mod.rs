//! Migrations among other writers, with no webhook.

mod argo;
mod commits;
mod flux;
mod free_name;
mod guard;
mod owners;
mod stranded;
mod writers;

use serde_json::{Value, json};
use stage::Scene;
use stage::manifests::*;
use tokio::sync::OnceCell;

const FORCE: &str = "apply --server-side --force-conflicts";

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn identity(object: &Value) -> (&str, &str) {
    (text(object, "/kind"), text(object, "/metadata/name"))
}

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
