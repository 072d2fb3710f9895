//! Kinds that name the workload.

use serde_json::{Value, json};
use stage::manifests::*;

use super::{custom, story};
use crate::modes::stop_half_way;
use crate::{Seen, assert_mentions};

const PAUSED: &str = "autoscaling.keda.sh/paused";

fn scaled_object(least: usize, most: usize) -> Value {
    let spec = json!({"scaleTargetRef": {"name": "web"}, "minReplicaCount": least, "maxReplicaCount": most, "triggers": []});
    custom("keda.sh", "ScaledObject", spec)
}

#[test]
fn keda_blocks_or_is_paused_for_a_roll_and_the_count_is_kept() {
    story(async |scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 4, "app=web")]).await;
        let before = scene.apply(&scaled_object(2, 9)).await;
        let helper = scene.apply(&autoscaler("web", 2, 9).with(controlled_by(&before))).await;
        let (witness, change) = (scene.witness().await, migration("web", "app=site"));
        scene.apply(&change.clone().with_spec(json!({"dependentPolicy": {"autoscalers": "Block"}}))).await;
        assert_mentions(
            &scene.stalled("web", "DependentBlocked").await,
            &["ScaledObject web", "autoscalers"],
        );

        stop_half_way(&scene, &change).await;
        assert_eq!(scene.get("ScaledObject", "web").await["metadata"]["annotations"][PAUSED], "true");
        assert_eq!(scene.get("HorizontalPodAutoscaler", "web").await["spec"], helper["spec"]);
        // As KEDA does if it has not yet seen the pause.
        scene.kubectl(r#"patch deploy/web --subresource=scale --type=merge --field-manager=keda -p {"spec":{"replicas":2}}"#).await;
        scene.stage.hold_readiness(&scene.namespace, false);
        scene.completed("web").await;
        assert_eq!(scene.settled("Deployment", "web").await["spec"]["replicas"], 4);
        let after = scene.get("ScaledObject", "web").await;
        assert_eq!([&after["spec"], &after["metadata"]["annotations"]], [&before["spec"], &Value::Null]);
        assert!(!after.to_string().contains("reselect"), "{after}");
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 3);
    });
}

#[test]
fn scalers_follow_a_split_under_new_names_and_a_users_own_pause_stays() {
    story(async |scene| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let helper = |name: Value| json!({"advanced": {"horizontalPodAutoscalerConfig": {"name": name}}});
        let paused = scaled_object(4, 8)
            .with_spec(helper(json!("mine")))
            .with(json!({"metadata": {"annotations": {PAUSED: "true"}}}));
        let vertical = custom("autoscaling.k8s.io", "VerticalPodAutoscaler", json!({"targetRef": target}));
        scene.given(&[deployment("web", 2, "app=web"), paused, vertical]).await;
        let shards = ["a", "b"].map(|name| json!({"name": name, "matchLabels": {"shard": name}}));
        scene.migrate(&in_place("web", "").with_spec(json!({"targets": shards}))).await;
        for (name, shard, named) in [("web", "a", json!("mine")), ("b", "b", Value::Null)] {
            assert_eq!(scene.get("VerticalPodAutoscaler", name).await["spec"]["targetRef"]["name"], shard);
            let scaler = scene.get("ScaledObject", name).await;
            assert_eq!(
                scaler["spec"],
                scaled_object(2, 4)
                    .with_spec(helper(named))
                    .with_spec(json!({"scaleTargetRef": {"name": shard}}))["spec"]
            );
            assert_eq!(scaler["metadata"]["annotations"][PAUSED], "true");
        }
    });
}

#[test]
fn a_plan_warns_that_a_vertical_autoscaler_forgets_its_history() {
    story(async |scene| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let vertical = custom("autoscaling.k8s.io", "VerticalPodAutoscaler", json!({"targetRef": target}));
        scene.given(&[deployment("web", 1, "app=web"), vertical]).await;
        let release = deployment("web", 1, "app=site").to_string();
        let plan = scene.attempt(crate::BINARY, &["plan", "-f", "-"], &release).await.unwrap();
        crate::assert_mentions(&plan, &["VerticalPodAutoscaler web forgets", "minAllowed"]);
    });
}

#[test]
fn edit_may_roll_a_deployment_where_keda_is_installed_but_never_has_its_scaler_edited() {
    story(async |scene| {
        scene.given(&[deployment("web", 1, "app=web")]).await;
        let editor = crate::commands::User::of(&scene, "edit").await;
        let create = format!("create --as=system:serviceaccount:{}:edit", scene.namespace);
        scene.kubectl_with(&create, &[migration("web", "app=site")]).await.unwrap();
        scene.completed("web").await;
        editor.runs(&scene, "migrate deploy/web -l app=shop").await.exits(0);

        let before = scene.apply(&scaled_object(1, 9)).await;
        scene.delete("SelectorMigration", "web").await;
        scene.kubectl_with(&create, &[migration("web", "app=web")]).await.unwrap();
        assert_mentions(&scene.stalled("web", "DependentBlocked").await, &["ScaledObject web"]);
        assert_eq!(scene.get("ScaledObject", "web").await, before);
    });
}
