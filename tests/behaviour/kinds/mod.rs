//! Meshes, CNIs, scalers and invented kinds. Their CRDs are stand-ins that take any spec.
//!
//! They have a cluster of their own, with the webhook, because a kind changes what every migration reads.

mod releases;
mod rules;
mod scalers;
mod selectors;

use std::sync::Arc;

use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Operator, Scene, Stage};
use tokio::sync::OnceCell;

use crate::{BINARY, run, test_name};

const INSTALLED: [(&str, &str); 7] = [
    ("security.istio.io", "AuthorizationPolicy"),
    ("networking.istio.io", "DestinationRule"),
    ("cilium.io", "CiliumNetworkPolicy"),
    ("policy.linkerd.io", "Server"),
    ("keda.sh", "ScaledObject"),
    ("autoscaling.k8s.io", "VerticalPodAutoscaler"),
    ("example.com", "Probe"),
];

fn custom(group: &str, kind: &str, spec: Value) -> Value {
    object(&format!("{group}/v1"), kind, "web", spec)
}

fn rule(group: &str, kind: &str, path: &str) -> Value {
    let spec = json!({"group": group, "kind": kind, "selectors": [{"path": path, "format": "Map"}]});
    object("reselect.io/v1", "DependentRule", &kind.to_lowercase(), spec)
}

fn role(group: &str, resource: &str) -> Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": resource, "labels": {"reselect.io/aggregate-to-operator": "true"}},
        "rules": [{"apiGroups": [group], "resources": [resource], "verbs": ["get", "list", "watch", "patch"]}],
    })
}

async fn until_rule_says(scene: &Scene, name: &str, reason: &str) -> String {
    let says = |rule: &Value| rule["status"]["conditions"][0]["reason"] == reason;
    scene.until("DependentRule", name, &format!("to say {reason}"), says).await["status"]["conditions"][0]["message"].to_string()
}

/// The kinds come after the operator has started.
async fn stage() -> &'static Arc<Stage> {
    static STAGE: OnceCell<(Arc<Stage>, Operator)> = OnceCell::const_new();
    let start = async || {
        let stage = Stage::start(BINARY).await;
        let operator = stage.webhook_operator("kinds", &[]).await;
        let scene = stage.namespace("kinds").await;
        scene.apply(&role("example.com", "probes")).await;
        scene.given(&INSTALLED.map(|(group, kind)| definition(group, kind, json!({})))).await;
        scene.apply(&rule("example.com", "Probe", "spec.checks[].pods")).await;
        until_rule_says(&scene, "probe", "Ready").await;
        (stage, operator)
    };
    &STAGE.get_or_init(start).await.0
}

fn story(play: impl AsyncFnOnce(Scene)) {
    run(async { play(stage().await.namespace(&test_name()).await).await });
}

fn with_others(migration: Value, action: &str) -> Value {
    migration.with_spec(json!({"dependentPolicy": {"others": action}}))
}
