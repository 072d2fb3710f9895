//! InPlace on StatefulSets and DaemonSets.

use futures::future::join_all;
use serde_json::{Value, json};
use stage::manifests::*;

use crate::{Seen, assert_mentions, run, shared_stage, story};

fn migration_of(kind: &str, selector: &str) -> Value {
    migration("web", selector).with_spec(json!({"workloadRef": {"kind": kind}}))
}

fn history_undo_and_later_rolls_work(kind: &str) {
    story(async |scene| {
        let port = json!({"ports": [{"containerPort": 80, "hostPort": if kind == "DaemonSet" { 8080 } else { 8081 }}]});
        let version = |selector, image| {
            workload(kind, "web", 4, selector)
                .with_pod_spec(json!({"containers": [container(image).with(port.clone())]}))
        };
        for image in ["app:1", "app:2"] {
            scene.given(&[service("web", "app=web"), version("app=web", image)]).await;
        }
        let history = scene.kubectl(&format!("rollout history {kind}/web")).await;
        let witness = scene.witness().await;
        scene.migrate(&migration_of(kind, "app=site")).await;
        scene.settled(kind, "web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 4).replaced(0);
        assert_eq!(scene.kubectl(&format!("rollout history {kind}/web")).await, history);

        scene.given(&[version("app=site", "app:3")]).await;
        assert_eq!(scene.images().await, ["app:3"; 4]);
        scene.kubectl(&format!("rollout undo {kind}/web --to-revision=1")).await;
        scene.settled(kind, "web").await;
        assert_eq!(scene.images().await, ["app:1"; 4]);
        Seen::by(&witness, &scene).await.live_at_most(4).replaced(8);
    });
}

#[test]
fn a_stateful_set_keeps_its_history_and_rolls_normally_afterwards() {
    history_undo_and_later_rolls_work("StatefulSet");
}

#[test]
fn a_daemon_set_keeps_its_history_and_rolls_normally_afterwards() {
    history_undo_and_later_rolls_work("DaemonSet");
}

#[test]
fn a_revision_that_the_deleted_stateful_set_makes_again_restarts_no_pod() {
    story(async |mut scene| {
        scene.given(&[workload("StatefulSet", "web", 1, "app=web")]).await;
        let (witness, revision) = (scene.witness().await, scene.names("ControllerRevision").await.remove(0));
        let path = format!("/controllerrevisions/{revision}");
        scene.relay().inject_when(
            move |write| write.method == "DELETE" && write.path.ends_with(&path),
            sandbox::Fault::CutOffAfter,
        );
        scene.apply(&migration_of("StatefulSet", "app=site")).await;
        scene.relay().fired().await;
        scene.kubectl("annotate statefulset/web wakes=controller").await;
        scene.until("ControllerRevision", &revision, "to be made again", |_| true).await;

        scene.operator().restart().await;
        scene.completed("web").await;
        scene.settled("StatefulSet", "web").await;
        Seen::by(&witness, &scene).await.replaced(0);
    });
}

#[test]
fn a_stale_daemon_set_pod_does_not_count_as_updated() {
    story(async |scene| {
        let agent = |image| {
            workload("DaemonSet", "web", 4, "app=web")
                .with_image(image)
                .with_spec(json!({"updateStrategy": {"type": "OnDelete"}}))
        };
        scene.given(&[agent("app:1")]).await;
        scene.apply(&agent("app:2")).await;
        scene
            .until("DaemonSet", "web", "to see the image", |set| set["status"]["observedGeneration"] == 2)
            .await;
        scene.migrate(&migration_of("DaemonSet", "app=site")).await;
        scene.patch("DaemonSet", "web", json!({"spec": {"updateStrategy": {"type": "RollingUpdate"}}})).await;
        scene.settled("DaemonSet", "web").await;
        assert_eq!(scene.images().await, ["app:2"; 4]);
    });
}

#[test]
fn ordinals_a_partition_and_per_pod_services_survive() {
    story(async |scene| {
        let set = workload("StatefulSet", "web", 3, "app=web").with_spec(
            json!({"ordinals": {"start": 5}, "updateStrategy": {"rollingUpdate": {"partition": 2}}}),
        );
        let headless = service("web", "app=web").with_spec(json!({"clusterIP": "None"}));
        scene
            .given(&[
                headless,
                service("leader", "app=web,statefulset.kubernetes.io/pod-name=web-5"),
                set.clone(),
            ])
            .await;
        scene.apply(&set.with_image("app:2")).await;
        let split =
            |set: &Value| set["status"]["updatedReplicas"] == 1 && set["status"]["availableReplicas"] == 3;
        scene.until("StatefulSet", "web", "to update one pod", split).await;
        scene.endpoints_settled().await;
        let (witness, before) = (scene.witness().await, scene.images().await);
        scene.migrate(&migration_of("StatefulSet", "app=site")).await;

        let seen = Seen::by(&witness, &scene).await;
        seen.endpoints_at_least("web", 3).endpoints_at_least("leader", 1).replaced(0);
        assert_eq!(seen.report.most_endpoints["leader"], 1);
        scene.delete("Pod", "web-5").await;
        scene
            .until("Pod", "web-5", "to come back", |pod| pod["metadata"]["deletionTimestamp"].is_null())
            .await;
        assert_eq!(scene.images().await, before, "below the partition a pod comes back as it was");
    });
}

#[test]
fn claims_survive_and_keep_each_retention_policy() {
    let policies = [("Retain", "Retain"), ("Delete", "Retain"), ("Retain", "Delete"), ("Delete", "Delete")];
    run(join_all(crate::faults::sample("policies", 2, policies.into()).into_iter().map(
        async |(deleted, scaled)| {
            let scene = shared_stage().await.scene(&format!("claims-{deleted}-{scaled}")).await;
            let claim =
                json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
            scene
                .given(&[workload("StatefulSet", "web", 2, "app=web").with_spec(json!({
                    "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
                    "persistentVolumeClaimRetentionPolicy": {"whenDeleted": deleted, "whenScaled": scaled},
                }))])
                .await;
            let claims = async || -> Vec<_> {
                let all = scene.list("PersistentVolumeClaim").await.into_iter();
                all.filter(|c| c["metadata"]["deletionTimestamp"].is_null())
                    .map(|c| c["metadata"]["uid"].clone())
                    .collect()
            };
            let (witness, before) = (scene.witness().await, claims().await);
            scene.migrate(&migration_of("StatefulSet", "app=site")).await;
            Seen::by(&witness, &scene).await.replaced(0);
            assert_eq!((claims().await, before.len()), (before, 2));

            let set = scene.settled("StatefulSet", "web").await;
            let owner = if deleted == "Delete" { set["metadata"]["uid"].clone() } else { Value::Null };
            let owned = |claim: &Value| claim["metadata"]["ownerReferences"][0]["uid"] == owner;
            scene.until("PersistentVolumeClaim", "data-web-1", "to have the policy's owner", owned).await;
        },
    )));
}

#[test]
fn a_controller_that_could_take_the_ownerless_pods_blocks() {
    story(async |scene| {
        scene
            .given(&[
                workload("DaemonSet", "web", 4, "tier=node,app=web"),
                workload("DaemonSet", "other", 4, "tier=node"),
            ])
            .await;
        scene.apply(&migration_of("DaemonSet", "tier=node,app=site")).await;
        assert_mentions(&scene.stalled("web", "PodsWouldBeStolen").await, &["DaemonSet other"]);
    });
}

#[test]
fn a_daemon_set_pod_on_a_node_that_no_longer_wants_it_does_not_hang_the_migration() {
    run(async {
        let scene = stage::Stage::start(crate::BINARY).await.scene("misscheduled").await;
        scene.given(&[workload("DaemonSet", "web", 4, "app=web")]).await;
        scene.kubectl("taint node node-0 dedicated=db:NoSchedule").await;
        scene.patch("DaemonSet", "web", json!({"spec": {"revisionHistoryLimit": 5}})).await;
        scene.until("DaemonSet", "web", "to notice", |set| set["status"]["numberMisscheduled"] == 1).await;
        let witness = scene.witness().await;
        scene.migrate(&migration_of("DaemonSet", "app=site")).await;
        Seen::by(&witness, &scene).await.replaced(0);
    });
}

#[test]
fn a_pod_that_the_user_took_out_for_debugging_stays_out() {
    story(async |scene| {
        scene.given(&[workload("DaemonSet", "web", 4, "app=web")]).await;
        let name = scene.names("Pod").await.remove(0);
        scene.patch("Pod", &name, json!({"metadata": {"labels": {"app": "debug"}}})).await;
        scene.eventually("its replacement", async || (scene.pods().await.len() == 5).then_some(())).await;
        scene.settled("DaemonSet", "web").await;
        scene.migrate(&migration_of("DaemonSet", "app=site")).await;
        assert_eq!(scene.get("Pod", &name).await["metadata"]["labels"]["app"], "debug");
    });
}

#[test]
fn one_that_the_user_deletes_just_before_we_would_is_not_brought_back() {
    story(async |mut scene| {
        scene.given(&[workload("StatefulSet", "web", 1, "app=web")]).await;
        scene
            .relay()
            .inject_when(|write| write.body.contains("reselect.io/hold"), sandbox::Fault::CutOffAfter);
        scene.apply(&migration_of("StatefulSet", "app=site")).await;
        scene.relay().fired().await;
        scene
            .kubectl(
                r#"patch selmig/web --subresource=status --type=merge -p {"status":{"step":"HoldSource"}}"#,
            )
            .await;
        scene.delete("StatefulSet", "web").await;
        scene.operator().restart().await;
        scene.stalled("web", "WorkloadDeleted").await;
        scene.set_mode("web", "Abort").await;
        scene.gone("StatefulSet", "web").await;
    });
}
