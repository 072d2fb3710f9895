//! What an earlier release stored still opens, and nothing else does.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use stage::Scene;
use stage::manifests::*;

use crate::{Seen, assert_mentions, story};

fn sha256(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))
}

async fn uid(scene: &Scene, kind: &str) -> String {
    scene.get(kind, "web").await["metadata"]["uid"].as_str().unwrap().into()
}

async fn token(scene: &Scene) -> String {
    sha256(&uid(scene, "SelectorMigration").await)[..10].into()
}

/// Stores a snapshot, and returns the reference to it that status holds.
async fn store(scene: &Scene, name: &str, token: &str, snapshot: &Value) -> Value {
    let text = BASE64_STANDARD.encode(snapshot.to_string());
    let metadata = json!({"name": name, "labels": {"reselect.io/migration": token}});
    let stored = scene.apply(&json!({"apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": metadata, "revision": 1, "data": {"snapshot": text}})).await;
    json!({"name": name, "uid": stored["metadata"]["uid"], "hash": sha256(&text)})
}

async fn write_status(scene: &Scene, status: Value) {
    let patch = json!({"status": status}).to_string();
    scene
        .attempt(
            "kubectl",
            &["patch", "selmig/web", "--subresource=status", "--type=merge", "-p", &patch],
            "",
        )
        .await
        .unwrap();
}

const FORMAT_1: &str = include_str!("../../fixtures/format-1.json");

#[test]
fn a_migration_resumes_from_format_1() {
    resumes_from(FORMAT_1, 1);
}

#[test]
fn one_that_format_1_left_on_the_bridge_label_stays_on_it() {
    resumes_from(&FORMAT_1.replace("AwaitSourceFrozen", "BridgeReplicaSets"), 3);
}

#[test]
fn a_migration_resumes_from_format_2() {
    resumes_from(include_str!("../../fixtures/format-2.json"), 1);
}

#[test]
fn a_migration_resumes_from_format_3() {
    resumes_from(include_str!("../../fixtures/format-3.json"), 1);
}

#[test]
fn a_migration_resumes_from_format_4() {
    resumes_from(include_str!("../../fixtures/format-4.json"), 1);
}

fn resumes_from(fixture: &str, patches_a_pod: usize) {
    story(async |mut scene| {
        scene.operator().kill().await;
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        scene
            .apply(
                &in_place("web", "app=site")
                    .with(json!({"metadata": {"finalizers": ["reselect.io/finish"]}})),
            )
            .await;
        let (witness, token) = (scene.witness().await, token(&scene).await);
        let hash = scene.pods().await[0]["metadata"]["labels"]["pod-template-hash"].clone();
        let fixture = fixture
            .replace("$HASH", hash.as_str().unwrap())
            .replace("$NAMESPACE", &scene.namespace)
            .replace("$TOKEN", &token)
            .replace("$DEPLOYMENT", &uid(&scene, "Deployment").await)
            .replace("$SERVICE", &uid(&scene, "Service").await);
        let fixture: Value = serde_json::from_str(&fixture).unwrap();

        // The cluster as that release left it: the source is deleted and held.
        scene.kubectl(&format!("label replicasets --all reselect.io/migration={token}")).await;
        scene.patch("Deployment", "web", json!({"metadata": {"finalizers": ["reselect.io/hold"]}})).await;
        scene.kubectl("delete deploy/web --cascade=orphan --wait=false").await;
        scene.until("Deployment", "web", "to let go", |web| web["status"]["replicas"].is_null()).await;
        let snapshot = store(&scene, "stored", &token, &fixture["stored"]).await;
        write_status(&scene, fixture["status"].clone().with(json!({"snapshot": snapshot}))).await;

        scene.operator().restart().await;
        scene.completed("web").await;
        assert_eq!(
            scene.settled("Deployment", "web").await["spec"]["selector"]["matchLabels"],
            labels("app=site")
        );
        let seen = Seen::by(&witness, &scene).await;
        assert_eq!(
            seen.endpoints_at_least("web", 2).replaced(0).report.label_changes_per_pod_max,
            patches_a_pod
        );
        scene.given(&[service("web", "app=site"), deployment("web", 3, "app=site")]).await;
    });
}

#[test]
fn a_look_alike_snapshot_is_not_trusted() {
    story(async |mut scene| {
        scene.given(&[deployment("web", 1, "app=web")]).await;
        scene.migrate_until(&in_place("web", "app=site"), "Swap").await;
        let name = scene.get("SelectorMigration", "web").await["status"]["snapshot"]["name"]
            .as_str()
            .unwrap()
            .to_string();
        let real = BASE64_STANDARD
            .decode(scene.get("ControllerRevision", &name).await["data"]["snapshot"].as_str().unwrap())
            .unwrap();
        let forged =
            serde_json::from_str(&String::from_utf8(real).unwrap().replace("app:1", "forged:1")).unwrap();
        scene.delete("ControllerRevision", &name).await;
        store(&scene, &name, &token(&scene).await, &forged).await;

        scene.operator().restart().await;
        assert_mentions(&scene.stalled("web", "SnapshotUnusable").await, &[&name, "not the snapshot"]);
        assert_eq!(scene.images().await, ["app:1"]);
    });
}

#[test]
fn a_forged_status_can_not_borrow_another_migrations_snapshot() {
    story(async |mut scene| {
        scene.operator().kill().await;
        scene.apply(&in_place("web", "app=site")).await;
        let fixture: Value = serde_json::from_str(FORMAT_1).unwrap();
        let snapshot = store(&scene, "theirs", "0123456789", &fixture["stored"]).await;
        write_status(&scene, json!({"step": "Swap", "snapshot": snapshot})).await;
        scene.operator().restart().await;
        scene.stalled("web", "SnapshotUnusable").await;
        assert!(scene.list("Deployment").await.is_empty());
    });
}

fn pin_ends_from(fixture: &str) {
    story(async |mut scene| {
        scene.operator().kill().await;
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        let fixture: Value =
            serde_json::from_str(&fixture.replace("$SERVICE", &uid(&scene, "Service").await)).unwrap();
        scene.kubectl("label pods --all reselect.io/hold-0123456789=true").await;
        scene.apply(&fixture["record"]).await;
        scene.patch("Service", "web", fixture["service"].clone()).await;
        scene.operator().restart().await;

        // A new pod is one of the pin's too.
        scene.given(&[deployment("web", 3, "app=web")]).await;
        let is_labelled = |pod: &Value| pod["metadata"]["labels"]["reselect.io/hold-0123456789"] == "true";
        scene
            .eventually("the label", async || scene.pods().await.iter().all(is_labelled).then_some(()))
            .await;
        scene.endpoints_settled().await;
        let witness = scene.witness().await;
        scene.apply(&in_place("web", "app=site")).await;
        scene.phase("web", "Complete").await;
        scene.assert_as_written(&[service("web", "app=site")]).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 3).replaced(0);
    });
}

#[test]
fn a_pin_of_format_1_ends_properly() {
    pin_ends_from(include_str!("../../fixtures/pin-format-1.json"));
}

#[test]
fn a_pin_of_format_2_ends_properly() {
    pin_ends_from(include_str!("../../fixtures/pin-format-2.json"));
}

#[test]
fn a_pin_of_format_3_ends_properly() {
    pin_ends_from(include_str!("../../fixtures/pin-format-3.json"));
}
