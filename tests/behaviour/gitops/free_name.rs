//! A tool heals the old manifest in the moment in which the swap has freed the workload's name.

use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Promise, Scene};

use super::{force, until_guarded, with_policies};
use crate::{Seen, assert_mentions, story};

/// Stops the operator in that moment, and has the old workload refused.
async fn heal_in_the_gap(scene: &Scene, migration: &Value, old: &Value) {
    let [kind, name] = [&old["kind"], &old["metadata"]["name"]].map(|text| text.as_str().unwrap());
    scene.migrate_until_name_is_free(migration, kind, name).await;
    let refusal = force(scene, old).await.expect_err("the old workload came back");
    assert_mentions(&refusal, &["(Forbidden)", "SelectorMigration web", &format!("{kind} {name}")]);
    let kept_out_of_automatic_mode =
        old.clone().with(json!({"metadata": {"annotations": {"reselect.io/automatic": "disabled"}}}));
    assert_eq!(force(scene, &kept_out_of_automatic_mode).await, Err(refusal));
    let bystander = workload(kind, "bystander", 0, "app=bystander");
    scene.kubectl_with("create --dry-run=server", &[bystander]).await.unwrap();
}

async fn relabel(mut scene: Scene, kind: &str, new_selector: &str) {
    let release = |selector| {
        [network_policy("web", selector), service("web", selector), workload(kind, "web", 2, selector)]
    };
    let [old, new] = ["app=web", new_selector].map(release);
    until_guarded(&scene).await;
    scene.given(&old).await;
    let (witness, promise) = (scene.witness().await, Promise::watch(&scene, &old, &new).await);
    let migration = in_place("web", new_selector).with_spec(json!({"workloadRef": {"kind": kind}}));
    heal_in_the_gap(&scene, &with_policies(migration), &old[2]).await;
    scene.kubectl_with("create --dry-run=server", &new[2..]).await.unwrap();
    scene.operator().restart().await;
    scene.completed("web").await;
    promise.assert_kept(&scene).await;
    Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
}

#[test]
fn the_old_deployment_cannot_come_back_and_start_pods_outside_the_policy() {
    story(async |scene| relabel(scene, "Deployment", "app=site").await);
}

#[test]
fn the_old_stateful_set_cannot_come_back_and_take_pods_that_only_gained_a_label() {
    story(async |scene| relabel(scene, "StatefulSet", "app=web,tier=front").await);
}

#[test]
fn the_old_daemon_set_cannot_come_back() {
    story(async |scene| relabel(scene, "DaemonSet", "app=site").await);
}

async fn merge(mut scene: Scene, healed: usize) {
    let shards = shards(&[1, 1], "app=web");
    until_guarded(&scene).await;
    scene.given(&[service("web", "app=web")]).await;
    scene.given(&shards).await;
    let witness = scene.witness().await;
    let whole = json!({"selector": {"matchLabels": labels("app=web")}, "podLabels": {"remove": ["shard"]}});
    heal_in_the_gap(&scene, &regroup(2, &[], "InPlace").with_spec(whole), &shards[healed]).await;
    scene.operator().restart().await;
    scene.completed("web").await;
    Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
}

#[test]
fn the_shard_that_a_merge_keeps_cannot_come_back_with_the_label_that_it_loses() {
    story(async |scene| merge(scene, 0).await);
}

#[test]
fn a_shard_that_is_merged_away_cannot_come_back() {
    story(async |scene| merge(scene, 1).await);
}

#[test]
fn a_source_whose_name_goes_is_refused_until_the_migration_has_ended() {
    story(async |mut scene| {
        let old = deployment("web", 2, "app=web");
        until_guarded(&scene).await;
        scene.given(&[service("web", "app=web"), old.clone()]).await;
        let witness = scene.witness().await;
        let targets = ["east", "west"].map(|name| json!({"name": name, "matchLabels": {"shard": name}}));
        let migration = split(&[], "InPlace").with_spec(json!({"targets": targets}));
        heal_in_the_gap(&scene, &migration, &old).await;
        scene.operator().restart().await;
        scene.completed("web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
        let empty = deployment("web", 0, "app=another");
        scene.eventually("the name to be free", async || force(&scene, &empty).await.ok()).await;
    });
}
