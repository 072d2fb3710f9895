//! Bad input is refused by the schema or stalls with its cause, and nothing is lost.

use serde_json::json;
use stage::manifests::*;

use crate::{Seen, assert_mentions, story};

#[test]
fn the_schema_refuses_what_can_never_work() {
    story(async |scene| {
        let select = |selector| json!({"selector": selector});
        let target = |name: &str| json!({"name": name});
        for (spec, expected) in [
            (select(json!({"matchLabels": null})), "must not be empty"),
            (select(json!(null)), "give a selector"),
            (select(json!({"matchLabels": {"a b": "c"}})), "a label key"),
            (select(json!({"matchLabels": {"a": "b,c=d"}})), "should match"),
            (select(json!({"matchLabels": {"pod-template-hash": "a"}})), "reserved"),
            (
                select(json!({"matchExpressions": [{"key": "reselect.io/x", "operator": "Exists"}]})),
                "reserved",
            ),
            (select(json!({"matchExpressions": [{"key": "a", "operator": "In"}]})), "need values"),
            (json!({"podLabels": {"set": {"a": "b"}, "remove": ["a"]}}), "both set and remove"),
            (json!({"strategy": {"rollingUpdate": {"maxSurge": "0%", "maxUnavailable": 0}}}), "both be 0"),
            (json!({"strategy": {"rollingUpdate": {"maxSurge": "lots"}}}), "a count"),
            (json!({"targets": [target("a"), target("a")]}), "uplicate"),
            (json!({"targets": (0..65).map(|n| target(&format!("t{n}"))).collect::<Vec<_>>()}), "at most 64"),
            (json!({"targets": [target("a")], "workloadRef": {"kind": "DaemonSet"}}), "only a Deployment"),
            (json!({"workloadRef": {"name": "../x"}}), "should match"),
        ] {
            let refusal =
                scene.stage.create(&scene.namespace, &migration("web", "app=site").with_spec(spec)).await;
            assert_mentions(&format!("{:#}", refusal.unwrap_err()), &[expected]);
        }
    });
}

#[test]
fn the_change_itself_is_immutable_and_so_is_abort() {
    story(async |scene| {
        scene.apply(&migration("web", "app=site").with_spec(json!({"mode": "Abort"}))).await;
        for spec in [
            json!({"workloadRef": {"name": "other"}}),
            json!({"selector": {"matchLabels": {"app": "other"}}}),
            json!({"podLabels": {"set": {"a": "b"}}}),
            json!({"targets": [{"name": "a"}]}),
            json!({"mode": "Run"}),
        ] {
            let refusal =
                scene.stage.patch(&scene.namespace, "SelectorMigration", "web", &json!({"spec": spec})).await;
            assert_mentions(&format!("{:#}", refusal.unwrap_err()), &["is immutable"]);
        }
    });
}

#[test]
fn a_missing_workload_stalls_until_it_is_there() {
    story(async |scene| {
        scene.apply(&migration("web", "app=site")).await;
        assert_mentions(&scene.stalled("web", "WorkloadNotFound").await, &["Deployment web", "Create it"]);
        scene.apply(&deployment("web", 1, "app=web")).await;
        scene.completed("web").await;
    });
}

#[test]
fn impossible_changes_stall_and_touch_nothing() {
    story(async |scene| {
        let recreate = json!({"strategy": {"type": "Recreate", "rollingUpdate": null}});
        let owner = scene
            .apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "boss"}}))
            .await;
        scene
            .given(&[
                deployment("web", 1, "app=web"),
                deployment("single", 1, "app=single").with_spec(recreate),
                deployment("owned", 1, "app=owned").with(controlled_by(&owner)),
            ])
            .await;
        let unmet = json!({"selector": {"matchExpressions": [{"key": "tier", "operator": "Exists"}]}});
        let targets = |targets| json!({"targets": targets});
        let overlapping =
            json!([{"name": "a", "matchLabels": {"x": "1"}}, {"name": "b", "matchLabels": {"y": "1"}}]);
        let no_room = json!({"strategy": {"rollingUpdate": {"maxSurge": 0}}});
        for (migration, reason, named) in [
            (migration("web", "").with_spec(unmet), "SelectorMismatch", "no label tier"),
            (migration("single", "app=x").with_strategy("RollingUpdate"), "StrategyUnsupported", "Recreate"),
            (migration("web", "app=x").with_spec(no_room), "InvalidBudget", "both 0"),
            (migration("web", "").with_spec(targets(overlapping)), "TargetsOverlap", "targets a"),
            (
                migration("web", "").with_spec(targets(json!([{"name": "single"}]))),
                "NameTaken",
                "Deployment single",
            ),
            (
                migration("owned", "").with_spec(targets(json!([{"name": "free"}]))),
                "WorkloadOwned",
                "ConfigMap boss",
            ),
        ] {
            let name = reason.to_lowercase();
            scene.apply(&migration.with(json!({"metadata": {"name": name}}))).await;
            assert_mentions(&scene.stalled(&name, reason).await, &[named]);
        }
        assert!(scene.relay().writes().iter().all(|write| write.path.ends_with("/status")));
    });
}

#[test]
fn a_second_migration_of_one_workload_waits_its_turn() {
    story(async |scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        let witness = scene.witness().await;
        crate::modes::stop_half_way(&scene, &migration("web", "app=site")).await;
        scene.apply(&in_place("web", "app=third").with(json!({"metadata": {"name": "second"}}))).await;
        assert_mentions(&scene.stalled("second", "MigrationInProgress").await, &["SelectorMigration web"]);
        scene.stage.hold_readiness(&scene.namespace, false);
        scene.completed("second").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(2);
        assert_eq!(scene.get("Service", "web").await["spec"]["selector"], labels("app=third"));
    });
}

#[test]
fn a_foreign_finalizer_stalls_until_it_is_removed() {
    story(async |scene| {
        scene
            .given(&[deployment("web", 1, "app=web")
                .with(json!({"metadata": {"finalizers": ["example.com/keep"]}}))])
            .await;
        scene.apply(&migration("web", "app=site")).await;
        assert_mentions(&scene.stalled("web", "ForeignFinalizer").await, &["example.com/keep", "Remove it"]);
        scene.apply(&deployment("web", 1, "app=web")).await;
        scene.completed("web").await;
    });
}

#[test]
fn a_quota_that_forbids_the_surge_stalls_until_the_budget_fits() {
    story(async |scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        crate::quotas::limit(&scene, "pods", "2").await;
        let pods = scene.pod_uids().await;
        scene.apply(&migration("web", "app=site")).await;
        assert_mentions(&scene.stalled("web", "QuotaExceeded").await, &["tight", "maxSurge"]);
        assert_eq!(scene.pod_uids().await, pods);
        let budget = json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}});
        scene.patch("SelectorMigration", "web", budget).await;
        scene.completed("web").await;
    });
}

async fn ban_the_image(scene: &stage::Scene, kind: &str) {
    let other_image = "object.spec.template.spec.containers[0].image != 'app:1'";
    scene.allow_only(&["CREATE"], other_image, workload(kind, "other", 1, "a=b")).await;
}

#[test]
fn a_policy_against_selecting_by_hash_gets_the_bridge_label() {
    story(async |scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        let no_hash = "!has(object.spec.ports) || !('pod-template-hash' in object.spec.selector)";
        scene.allow_only(&["CREATE", "UPDATE"], no_hash, service("other", "pod-template-hash=a")).await;
        let witness = scene.witness().await;
        scene.migrate(&in_place("web", "app=site")).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}

#[test]
fn a_revision_that_could_not_be_created_again_stalls_before_anything_moves() {
    story(async |scene| {
        scene.given(&[deployment("web", 1, "app=web")]).await;
        scene.given(&[deployment("web", 1, "app=web").with_image("app:2")]).await;
        ban_the_image(&scene, "ReplicaSet").await;
        scene.apply(&in_place("web", "app=site")).await;
        assert_mentions(&scene.stalled("web", "RequestRefused").await, &["create ReplicaSet web-", "banned"]);
        assert!(scene.relay().writes().iter().all(|write| write.path.ends_with("/status")));
    });
}

#[test]
fn a_workload_that_a_new_policy_would_not_take_back_is_never_deleted() {
    story(async |scene| {
        scene.given(&[deployment("web", 2, "app=web")]).await;
        crate::modes::stop_half_way(&scene, &migration("web", "app=site")).await;
        ban_the_image(&scene, "Deployment").await;
        scene.stage.hold_readiness(&scene.namespace, false);
        assert_mentions(&scene.stalled("web", "RequestRefused").await, &["create Deployment web:", "banned"]);
        assert!(scene.get("Deployment", "web").await["metadata"]["deletionTimestamp"].is_null());
    });
}

#[test]
fn an_orphaning_delete_of_a_workload_whose_hold_is_stalled_is_not_taken_for_ours() {
    story(async |mut scene| {
        scene.given(&[deployment("web", 1, "app=web")]).await;
        let witness = scene.witness().await;
        scene.migrate_until(&in_place("web", "app=site"), "ClaimSource").await;
        scene.apply(&network_policy("fence", "app=web")).await;
        scene.operator().restart().await;
        scene.stalled("web", "NetworkPolicyBlocked").await;
        scene.kubectl("delete deploy/web --cascade=orphan --wait=false").await;
        scene.stalled("web", "WorkloadDeleted").await;
        scene.set_mode("web", "Abort").await;
        scene.phase("web", "Aborted").await;
        scene.gone("Deployment", "web").await;
        Seen::by(&witness, &scene).await.replaced(0);
    });
}

#[test]
fn one_malformed_migration_stops_no_other() {
    story(async |scene| {
        scene.given(&[deployment("web", 1, "app=web")]).await;
        let broken = json!({"spec": {"mode": "Plan"}});
        scene.apply(&migration("broken", "a=b").with(broken)).await;
        scene.kubectl(r#"patch selmig broken --subresource=status --type=merge -p {"status":{"step":"NoSuchStep"}}"#).await;
        scene.set_mode("broken", "Run").await;
        assert_mentions(&scene.stalled("broken", "SnapshotUnusable").await, &["NoSuchStep"]);
        scene.migrate(&migration("web", "app=site")).await;
    });
}
