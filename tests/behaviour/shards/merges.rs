//! Migrations with several sources.

use serde_json::{Value, json};
use stage::Scene;
use stage::manifests::*;

use super::sizes;
use crate::{Seen, assert_mentions, story, story_for_each_strategy};

/// With a Service for the whole, and one for each of the first `served` shards.
async fn given_shards(scene: &Scene, sizes: &[usize], served: usize) {
    let own = (1..=served).map(|n| service(&format!("only-{n}"), &format!("app=web,shard={n}")));
    scene
        .given(&Vec::from_iter(own.chain([service("web", "app=web")]).chain(shards(sizes, "app=web"))))
        .await;
}

async fn again(scene: &Scene, migration: &Value) -> Value {
    scene.delete("SelectorMigration", "web").await;
    scene.gone("SelectorMigration", "web").await;
    scene.migrate(migration).await["status"].clone()
}

async fn bounds(scene: &Scene) -> Value {
    let scalers = scene.list("HorizontalPodAutoscaler").await;
    scalers
        .iter()
        .map(|h| {
            json!([h["spec"]["scaleTargetRef"]["name"], h["spec"]["minReplicas"], h["spec"]["maxReplicas"]])
        })
        .collect()
}

#[test]
fn three_shards_become_one_with_their_autoscalers_summed_and_only_once() {
    story_for_each_strategy(async |scene, strategy| {
        given_shards(&scene, &[4, 3, 1], 0).await;
        scene.given(&[autoscaler("web", 4, 8), autoscaler("web-2", 3, 5)]).await;
        let witness = scene.witness().await;
        let whole =
            json!({"selector": {"matchLabels": labels("app=web")}, "podLabels": {"remove": ["shard"]}});
        let merge = regroup(3, &[], strategy).with_spec(whole);
        scene.migrate(&merge).await;
        assert_eq!(sizes(&scene).await, [8]);
        assert_eq!(bounds(&scene).await, json!([["web", 8, 14]]));
        assert!(scene.pods().await.iter().all(|pod| pod["metadata"]["labels"]["shard"].is_null()));
        assert_eq!(again(&scene, &merge).await["conditions"][0]["reason"], "AlreadyMigrated");
        Seen::by(&witness, &scene)
            .await
            .endpoints_at_least("web", 8)
            .live_at_most(9)
            .replaced_by(strategy, 8);
    });
}

#[test]
fn a_shard_keeps_its_own_service_and_one_that_stays_is_not_touched() {
    story_for_each_strategy(async |scene, strategy| {
        given_shards(&scene, &[1, 2, 3], 3).await;
        let listed = json!({"matchLabels": null, "matchExpressions": [{"key": "shard", "operator": "In", "values": ["1", "2", "3"]}]});
        scene.apply(&disruption_budget("web", "", 1).with_spec(json!({"selector": listed}))).await;
        let (witness, second) = (scene.witness().await, scene.get("Deployment", "web-2").await);
        let services = scene.list("Service").await;
        // The budget would let all of a small shard go at once.
        let loose = json!({"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 3}}});
        let grow = regroup(3, &[2, 2, 1, 1], strategy).with_spec(loose);
        let done = scene.migrate(&grow).await;
        assert_eq!(sizes(&scene).await, [2, 2, 1, 1]);
        assert_eq!(done["status"]["progress"], "6/6");
        assert_eq!((scene.get("Deployment", "web-2").await, scene.list("Service").await), (second, services));
        scene
            .until("PodDisruptionBudget", "web", "to count all", |pdb| pdb["status"]["currentHealthy"] == 6)
            .await;
        let seen = Seen::by(&witness, &scene).await;
        seen.endpoints_at_least("only-1", 1)
            .endpoints_at_least("only-2", 2)
            .endpoints_at_least("only-3", 1)
            .replaced_by(strategy, 4);

        scene.patch("Deployment", "web-4", json!({"spec": {"replicas": 3}})).await;
        let status = again(&scene, &grow).await;
        assert_mentions(&status["plan"]["warnings"].to_string(), &["keep their 2/2/1/3 pods", "mergeFrom"]);
        assert_eq!(sizes(&scene).await, [2, 2, 1, 3]);
    });
}

#[test]
fn shards_change_their_selector_and_weights_at_once_and_every_service_follows() {
    story_for_each_strategy(async |scene, strategy| {
        given_shards(&scene, &[3, 1], 2).await;
        let witness = scene.witness().await;
        scene
            .migrate(
                &regroup(2, &[1, 1], strategy)
                    .with_spec(json!({"selector": {"matchLabels": labels("app=site")}})),
            )
            .await;
        assert_eq!(sizes(&scene).await, [2, 2]);
        for (name, selector) in
            [("web", "app=site"), ("only-1", "app=site,shard=1"), ("only-2", "app=site,shard=2")]
        {
            assert_eq!(scene.get("Service", name).await["spec"]["selector"], labels(selector));
        }
        let seen = Seen::by(&witness, &scene).await;
        seen.endpoints_at_least("web", 4)
            .endpoints_at_least("only-1", 2)
            .endpoints_at_least("only-2", 1)
            .replaced_by(strategy, 4);
    });
}

#[test]
fn a_deploy_to_one_source_holds_a_merge_in_place_until_the_others_have_it() {
    story(async |mut scene| {
        given_shards(&scene, &[2, 1], 0).await;
        let witness = scene.witness().await;
        scene.migrate_until(&regroup(2, &[], "InPlace"), "ProtectReplicaSets").await;
        scene.given(&[deployment("web-2", 1, "app=web,shard=2").with_image("app:2")]).await;
        scene.operator().restart().await;
        assert_mentions(
            &scene.stalled("web", "TemplatesDiffer").await,
            &["web-2", "spec.containers[0].image", "app:1", "app:2"],
        );
        scene.apply(&in_place("web-2", "app=other")).await;
        assert_mentions(&scene.stalled("web-2", "MigrationInProgress").await, &["SelectorMigration web "]);
        scene.delete("SelectorMigration", "web-2").await;

        scene.apply(&deployment("web", 2, "app=web,shard=1").with_image("app:2")).await;
        scene.completed("web").await;
        assert_eq!((sizes(&scene).await, scene.images().await), (vec![json!(3)], vec![json!("app:2"); 3]));
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 3).replaced(3);
    });
}

#[test]
fn an_aborted_roll_gives_each_source_its_own_size_back_with_a_scale_meanwhile() {
    story(async |scene| {
        given_shards(&scene, &[2, 2], 1).await;
        scene.given(&[autoscaler("web-2", 2, 4)]).await;
        let (witness, before) = (scene.witness().await, scene.get("Deployment", "web").await);
        crate::modes::stop_half_way(&scene, &regroup(2, &[], "RollingUpdate")).await;
        scene.kubectl("scale deploy/web-2 --replicas=3").await;
        scene.until("SelectorMigration", "web", "to count it", |m| m["status"]["replicas"] == 5).await;
        scene.set_mode("web", "Abort").await;
        scene.stage.hold_readiness(&scene.namespace, false);
        scene.phase("web", "Aborted").await;
        scene.assert_no_traces().await;
        assert_eq!(
            (sizes(&scene).await, bounds(&scene).await),
            (vec![json!(2), json!(3)], json!([["web-2", 2, 4]]))
        );
        assert_eq!(scene.get("Deployment", "web").await["spec"], before["spec"]);
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 4).endpoints_at_least("only-1", 2);
    });
}

#[test]
fn an_empty_source_takes_all_the_pods_even_if_the_other_is_resumed_during_the_hand_over() {
    story(async |mut scene| {
        given_shards(&scene, &[0, 2], 0).await;
        let witness = scene.witness().await;
        let merge =
            regroup(2, &[], "InPlace").with_spec(json!({"selector": {"matchLabels": labels("app=site")}}));
        let pods = scene.pod_uids().await;
        scene.migrate_until_held(&merge).await;
        scene.kubectl("rollout resume deploy/web-2").await;
        scene
            .eventually("a second set of pods", async || (scene.pods().await.len() == 4).then_some(()))
            .await;
        scene.operator().restart().await;
        scene.completed("web").await;
        assert_eq!((sizes(&scene).await, scene.pod_uids().await), (vec![json!(2)], pods));
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2);
    });
}
