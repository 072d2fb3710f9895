//! Renames and splits.

mod merges;

use std::collections::BTreeSet;

use serde_json::{Value, json};
use stage::Scene;
use stage::manifests::*;

use crate::{Seen, story, story_for_each_strategy};

pub async fn sizes(scene: &Scene) -> Vec<Value> {
    let mut sizes = Vec::new();
    for name in scene.names("Deployment").await {
        sizes.push(scene.settled("Deployment", &name).await["spec"]["replicas"].clone());
    }
    sizes
}

pub async fn given_ten_pods(scene: &Scene) {
    let web =
        deployment("web", 10, "app=web").with_spec(json!({"strategy": {"rollingUpdate": {"maxSurge": 4}}}));
    scene.given(&[service("web", "app=web"), disruption_budget("web", "app=web", 9), web]).await;
}

pub async fn split_five_three_two(scene: &Scene, strategy: &str) {
    let witness = scene.witness().await;
    let done = scene.migrate(&split(&[5, 3, 2], strategy)).await;
    assert_eq!(sizes(scene).await, [5, 3, 2]);
    Seen::by(&witness, scene).await.endpoints_at_least("web", 10).live_at_most(14).replaced_by(strategy, 10);
    assert_eq!(done["status"]["targets"][1], json!({"name": "web-2", "replicas": 3, "readyReplicas": 3}));
}

#[test]
fn a_split_leaves_what_selects_the_whole_alone_and_happens_once() {
    story_for_each_strategy(async |scene, strategy| {
        given_ten_pods(&scene).await;
        let whole = scene.get("Service", "web").await;
        split_five_three_two(&scene, strategy).await;
        assert_eq!(scene.get("Service", "web").await, whole);
        scene
            .until("PodDisruptionBudget", "web", "to count all", |pdb| pdb["status"]["currentHealthy"] == 10)
            .await;

        scene.delete("SelectorMigration", "web").await;
        let again = scene.migrate(&split(&[5, 3, 2], strategy)).await;
        assert_eq!(again["status"]["conditions"][0]["reason"], "AlreadyMigrated");
    });
}

#[test]
fn many_pods_become_many_shards_and_those_become_an_eighth_as_many() {
    story(async |scene| {
        // In a full run, 200 pods, 64 shards and 8.
        let few = if crate::is_full_run() { 8 } else { 2 };
        scene.given(&[service("web", "app=web"), deployment("web", 25 * few, "app=web")]).await;
        let witness = scene.witness().await;
        scene.migrate(&split(&vec![1; 8 * few], "InPlace")).await;
        let many = sizes(&scene).await;
        assert_eq!([4, 3].map(|size| many.iter().filter(|s| **s == size).count()), [few, 7 * few]);
        scene.delete("SelectorMigration", "web").await;
        scene.migrate(&regroup(8 * few, &vec![1; few], "InPlace")).await;
        assert_eq!(sizes(&scene).await, vec![25; few]);
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 25 * few).replaced(0);
    });
}

#[test]
fn in_place_spreads_each_shard_over_the_nodes_and_a_shard_splits_again() {
    story(async |scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 8, "app=web")]).await;
        let nodes = async |shard: &str| -> BTreeSet<_> {
            let pods = scene
                .pods()
                .await
                .into_iter()
                .filter(|pod| shard.is_empty() || pod["metadata"]["labels"]["shard"] == shard);
            pods.map(|pod| pod["spec"]["nodeName"].to_string()).collect()
        };
        let (witness, all) = (scene.witness().await, nodes("").await);
        scene.migrate(&split(&[1, 1], "InPlace")).await;
        assert_eq!((nodes("1").await, nodes("2").await), (all.clone(), all));

        let halves = json!([{"name": "web-2a", "matchLabels": {"shard": "2a"}}, {"name": "web-2b", "matchLabels": {"shard": "2b"}}]);
        scene.migrate(&in_place("web-2", "").with_spec(json!({"targets": halves}))).await;
        assert_eq!(scene.names("Deployment").await, ["web", "web-2a", "web-2b"]);
        assert_eq!(sizes(&scene).await, [4, 2, 2]);
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 8).replaced(0);
    });
}

#[test]
fn each_shard_gets_its_own_autoscaler() {
    story_for_each_strategy(async |scene, strategy| {
        scene.given(&[deployment("web", 4, "app=web"), autoscaler("web", 4, 12)]).await;
        let witness = scene.witness().await;
        scene.migrate(&split(&[3, 1], strategy)).await;
        let scalers = scene.list("HorizontalPodAutoscaler").await;
        let bounds = scalers.iter().map(|h| {
            json!([h["spec"]["scaleTargetRef"]["name"], h["spec"]["minReplicas"], h["spec"]["maxReplicas"]])
        });
        assert_eq!(bounds.collect::<Value>(), json!([["web", 3, 9], ["web-2", 1, 3]]));
        Seen::by(&witness, &scene).await.replaced_by(strategy, 4);
    });
}

#[test]
fn a_rename_takes_the_autoscaler_along_and_drops_the_marks_of_deploy_tools() {
    story_for_each_strategy(async |scene, strategy| {
        let marks = json!({"metadata": {"labels": labels("app.kubernetes.io/managed-by=Helm,team=blue"), "annotations": {"meta.helm.sh/release-name": "shop"}}});
        scene
            .given(&[
                service("web", "app=web"),
                deployment("web", 2, "app=web").with(marks),
                autoscaler("web", 2, 4),
            ])
            .await;
        let witness = scene.witness().await;
        scene
            .migrate(
                &migration("web", "")
                    .with_strategy(strategy)
                    .with_spec(json!({"targets": [{"name": "site"}]})),
            )
            .await;

        assert_eq!(scene.names("Deployment").await, ["site"]);
        let site = scene.settled("Deployment", "site").await;
        assert_eq!(site["metadata"]["labels"], labels("team=blue"));
        assert!(site["metadata"]["annotations"]["meta.helm.sh/release-name"].is_null());
        assert_eq!(
            scene.get("HorizontalPodAutoscaler", "web").await["spec"]["scaleTargetRef"]["name"],
            "site"
        );
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced_by(strategy, 2);
    });
}

#[test]
fn a_rename_during_a_rollout_has_its_successor_before_the_old_name_is_free() {
    story(async |mut scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 3, "app=web")]).await;
        scene.stage.hold_readiness(&scene.namespace, true);
        scene.apply(&deployment("web", 3, "app=web").with_image("app:2")).await;
        scene.until("Deployment", "web", "to surge", |web| web["status"]["replicas"] == 4).await;
        let witness = scene.witness().await;
        let rename =
            migration("web", "").with_strategy("InPlace").with_spec(json!({"targets": [{"name": "site"}]}));
        scene.migrate_until_name_is_free(&rename, "Deployment", "web").await;
        assert_eq!(scene.names("Deployment").await, ["site"]);
        scene.operator().restart().await;
        scene.completed("web").await;
        Seen::by(&witness, &scene).await.live_at_most(4).replaced(0);
        scene.stage.hold_readiness(&scene.namespace, false);
        scene.settled("Deployment", "site").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 3).started_and_stopped(2, 3);
    });
}

#[test]
fn a_split_can_be_planned_paused_and_aborted() {
    story(async |scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 3, "app=web")]).await;
        let (witness, before) = (scene.witness().await, scene.get("Deployment", "web").await);
        let migration = split(&[20, 10, 1], "RollingUpdate");
        scene.apply(&migration.clone().with_spec(json!({"mode": "Plan"}))).await;
        assert_eq!(
            scene.phase("web", "Planned").await["status"]["plan"]["warnings"],
            json!(["shard web-3 gets 0 of the 3 replicas"])
        );

        crate::modes::stop_half_way(&scene, &migration).await;
        scene.set_mode("web", "Pause").await;
        scene.phase("web", "Paused").await;
        let paused = scene.pod_uids().await;
        scene.stage.hold_readiness(&scene.namespace, false);
        let seen_ready = |m: &Value| m["status"]["progress"] == "2/3";
        scene.until("SelectorMigration", "web", "to count the ready pod", seen_ready).await;
        assert_eq!(scene.pod_uids().await, paused);

        scene.set_mode("web", "Abort").await;
        scene.phase("web", "Aborted").await;
        scene.assert_no_traces().await;
        assert_eq!(scene.names("Deployment").await, ["web"]);
        assert_eq!(scene.get("Deployment", "web").await["spec"], before["spec"]);
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 3).live_at_most(4);
    });
}
