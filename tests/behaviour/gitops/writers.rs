//! Other writers scale, reset and re-create things while a migration runs.

use futures::future::join_all;
use sandbox::{Fault, Relayed};
use serde_json::{Value, json};
use stage::Scene;
use stage::manifests::*;

use super::force;
use crate::modes::stop_half_way;
use crate::{Seen, assert_mentions, is_flaky_run, run, shared_scene, story, story_for_each_strategy};

async fn until_ready_pods(scene: &Scene, count: usize, app: &str) {
    let are_there = async || {
        let pods = scene.pods().await.into_iter();
        (pods.filter(|pod| stage::is_ready(pod) && pod["metadata"]["labels"]["app"] == app).count() == count)
            .then_some(())
    };
    scene.eventually(&format!("{count} ready pods with app={app}"), are_there).await;
}

#[test]
fn a_scale_to_zero_in_the_middle_of_a_roll_stands() {
    story(async |scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 3, "app=web")]).await;
        stop_half_way(&scene, &migration("web", "app=site")).await;
        scene.kubectl("scale deploy/web --replicas=0").await;
        scene.stage.hold_readiness(&scene.namespace, false);
        scene.completed("web").await;
        assert_eq!(scene.settled("Deployment", "web").await["spec"]["replicas"], 0);
    });
}

#[test]
fn an_autoscaler_that_was_reset_before_the_thaw_is_split_all_the_same() {
    story(async |mut scene| {
        scene.given(&[deployment("web", 4, "app=web"), autoscaler("web", 4, 8)]).await;
        scene.migrate_until(&split(&[1, 1], "InPlace"), "ThawAutoscalers").await;
        force(&scene, &autoscaler("web", 4, 8)).await.unwrap();
        scene.operator().restart().await;
        scene.completed("web").await;
        for name in ["web", "web-2"] {
            let spec = &scene.get("HorizontalPodAutoscaler", name).await["spec"];
            assert_eq!(
                json!([spec["scaleTargetRef"]["name"], spec["minReplicas"], spec["maxReplicas"]]),
                json!([name, 2, 4])
            );
        }
    });
}

#[test]
fn a_stall_over_a_selector_brings_the_old_pods_back() {
    story(async |scene| {
        let unguarded = json!({"metadata": {"annotations": {"reselect.io/automatic": "disabled"}}});
        let stale = service("web", "app=web").with(unguarded);
        scene.given(&[stale.clone(), deployment("web", 4, "app=web")]).await;
        stop_half_way(&scene, &migration("web", "app=site")).await;
        let reset = async || {
            force(&scene, &stale).await.unwrap();
            scene
                .until("Service", "web", "to be put back", |web| web["spec"]["selector"]["app"].is_null())
                .await;
        };
        for _ in 0..3 {
            reset().await;
        }
        // A repair whose answer is lost is not counted, so then the other writer has to go on.
        if is_flaky_run() {
            let is_counted = async || {
                reset().await;
                let status = &scene.get("SelectorMigration", "web").await["status"];
                status["selectorContention"]["count"].as_i64().filter(|count| *count >= 3)
            };
            scene.eventually("three repairs to be counted", is_counted).await;
        }
        assert_mentions(
            &scene.stalled("web", "ConflictingWriter").await,
            &["\"kubectl\"", "spec.selector of Service web"],
        );
        scene.stage.hold_readiness(&scene.namespace, false);
        until_ready_pods(&scene, 4, "web").await;
        let witness = scene.witness().await;
        force(&scene, &stale).await.unwrap();
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 4);
    });
}

#[test]
fn a_stall_over_the_scale_lets_new_pods_make_up_for_those_that_went() {
    story(async |mut scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 5, "app=web")]).await;
        stop_half_way(&scene, &migration("web", "app=site")).await;
        scene.operator().kill().await;
        let fight = json!({"status": {"contention": {"count": 9, "lastTime": "2999-01-01T00:00:00Z"}}});
        scene.kubectl(&format!("patch selmig/web --subresource=status --type=merge -p {fight}")).await;
        // As an autoscaler that has been reset does.
        scene
            .kubectl(r#"patch deploy/web --field-manager=kube-controller-manager -p {"spec":{"replicas":1}}"#)
            .await;
        scene.stage.hold_readiness(&scene.namespace, false);
        scene.operator().restart().await;
        scene.stalled("web", "ConflictingWriter").await;
        until_ready_pods(&scene, 5, "site").await;
    });
}

#[test]
fn temporary_objects_get_the_labels_that_the_cluster_demands() {
    story_for_each_strategy(async |scene, strategy| {
        let team = |object: Value| object.with(json!({"metadata": {"labels": {"team": "blue"}}}));
        scene
            .given(
                &[service("web", "app=web"), service("early", "app=site"), deployment("web", 1, "app=web")]
                    .map(team),
            )
            .await;
        for example in [service("other", "a=b"), deployment("other", 0, "a=b")] {
            scene
                .allow_only(
                    &["CREATE"],
                    "has(object.metadata.labels) && 'team' in object.metadata.labels",
                    example,
                )
                .await;
        }
        let change = migration("web", "app=site").with_strategy(strategy);
        scene.apply(&change).await;
        assert_mentions(&scene.stalled("web", "RequestRefused").await, &["spec.temporaryLabels"]);
        scene.migrate(&change.with_spec(json!({"temporaryLabels": {"team": "blue"}}))).await;
        assert_eq!(scene.get("Deployment", "web").await["metadata"]["labels"], json!({"team": "blue"}));
    });
}

#[test]
fn a_finished_migration_outlives_its_time_only_if_a_tool_would_create_it_again() {
    story(async |scene| {
        let aborted = |name| {
            migration(name, "app=site").with_spec(json!({"mode": "Abort", "ttlSecondsAfterFinished": 0}))
        };
        let tracked = json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "shop"}}});
        scene.apply(&aborted("tracked").with(tracked.clone())).await;
        scene.phase("tracked", "Aborted").await;
        scene.given(&[deployment("done", 0, "app=site")]).await;
        scene.apply(&aborted("done").with(tracked).with_spec(json!({"mode": "Run"}))).await;
        scene.phase("done", "Complete").await;
        scene.apply(&aborted("plain")).await;
        scene.gone("SelectorMigration", "plain").await;
        assert_eq!(scene.names("SelectorMigration").await, ["done", "tracked"]);
    });
}

/// As when a client that has run out of time sends again, or rolls back.
#[test]
fn an_apply_meets_no_conflict_with_us_while_the_migration_is_still_ending() {
    run(join_all(["Deployment", "StatefulSet", "DaemonSet"].map(async |kind| {
        let mut scene = shared_scene(&format!("still-ending-{kind}")).await;
        scene.given(&[service("web", "app=web"), workload(kind, "web", 2, "app=web")]).await;
        let (witness, pods) = (scene.witness().await, scene.pods().await.len());
        let change = in_place("web", "app=site").with_spec(json!({"workloadRef": {"kind": kind}}));
        let ends_adoption = |write: &Relayed| write.body.contains(r#"/finalizers":["reselect.io/swap"]"#);
        scene.relay().inject_when(ends_adoption, Fault::CutOffAfter);
        scene.apply(&change).await;
        scene.eventually("the adoption", async || scene.relay().has_fired().then_some(())).await;

        let upgrade = [workload(kind, "web", 2, "app=site").with_image("app:2")];
        scene.kubectl_with("apply --server-side --field-manager=user", &upgrade).await.unwrap();
        scene.operator().restart().await;
        scene.completed("web").await;
        scene.until_up(&upgrade).await;
        scene.assert_as_written(&upgrade).await;
        // The roll of a StatefulSet or DaemonSet takes one pod at a time.
        Seen::by(&witness, &scene).await.endpoints_at_least("web", pods - usize::from(kind != "Deployment"));
    })));
}
