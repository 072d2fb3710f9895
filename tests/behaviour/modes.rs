//! Plan, Pause, Abort, deletion, the deadline and the time to live.

use serde_json::{Value, json};
use stage::Scene;
use stage::manifests::*;

use crate::{Seen, assert_mentions, story, story_for_each_strategy};

/// Returns with one pod moved and the next one unready, until readiness is released.
pub async fn stop_half_way(scene: &Scene, migration: &Value) {
    let old = scene.pod_uids().await;
    scene.stage.hold_readiness(&scene.namespace, true);
    scene.stage.allow_ready(&scene.namespace, 1);
    scene.apply(migration).await;
    scene
        .eventually("one pod to be replaced and the next to start", async || {
            let now = scene.pod_uids().await;
            (old.difference(&now).count() == 1 && now.difference(&old).count() == 2).then_some(())
        })
        .await;
}

async fn given_a_shop(scene: &Scene) -> Vec<Value> {
    let objects =
        [service("web", "app=web"), disruption_budget("web", "app=web", 1), deployment("web", 3, "app=web")];
    scene.given(&objects).await;
    specs(scene).await
}

async fn specs(scene: &Scene) -> Vec<Value> {
    let mut all = Vec::new();
    for kind in ["Service", "PodDisruptionBudget", "Deployment"] {
        all.extend(
            scene.list(kind).await.iter().map(|object| json!([object["metadata"]["uid"], object["spec"]])),
        );
    }
    all
}

#[test]
fn plan_writes_only_its_own_status() {
    story(async |scene| {
        given_a_shop(&scene).await;
        scene.given(&[pod("stray", "app=web")]).await;
        scene.apply(&migration("web", "app=site").with_spec(json!({"mode": "Plan"}))).await;
        let plan = &scene.phase("web", "Planned").await["status"]["plan"];
        assert_eq!(plan["targets"][0]["setLabels"], labels("app=site"));
        assert_eq!(plan["orphans"][0]["name"], "stray");
        assert_mentions(
            &plan["dependents"].to_string(),
            &["Service", "PodDisruptionBudget", "app=web -> app=site"],
        );
        assert_mentions(&plan["blockers"].to_string(), &["DependentAmbiguous", "Pod stray"]);
        assert!(
            scene.relay().writes().iter().all(|write| write.path.ends_with("/selectormigrations/web/status"))
        );

        scene.delete("Pod", "stray").await;
        scene.set_mode("web", "Run").await;
        scene.completed("web").await;
    });
}

#[test]
fn pause_holds_the_roll_until_it_is_resumed() {
    story(async |scene| {
        given_a_shop(&scene).await;
        let witness = scene.witness().await;
        stop_half_way(&scene, &migration("web", "app=site")).await;
        scene.set_mode("web", "Pause").await;
        scene.phase("web", "Paused").await;
        let pods = scene.pod_uids().await;
        scene.stage.hold_readiness(&scene.namespace, false);
        scene
            .until("SelectorMigration", "web", "to count the ready pod", |m| m["status"]["progress"] == "2/3")
            .await;
        assert_eq!(scene.pod_uids().await, pods);

        scene.set_mode("web", "Run").await;
        scene.completed("web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 3).live_at_most(4).replaced(3);
    });
}

/// The workload is the one with this UID, and nothing of ours keeps it from scaling, rolling or going.
pub async fn assert_ordinary(scene: &Scene, kind: &str, uid: &Value) {
    let web = scene.get(kind, "web").await;
    let found = [&web["metadata"]["uid"], &web["metadata"]["finalizers"], &web["spec"]["paused"]];
    assert_eq!(found, [uid, &Value::Null, &Value::Null], "{}", scene.namespace);
    for set in scene.list("ReplicaSet").await {
        assert!(!set["metadata"]["ownerReferences"].to_string().contains("Namespace"), "{set}");
    }
}

#[test]
fn a_pause_while_the_last_checks_fail_still_stands_when_they_pass() {
    story_for_each_strategy(async |mut scene, strategy| {
        // The sibling has the ReplicaSets parked.
        let sibling = deployment("sibling", 0, "suite=shop");
        scene.given(&[service("web", "app=web"), deployment("web", 2, "suite=shop,app=web")]).await;
        scene.given(&[sibling]).await;
        let (witness, web) = (scene.witness().await, scene.get("Deployment", "web").await);
        scene
            .migrate_until(&migration("web", "suite=shop,app=site").with_strategy(strategy), "ClaimSource")
            .await;
        scene.apply(&network_policy("late", "app=web")).await;
        scene.operator().restart().await;
        scene.stalled("web", "NetworkPolicyBlocked").await;
        assert_eq!(scene.get("SelectorMigration", "web").await["status"]["step"], "AwaitLastChecks");

        scene.set_mode("web", "Pause").await;
        scene.delete("NetworkPolicy", "late").await;
        scene.phase("web", "Paused").await;
        assert_ordinary(&scene, "Deployment", &web["metadata"]["uid"]).await;
        scene.set_mode("web", "Run").await;
        scene.completed("web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced_by(strategy, 2);
    });
}

#[test]
fn abort_of_a_replacement_that_never_gets_ready_leaves_the_same_deployment_and_pods() {
    story(async |scene| {
        let (before, pods) = (given_a_shop(&scene).await, scene.pod_uids().await);
        let witness = scene.witness().await;
        scene.stage.hold_readiness(&scene.namespace, true);
        scene.apply(&migration("web", "app=site").with_spec(json!({"progressDeadlineSeconds": 3}))).await;
        scene.eventually("a new pod", async || (scene.pods().await.len() == 4).then_some(())).await;
        assert_mentions(&scene.stalled("web", "ProgressDeadlineExceeded").await, &["keep serving"]);
        scene.set_mode("web", "Abort").await;
        scene.phase("web", "Aborted").await;

        scene.assert_no_traces().await;
        assert_eq!((specs(&scene).await, scene.pod_uids().await), (before, pods));
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 3).replaced(1);
        scene.apply(&deployment("web", 4, "app=web")).await;
    });
}

fn deleting_half_way_restores_everything(cascade: &str) {
    story(async |scene| {
        let before = given_a_shop(&scene).await;
        let witness = scene.witness().await;
        stop_half_way(&scene, &migration("web", "app=site")).await;
        scene.kubectl(&format!("delete selmig web --wait=false --cascade={cascade}")).await;
        scene.phase("web", "Aborting").await;
        scene.stage.hold_readiness(&scene.namespace, false);
        scene.gone("SelectorMigration", "web").await;

        scene.assert_no_traces().await;
        assert_eq!(specs(&scene).await, before);
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 3).live_at_most(4);
    });
}

#[test]
fn background_deletion_restores_everything() {
    deleting_half_way_restores_everything("background");
}

#[test]
fn foreground_deletion_restores_everything() {
    deleting_half_way_restores_everything("foreground");
}

#[test]
fn abort_after_the_source_is_deleted_finishes_forward_and_says_so() {
    story(async |mut scene| {
        given_a_shop(&scene).await;
        let witness = scene.witness().await;
        scene.migrate_until(&in_place("web", "app=site"), "MovePods").await;
        scene.set_mode("web", "Abort").await;
        scene.operator().restart().await;
        assert_eq!(scene.completed("web").await["status"]["conditions"][0]["reason"], "FinishedForward");
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 3).replaced(0);
    });
}

async fn orphan_half_way(scene: &Scene) {
    scene.given(&[service("web", "app=web"), deployment("web", 3, "app=web")]).await;
    stop_half_way(scene, &migration("web", "app=site")).await;
    scene.kubectl("delete deploy/web --cascade=orphan").await;
    scene.stalled("web", "WorkloadDeleted").await;
    scene.stage.hold_readiness(&scene.namespace, false);
}

#[test]
fn abort_leaves_the_replica_set_of_an_orphaned_source_fit_for_its_manifest() {
    story(async |scene| {
        orphan_half_way(&scene).await;
        let witness = scene.witness().await;
        scene.set_mode("web", "Abort").await;
        scene.phase("web", "Aborted").await;
        scene.assert_no_traces().await;
        scene.given(&[deployment("web", 3, "app=web")]).await;
        assert_eq!(scene.list("ReplicaSet").await.len(), 1, "it rolled");
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2);
    });
}

#[test]
fn abort_does_not_roll_a_deployment_that_took_over_from_an_orphaned_source() {
    story(async |scene| {
        orphan_half_way(&scene).await;
        scene.apply(&deployment("web", 3, "app=web")).await;
        let revision =
            |web: Value| web["metadata"]["annotations"]["deployment.kubernetes.io/revision"].clone();
        let before = revision(scene.settled("Deployment", "web").await);
        scene.set_mode("web", "Abort").await;
        scene.phase("web", "Aborted").await;
        // Once this is counted, the Deployment's controller has seen what the abort did to its ReplicaSets.
        scene.given(&[deployment("web", 4, "app=web")]).await;
        assert_eq!(revision(scene.get("Deployment", "web").await), before);
    });
}

#[test]
fn an_expired_migration_can_be_created_again_and_changes_nothing() {
    story(async |scene| {
        given_a_shop(&scene).await;
        scene.migrate(&in_place("web", "app=site")).await;
        scene.patch("SelectorMigration", "web", json!({"spec": {"ttlSecondsAfterFinished": 1}})).await;
        scene.gone("SelectorMigration", "web").await;

        let earlier = scene.relay().writes().len();
        let again = scene.migrate(&in_place("web", "app=site")).await;
        assert_eq!(again["status"]["conditions"][0]["reason"], "AlreadyMigrated");
        assert!(scene.relay().writes()[earlier..].iter().all(|write| write.path.ends_with("/web/status")));
    });
}
