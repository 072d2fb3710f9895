//! One commit has the new manifests and the migrations that `check --emit` prints for them.

use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Promise, Scene};

use super::argo::{self, APPLICATION, TRACKING, WAVE};
use super::flux::Kustomization;
use super::{shop, until_guarded};
use crate::{BINARY, Seen, assert_mentions, shared_scene, story};

/// As charts write it, with the tracking label on the pods.
fn release(key: &str) -> Vec<Value> {
    let [web, db] = ["web", "db"].map(|name| format!("{key}={name},{TRACKING}={APPLICATION}"));
    [shop(&web, 2), vec![service("db", &db), workload("StatefulSet", "db", 2, &db)]].concat()
}

async fn emitted(scene: &Scene, manifests: &[Value]) -> Vec<Value> {
    let input = json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string();
    let output = scene.run(BINARY, &["check", "--emit", "-o", "json", "-f", "-"], &input).await.stdout;
    let migrations: Vec<Value> =
        serde_json::Deserializer::from_slice(&output).into_iter().map(Result::unwrap).collect();
    assert_eq!(Vec::from_iter(migrations.iter().map(|m| &m["spec"]["strategy"]["type"])), ["InPlace"; 2]);
    migrations
}

async fn until_synced(scene: &Scene, commit: &[Value]) {
    scene
        .eventually("the application to be healthy", async || argo::sync(scene, commit).await.then_some(()))
        .await;
}

/// Plays the commit from the moment at which the old release is up, and judges it.
async fn with_no_loss(scene: &Scene, commit: impl AsyncFnOnce(&[Value], Vec<Value>)) {
    let [before, after] = ["app", "name"].map(release);
    scene.until_up(&before).await;
    until_guarded(scene).await;
    let (witness, promise) = (scene.witness().await, Promise::watch(scene, &before, &after).await);
    commit(&after, emitted(scene, &after).await).await;
    scene.assert_as_written(&after).await;
    promise.assert_kept(scene).await;
    Seen::by(&witness, scene).await.endpoints_at_least("web", 2).endpoints_at_least("db", 2).replaced(0);
}

#[test]
fn argo_cd_with_the_migrations_in_an_earlier_wave_loses_nothing() {
    story(async |scene| {
        until_synced(&scene, &release("app")).await;
        with_no_loss(&scene, async |after, migrations| {
            let early =
                migrations.into_iter().map(|m| m.with(json!({"metadata": {"annotations": {WAVE: "-1"}}})));
            until_synced(&scene, &[after, &Vec::from_iter(early)].concat()).await;
            // A later commit drops the migrations.
            until_synced(&scene, after).await;
            scene
                .eventually("the prune", async || {
                    scene.list("SelectorMigration").await.is_empty().then_some(())
                })
                .await;
        })
        .await;
    });
}

#[test]
fn migrations_that_stay_in_git_run_only_in_their_turn_on_any_cluster() {
    story(async |scene| {
        let [first, second, third] = ["app", "name", "id"].map(release);
        until_synced(&scene, &first).await;
        let earlier = emitted(&scene, &second).await;
        until_synced(&scene, &[&second[..], &earlier].concat()).await;
        let later = emitted(&scene, &third).await;
        let commit = [&third[..], &later, &earlier].concat();
        until_synced(&scene, &commit).await;

        let healed = async {
            let uid = scene.get("Deployment", "web").await["metadata"]["uid"].clone();
            let name = earlier[0]["metadata"]["name"].as_str().unwrap();
            scene.delete("SelectorMigration", name).await;
            scene.gone("SelectorMigration", name).await;
            until_synced(&scene, &commit).await;
            assert_eq!(
                scene.get("SelectorMigration", name).await["status"]["conditions"][0]["reason"],
                "NotNeeded"
            );
            assert_eq!(scene.get("Deployment", "web").await["metadata"]["uid"], uid);
            scene.assert_as_written(&third).await;
        };
        let elsewhere = async |name, installed: &[Value]| {
            let other = shared_scene(name).await;
            until_synced(&other, installed).await;
            let pods = other.pod_uids().await;
            let commit = commit.iter().map(|one| one.clone().with(json!({"metadata": {"namespace": null}})));
            until_synced(&other, &Vec::from_iter(commit)).await;
            other.assert_as_written(&third).await;
            assert!(pods.is_empty() || other.pod_uids().await == pods);
        };
        tokio::join!(healed, elsewhere("git-empty", &[]), elsewhere("git-behind", &first));
    });
}

#[test]
fn a_member_of_a_release_with_nothing_to_do_waits_for_no_other() {
    story(async |scene| {
        scene.given(&[deployment("web", 1, "app=site")]).await;
        scene
            .apply(&in_place("web", "app=site").with_spec(json!({"release": {"id": "shop", "size": 2}})))
            .await;
        scene.completed("web").await;
    });
}

#[test]
fn a_migration_that_a_person_applies_out_of_turn_stalls() {
    story(async |scene| {
        scene.given(&[deployment("web", 1, "app=web")]).await;
        scene
            .apply(
                &in_place("web", "app=site")
                    .with_spec(json!({"from": {"matchLabels": {"app": "wbe"}}}))
                    .with(json!({"metadata": {"labels": {TRACKING: APPLICATION}}})),
            )
            .await;
        assert_mentions(&scene.stalled("web", "SourceDiffers").await, &["app=web", "app=wbe"]);
        scene
            .patch("SelectorMigration", "web", json!({"spec": {"from": {"matchLabels": {"app": "web"}}}}))
            .await;
        scene.completed("web").await;
    });
}

#[test]
fn argo_cd_with_one_wave_loses_only_what_it_drops_before_the_migrations_exist() {
    story(async |mut scene| {
        let [before, after] = ["app", "name"].map(release);
        until_synced(&scene, &before).await;
        until_guarded(&scene).await;
        let (pods, commit) =
            (scene.pod_uids().await, [after.clone(), emitted(&scene, &after).await].concat());
        // The operator is stopped once every dependent has its pods back, so that the loss can be told apart.
        let holds_a_name =
            |write: &sandbox::Relayed| write.body.contains(r#""finalizers":["reselect.io/hold"]"#);
        scene.relay().inject_each(holds_a_name, sandbox::Fault::Refuse(500));
        assert!(!argo::sync(&scene, &commit).await);
        let witness = scene.witness().await;
        let are_back = async || {
            let guarded =
                scene.list("SelectorMigration").await.iter().all(|m| m["status"]["step"] == "ClaimSource");
            (guarded && ["web", "db"].iter().all(|name| witness.now().endpoints[*name] == 2)).then_some(())
        };
        scene.eventually("the Services to have their pods back", are_back).await;

        let (witness, promise) = (scene.witness().await, Promise::watch(&scene, &before, &after).await);
        assert!(!argo::sync(&scene, &commit).await);
        scene.relay().disarm();
        scene.operator().restart().await;
        until_synced(&scene, &commit).await;
        scene.assert_as_written(&after).await;
        promise.assert_kept(&scene).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).endpoints_at_least("db", 2);
        assert_eq!(scene.pod_uids().await, pods);
    });
}

#[test]
fn argo_cd_healing_the_old_manifests_loses_nothing() {
    story(async |scene| {
        until_synced(&scene, &release("app")).await;
        with_no_loss(&scene, async |after, migrations| {
            let are_done = async || {
                argo::sync(&scene, &release("app")).await;
                scene
                    .list("SelectorMigration")
                    .await
                    .iter()
                    .all(|m| m["status"]["phase"] == "Complete")
                    .then_some(())
            };
            scene.given(&migrations).await;
            scene.eventually("the migrations", are_done).await;
            assert!(!argo::sync(&scene, &release("app")).await);
            until_synced(&scene, after).await;
        })
        .await;
    });
}

fn flux(depends_on: bool) {
    story(async |scene| {
        let (mut application, mut changes) = (Kustomization::new("shop"), Kustomization::new("migrations"));
        let before = release("app");
        scene
            .eventually("the release", async || application.reconcile(&scene, &before).await.then_some(()))
            .await;
        with_no_loss(&scene, async |after, migrations| {
            // In one Kustomization, the workloads' dry runs keep everything back, the migrations included.
            let together = [after, &migrations].concat();
            assert!(!Kustomization::new("shop").reconcile(&scene, &together).await);
            assert!(scene.list("SelectorMigration").await.is_empty());
            let are_ready = async || {
                let has_passed = !depends_on && application.reconcile(&scene, after).await;
                let is_migrated = changes.reconcile(&scene, &migrations).await;
                (is_migrated && (has_passed || application.reconcile(&scene, after).await)).then_some(())
            };
            scene.eventually("both Kustomizations to be ready", are_ready).await;
        })
        .await;
        // Only Kubernetes' own refusal of a workload is one that `force` acts on.
        application
            .forceable
            .retain(|kind| depends_on || !["Deployment", "StatefulSet"].contains(&kind.as_str()));
        assert_eq!([application.forceable, changes.forceable].concat(), [""; 0]);
    });
}

#[test]
fn flux_with_depends_on_loses_nothing_and_gives_force_no_cause() {
    flux(true);
}

#[test]
fn flux_with_no_order_loses_nothing() {
    flux(false);
}
