//! RollingUpdate, and what either strategy leaves of the user's Deployment.

use serde_json::{Value, json};
use stage::manifests::*;

use crate::{Seen, assert_mentions, story, story_for_each_strategy};

#[test]
fn the_budget_is_used_and_kept() {
    story(async |scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 8, "app=web")]).await;
        let witness = scene.witness().await;
        let budget = json!({"strategy": {"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 1}}});
        scene.stage.hold_readiness(&scene.namespace, true);
        scene.apply(&migration("web", "app=site").with_spec(budget)).await;
        scene
            .eventually("three new pods", async || {
                let pods = witness.now().pods;
                (pods.iter().filter(|pod| pod.labels["app"] == "site").count() == 3).then_some(())
            })
            .await;
        scene.stage.hold_readiness(&scene.namespace, false);
        let done = scene.completed("web").await;

        Seen::by(&witness, &scene).await.endpoints_at_least("web", 7).live_at_most(10).replaced(8);
        assert_eq!(scene.names("Deployment").await, ["web"]);
        assert_eq!(done["status"]["progress"], "8/8");
        assert_mentions(
            &scene.kubectl("get selmig").await,
            &["WORKLOAD", "RollingUpdate", "Complete", "8/8"],
        );
        scene
            .eventually("the Events to tell the story", async || {
                let described = scene.kubectl("events --for selmig/web").await;
                ["Roll", "HoldSource", "Migrated"]
                    .iter()
                    .all(|reason| described.contains(reason))
                    .then_some(())
            })
            .await;
    });
}

#[test]
fn an_old_pod_goes_only_after_a_new_one_has_been_ready_for_min_ready_seconds() {
    story(async |scene| {
        scene.given(&[deployment("web", 1, "app=web")]).await;
        let old = scene.pod_uids().await;
        let slow = deployment("web", 1, "app=web").with_spec(json!({"minReadySeconds": 500}));
        scene.apply(&slow).await;
        let deadline = json!({"progressDeadlineSeconds": 3});
        scene.apply(&migration("web", "app=site").with_spec(deadline)).await;
        scene
            .until("SelectorMigration", "web", "to have a ready pod", |m| m["status"]["progress"] == "1/1")
            .await;
        assert_mentions(&scene.stalled("web", "ProgressDeadlineExceeded").await, &["available", "Abort"]);
        assert!(scene.pod_uids().await.is_superset(&old));
    });
}

#[test]
fn metadata_owners_and_field_ownership_survive() {
    story_for_each_strategy(async |scene, strategy| {
        let owner = scene
            .apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owner"}}))
            .await;
        let marks = json!({"metadata": {"labels": {"team": "blue"}, "annotations": {"note": "kept"}}});
        let manifest =
            |selector| deployment("web", 2, selector).with(marks.clone()).with(controlled_by(&owner));
        let extra =
            json!({"revisionHistoryLimit": 3, "template": {"metadata": {"annotations": {"drop": "me"}}}});
        scene.given(&[service("web", "app=web"), manifest("app=web").with_spec(extra)]).await;
        let before = scene.get("Deployment", "web").await;
        scene.migrate(&migration("web", "app=site").with_strategy(strategy)).await;

        let after = scene.get("Deployment", "web").await;
        for field in ["labels", "annotations", "ownerReferences"] {
            assert_eq!(after["metadata"][field], before["metadata"][field]);
        }
        let relabelled = before
            .with_pod_labels("app=site")
            .with_spec(json!({"selector": {"matchLabels": labels("app=site")}}));
        assert_eq!(after["spec"], relabelled["spec"]);

        // These applies don't force: a field that changed hands would conflict.
        let next =
            scene.apply(&manifest("app=site").with_image("app:2").with_spec(json!({"replicas": 3}))).await;
        assert_eq!(next["spec"]["revisionHistoryLimit"], 10);
        assert!(next["spec"]["template"]["metadata"]["annotations"].is_null());
        scene.apply(&service("web", "app=site,tier=ui")).await;
    });
}

#[test]
fn history_and_undo_survive() {
    story_for_each_strategy(async |scene, strategy| {
        for image in ["app:1", "app:2", "app:3"] {
            let cause = json!({"metadata": {"annotations": {"kubernetes.io/change-cause": image}}});
            scene.given(&[deployment("web", 2, "app=web").with_image(image).with(cause)]).await;
        }
        let history = scene.kubectl("rollout history deploy/web").await;
        scene.migrate(&migration("web", "app=site").with_strategy(strategy)).await;
        assert_eq!(scene.kubectl("rollout history deploy/web").await, history);

        scene.kubectl("rollout undo deploy/web").await;
        scene.settled("Deployment", "web").await;
        assert_eq!(scene.images().await, ["app:2"; 2]);
        scene.kubectl("rollout undo deploy/web --to-revision=1").await;
        scene.settled("Deployment", "web").await;
        assert_eq!(scene.images().await, ["app:1"; 2]);
        assert_eq!(scene.list("ReplicaSet").await.len(), 3);
    });
}

#[test]
fn a_source_at_zero_replicas_starts_no_pod_and_scales_up_afterwards() {
    story_for_each_strategy(async |scene, strategy| {
        scene.given(&[service("web", "app=web"), deployment("web", 0, "app=web")]).await;
        let witness = scene.witness().await;
        scene.migrate(&migration("web", "app=site").with_strategy(strategy)).await;
        Seen::by(&witness, &scene).await.replaced(0);
        scene.given(&[deployment("web", 2, "app=site")]).await;
        assert_eq!(scene.get("Service", "web").await["spec"]["selector"], labels("app=site"));
        assert_eq!(scene.list("ReplicaSet").await.len(), 1);
    });
}

#[test]
fn a_paused_source_stays_paused_and_its_pending_change_stays_pending() {
    story_for_each_strategy(async |scene, strategy| {
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        scene
            .apply(&deployment("web", 2, "app=web").with_image("app:2").with_spec(json!({"paused": true})))
            .await;
        let witness = scene.witness().await;
        scene.migrate(&migration("web", "app=site").with_strategy(strategy)).await;

        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced_by(strategy, 2);
        assert_eq!(scene.get("Deployment", "web").await["spec"]["paused"], true);
        assert_eq!(scene.images().await, ["app:1"; 2]);
        scene.kubectl("rollout resume deploy/web").await;
        scene.settled("Deployment", "web").await;
        assert_eq!(scene.images().await, ["app:2"; 2]);
    });
}

#[test]
fn a_rollout_under_way_is_waited_for() {
    story(async |scene| {
        // With more pods, Kubernetes' own rollout sometimes overshoots its surge.
        scene.given(&[service("web", "app=web"), deployment("web", 1, "app=web")]).await;
        let witness = scene.witness().await;
        scene.stage.hold_readiness(&scene.namespace, true);
        scene.apply(&deployment("web", 1, "app=web").with_image("app:2")).await;
        scene.apply(&migration("web", "app=site")).await;
        let says_why =
            |m: &Value| m["status"]["conditions"].to_string().contains("rollout of Deployment web to finish");
        scene.until("SelectorMigration", "web", "to say why it waits", says_why).await;
        scene.stage.hold_readiness(&scene.namespace, false);
        scene.completed("web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 1).live_at_most(2).replaced(2);
        assert_eq!(scene.images().await, ["app:2"]);
    });
}

#[test]
fn a_deploy_and_a_scale_during_the_roll_are_not_lost() {
    story(async |scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 3, "app=web")]).await;
        let witness = scene.witness().await;
        crate::modes::stop_half_way(&scene, &migration("web", "app=site")).await;
        scene.kubectl("set image deploy/web app=app:2").await;
        scene.kubectl("scale deploy/web --replicas=4").await;
        scene.stage.hold_readiness(&scene.namespace, false);
        scene.completed("web").await;
        scene.settled("Deployment", "web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 3);
        assert_eq!(scene.images().await, ["app:2"; 4]);
    });
}

#[test]
fn a_name_of_the_greatest_length_works() {
    story_for_each_strategy(async |scene, strategy| {
        let name = "n".repeat(253);
        scene.given(&[service("web", "app=web"), deployment(&name, 2, "app=web")]).await;
        let witness = scene.witness().await;
        scene.migrate(&migration(&name, "app=site").with_strategy(strategy)).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced_by(strategy, 2);
        assert_eq!(scene.names("Deployment").await, [name]);
    });
}

#[test]
fn a_sibling_that_matches_the_old_and_new_labels_takes_nothing() {
    story_for_each_strategy(async |scene, strategy| {
        let web = deployment("web", 2, "suite=shop,app=web");
        scene.given(&[service("web", "app=web"), web.clone(), deployment("sibling", 1, "suite=shop")]).await;
        scene.given(&[web.with_image("app:2")]).await;
        let witness = scene.witness().await;
        scene.migrate(&migration("web", "suite=shop,app=site").with_strategy(strategy)).await;
        scene.settled("Deployment", "web").await;
        Seen::by(&witness, &scene)
            .await
            .endpoints_at_least("web", 2)
            .live_at_most(4)
            .replaced_by(strategy, 2);
        let sets = scene.list("ReplicaSet").await;
        assert_eq!(
            sets.iter().filter(|set| set["metadata"]["ownerReferences"][0]["name"] == "web").count(),
            2
        );
    });
}
