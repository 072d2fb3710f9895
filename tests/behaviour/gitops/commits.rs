//! Migrations that a tool applies, as `check --emit` prints them. `controllers` plays these with the real tools.

use futures::future::join_all;
use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Promise, Scene};

use super::{FORCE, TRACKING, emitted, kustomization, list, release, until_guarded};
use crate::automatic::client::Client;
use crate::{BINARY, Seen, assert_mentions, run, shared_scene, story};

async fn apply_as_argo_cd(scene: &Scene, objects: &[Value]) -> Result<String, String> {
    let anywhere = objects.iter().map(|one| one.clone().with(json!({"metadata": {"namespace": null}})));
    scene.kubectl_with(&format!("{FORCE} --field-manager=argocd-controller"), &Vec::from_iter(anywhere)).await
}

async fn until_all_are_complete(scene: &Scene) {
    for name in scene.names("SelectorMigration").await {
        scene.phase(&name, "Complete").await;
    }
}

async fn apply_in_order(scene: &Scene, migrations: &[Value], manifests: &[Value]) {
    if !migrations.is_empty() {
        apply_as_argo_cd(scene, migrations).await.unwrap();
        until_all_are_complete(scene).await;
    }
    scene.eventually("the guard to let go", async || apply_as_argo_cd(scene, manifests).await.ok()).await;
    scene.assert_as_written(manifests).await;
}

#[test]
fn migrations_that_stay_in_git_run_only_in_their_turn_on_any_cluster() {
    story(async |scene| {
        let [first, second, third] = ["app", "name", "id"].map(release);
        apply_in_order(&scene, &[], &first).await;
        let (witness, promise) = (scene.witness().await, Promise::watch(&scene, &first, &third).await);
        let earlier = emitted(&scene, &second).await;
        assert_eq!(earlier[0]["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"], "-1");
        apply_in_order(&scene, &earlier, &second).await;
        let all = [emitted(&scene, &third).await, earlier.clone()].concat();
        apply_in_order(&scene, &all, &third).await;

        let healed = async {
            let name = earlier[0]["metadata"]["name"].as_str().unwrap();
            scene.delete("SelectorMigration", name).await;
            scene.gone("SelectorMigration", name).await;
            apply_in_order(&scene, &all, &third).await;
            assert_eq!(
                scene.get("SelectorMigration", name).await["status"]["conditions"][0]["reason"],
                "NotNeeded"
            );
            promise.assert_kept(&scene).await;
            Seen::by(&witness, &scene)
                .await
                .endpoints_at_least("web", 2)
                .endpoints_at_least("db", 2)
                .replaced(0);
        };
        let empty = async { apply_in_order(&shared_scene("git-empty").await, &all, &third).await };
        let behind = async {
            let other = shared_scene("git-behind").await;
            apply_in_order(&other, &[], &first).await;
            let pods = other.pod_uids().await;
            apply_in_order(&other, &all, &third).await;
            assert_eq!(other.pod_uids().await, pods);
        };
        tokio::join!(healed, empty, behind);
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
                    .with(json!({"metadata": {"labels": {TRACKING: "shop"}}})),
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
fn with_the_migrations_last_only_what_is_dropped_before_they_exist_is_lost() {
    story(async |mut scene| {
        let [before, after] = ["app", "name"].map(release);
        apply_in_order(&scene, &[], &before).await;
        until_guarded(&scene).await;
        let (pods, commit) =
            (scene.pod_uids().await, [after.clone(), emitted(&scene, &after).await].concat());
        // The operator is stopped once every dependent has its pods back, so that the loss can be told apart.
        let holds_a_name =
            |write: &sandbox::Relayed| write.body.contains(r#""finalizers":["reselect.io/hold"]"#);
        scene.relay().inject_each(holds_a_name, sandbox::Fault::Refuse(500));
        apply_as_argo_cd(&scene, &commit).await.unwrap_err();
        let witness = scene.witness().await;
        let are_back = async || {
            let guarded =
                scene.list("SelectorMigration").await.iter().all(|m| m["status"]["step"] == "ClaimSource");
            (guarded && ["web", "db"].iter().all(|name| witness.now().endpoints[*name] == 2)).then_some(())
        };
        scene.eventually("the Services to have their pods back", are_back).await;

        let (witness, promise) = (scene.witness().await, Promise::watch(&scene, &before, &after).await);
        apply_as_argo_cd(&scene, &commit).await.unwrap_err();
        scene.relay().disarm();
        scene.operator().restart().await;
        until_all_are_complete(&scene).await;
        apply_in_order(&scene, &[], &after).await;
        promise.assert_kept(&scene).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).endpoints_at_least("db", 2);
        assert_eq!(scene.pod_uids().await, pods);
    });
}

#[test]
fn healing_the_old_manifests_loses_nothing() {
    story(async |scene| {
        let [before, after] = ["app", "name"].map(release);
        apply_in_order(&scene, &[], &before).await;
        until_guarded(&scene).await;
        let (witness, promise) = (scene.witness().await, Promise::watch(&scene, &before, &after).await);
        scene.given(&emitted(&scene, &after).await).await;
        let are_done = async || {
            apply_as_argo_cd(&scene, &before).await.ok();
            scene.migrations().await.iter().all(|m| m["status"]["phase"] == "Complete").then_some(())
        };
        scene.eventually("the migrations", are_done).await;
        apply_as_argo_cd(&scene, &before).await.unwrap_err();
        apply_in_order(&scene, &[], &after).await;
        promise.assert_kept(&scene).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).endpoints_at_least("db", 2).replaced(0);
    });
}

#[test]
fn a_migration_by_hand_waits_while_flux_would_delete_the_workload_and_a_committed_one_does_not() {
    story(async |scene| {
        let flux = scene.stage.namespace("flux").await;
        let marks = json!({"metadata": kustomization(&flux, "shop", json!({"force": true})).await});
        let both = ["web", "db"].map(|name| deployment(name, 1, &format!("app={name}")).with(marks.clone()));
        scene.given(&both).await;
        scene.migrate(&in_place("db", "name=db").with(marks)).await;
        let new = list(&[deployment("web", 1, "name=web")]);
        assert!(scene.attempt(BINARY, &["plan", "-f", "-"], &new).await.is_err());
        assert_mentions(
            &scene.attempt(BINARY, &["plan", "--emit", "-f", "-"], &new).await.unwrap(),
            &["kind: SelectorMigration"],
        );
        scene.apply(&in_place("web", "name=web")).await;
        assert_mentions(
            &scene.stalled("web", "GitOpsWouldDelete").await,
            &["flux suspend kustomization shop"],
        );
        flux.patch("Kustomization", "shop", json!({"spec": {"suspend": true}})).await;
        scene.completed("web").await;
    });
}

/// After the first migration the deployer has nothing to change, and so never comes to own the new label.
#[test]
fn a_second_change_of_selector_replaces_no_pod_and_leaves_no_label() {
    let plays = [(Client::Differing, true), (Client::Kubectl, true), (Client::Kubectl, false)];
    run(join_all(plays.map(async |(client, is_first_emitted)| {
        let scene = shared_scene(&format!("twice-{client:?}")).await;
        let [first, second, third] = ["app", "name", "id"].map(release);
        client.deploy(&scene, &first).await;
        let witness = scene.witness().await;
        for (manifests, is_emitted) in [(&second, is_first_emitted), (&third, true)] {
            let patch = if is_emitted { json!({}) } else { json!({"from": null}) };
            let migrations = emitted(&scene, manifests).await.into_iter();
            scene.given(&Vec::from_iter(migrations.map(|one| one.with_spec(patch.clone())))).await;
            until_all_are_complete(&scene).await;
            client.deploy(&scene, manifests).await;
        }
        scene.assert_as_written(&third).await;
        Seen::by(&witness, &scene).await.replaced(0);
    })));
}
