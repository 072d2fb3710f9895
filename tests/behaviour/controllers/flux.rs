//! What a story asks of Flux.

use serde_json::{Value, json};
use stage::manifests::{With, object};

use super::tool::{Application, Sync, Tool};

pub const SYSTEM: &str = "flux-system";

pub fn kustomization(forces: bool) -> Tool {
    Tool::Kustomization(json!({"spec": {"force": forces}}))
}

/// Packs these files, and reports the archive as source-controller would.
async fn publish(application: &Application, namespace: &str, source: Value, files: &str, revision: &str) {
    let (name, stage) = (application.name(), &application.scene.stage);
    let path = format!("{name}-{}.tgz", application.commits.get());
    let sum = application.shell(&format!("tar czf ../{path} {files}; sha256sum ../{path} | cut -c-64")).await;
    let stored = stage.apply(namespace, "user", &source).await.unwrap();
    let (time, generation) = ("2026-01-01T00:00:00Z", &stored["metadata"]["generation"]);
    let status = json!({"status": {
        "observedGeneration": generation,
        "conditions": [{"type": "Ready", "status": "True", "reason": "Succeeded", "message": "", "lastTransitionTime": time, "observedGeneration": generation}],
        "artifact": {"url": format!("http://{}/{path}", application.controllers.artifacts), "path": path,
            "digest": format!("sha256:{sum}"), "revision": revision, "lastUpdateTime": time},
    }});
    let (kind, status) = (source["kind"].as_str().unwrap(), status.to_string());
    let patch = ["patch", "-n", namespace, kind, name, "--subresource=status", "--type=merge", "-p", &status];
    stage.kubectl(&patch).await.unwrap();
}

fn source(kind: &str, name: &str, spec: Value) -> Value {
    object("source.toolkit.fluxcd.io/v1", kind, name, spec).with_spec(json!({"interval": "10m"}))
}

async fn revision(application: &Application) -> String {
    format!("main@sha1:{}", application.head().await)
}

pub async fn notify_kustomizations(application: &Application, patch: &Value) {
    let repository = source("GitRepository", application.name(), json!({"url": "https://git.example/shop"}));
    publish(application, SYSTEM, repository, "*", &revision(application).await).await;
    let [migrations, own] = application.recipe("kustomizations.yaml").try_into().unwrap();
    for one in [migrations, own.with(patch.clone())] {
        application.scene.stage.apply(SYSTEM, "user", &one).await.unwrap();
    }
}

pub async fn notify_release(application: &Application, patch: &Value) {
    let name = application.name();
    let chart = source(
        "HelmChart",
        name,
        json!({"chart": name, "sourceRef": {"kind": "GitRepository", "name": name}}),
    );
    publish(application, name, chart, name, &format!("{}.0.0", application.commits.get())).await;
    application.scene.apply(&application.recipe("helmrelease.yaml").remove(0).with(patch.clone())).await;
}

fn sync(object: &Value, is_tried: bool, is_applied: bool) -> Sync {
    let conditions = &object["status"]["conditions"];
    let ready = conditions.as_array().into_iter().flatten().find(|condition| condition["type"] == "Ready");
    match ready.and_then(|ready| ready["status"].as_str()) {
        Some("True") if is_applied => Sync::Passed,
        Some("False") if is_tried => Sync::Failed(conditions.to_string()),
        _ => Sync::Running(conditions.to_string()),
    }
}

pub async fn kustomization_sync(application: &Application) -> Sync {
    let object =
        application.scene.stage.get(SYSTEM, "Kustomization", application.name()).await.unwrap().unwrap();
    let (status, revision) = (&object["status"], revision(application).await);
    sync(&object, status["lastAttemptedRevision"] == revision, status["lastAppliedRevision"] == revision)
}

pub async fn release_sync(application: &Application) -> Sync {
    let object = application.scene.get("HelmRelease", application.name()).await;
    let (status, version) = (&object["status"], format!("{}.0.0", application.commits.get()));
    let is_remediated = status["conditions"].to_string().contains(r#""type":"Remediated""#);
    sync(&object, is_remediated, status["history"][0]["chartVersion"] == version)
}
