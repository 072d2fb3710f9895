//! InPlace on Deployments.

use serde_json::{Value, json};
use stage::manifests::*;

use crate::{Seen, assert_mentions, story};

#[test]
fn it_is_the_default_for_recreate_and_a_later_image_rolls_normally() {
    story(async |scene| {
        let single = |selector| {
            deployment("web", 1, selector)
                .with_spec(json!({"strategy": {"type": "Recreate", "rollingUpdate": null}}))
        };
        scene.given(&[service("web", "app=web"), single("app=web")]).await;
        let witness = scene.witness().await;
        assert_eq!(scene.migrate(&migration("web", "app=site")).await["status"]["strategy"], "InPlace");
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 1).replaced(0);
        scene.given(&[single("app=site").with_image("app:2")]).await;
        Seen::by(&witness, &scene).await.live_at_most(1).replaced(1);
    });
}

#[test]
fn a_rollout_under_way_goes_on_afterwards() {
    story(async |scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 3, "app=web")]).await;
        scene.stage.hold_readiness(&scene.namespace, true);
        scene.apply(&deployment("web", 3, "app=web").with_image("app:2")).await;
        scene.until("Deployment", "web", "to surge", |web| web["status"]["replicas"] == 4).await;
        let witness = scene.witness().await;
        scene.migrate(&in_place("web", "app=site")).await;
        Seen::by(&witness, &scene).await.live_at_most(4).replaced(0);

        // From here the surge is Kubernetes' own, which it sometimes overshoots.
        scene.stage.hold_readiness(&scene.namespace, false);
        scene.settled("Deployment", "web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 3).started_and_stopped(2, 3);
    });
}

#[test]
fn each_pod_is_patched_once_and_a_users_own_hash_term_stays() {
    story(async |mut scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        let pinned = scene.hash_label().await;
        scene.given(&[service("pinned", &format!("app=web,{pinned}"))]).await;
        let witness = scene.witness().await;
        scene.migrate_until(&in_place("web", "app=site"), "BridgeByHash").await;
        scene.given(&[service("late", &format!("app=web,{pinned}"))]).await;
        scene.operator().restart().await;
        scene.phase("web", "Complete").await;

        let seen = Seen::by(&witness, &scene).await;
        seen.endpoints_at_least("web", 2).endpoints_at_least("pinned", 2).replaced(0);
        assert_eq!(seen.report.label_changes_per_pod_max, 1);
        assert_eq!(scene.get("Service", "web").await["spec"]["selector"], labels("app=site"));
        for name in ["pinned", "late"] {
            assert_eq!(
                scene.get("Service", name).await["spec"]["selector"],
                labels(&format!("app=site,{pinned}"))
            );
        }
    });
}

#[test]
fn a_pod_taken_out_of_service_gets_no_traffic_though_it_kept_its_hash() {
    story(async |scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        scene.given(&[pod("debugged", &scene.hash_label().await)]).await;
        let witness = scene.witness().await;
        scene.migrate(&in_place("web", "app=site")).await;
        let seen = Seen::by(&witness, &scene).await;
        assert_eq!(seen.endpoints_at_least("web", 2).replaced(0).report.most_endpoints["web"], 2);
    });
}

#[test]
fn a_network_policy_that_comes_after_the_hash_was_chosen_still_gets_the_label() {
    story(async |mut scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        let witness = scene.witness().await;
        let bridges = |write: &sandbox::Relayed| write.path.ends_with("/services/web");
        scene.relay().inject_when(bridges, sandbox::Fault::CutOffAfter);
        let follow = json!({"dependentPolicy": {"networkPolicies": "Update"}});
        scene.apply(&in_place("web", "app=site").with_spec(follow)).await;
        let by_hash = |web: &Value| web["spec"]["selector"]["pod-template-hash"].is_string();
        scene.until("Service", "web", "to select by hash", by_hash).await;
        let first = scene.apply(&network_policy("fence", "app=web")).await;
        scene.operator().restart().await;
        scene.completed("web").await;

        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
        let versions =
            scene.versions("networkpolicies", &first, &scene.get("NetworkPolicy", "fence").await).await;
        let specs = versions.iter().map(|policy| policy["spec"].to_string()).collect::<String>();
        assert!(specs.contains("reselect.io/bridge") && !specs.contains("pod-template-hash"), "{specs}");
    });
}

#[test]
fn a_pod_that_dies_during_the_hand_over_is_replaced() {
    story(async |mut scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 3, "app=web")]).await;
        let witness = scene.witness().await;
        scene.migrate_until(&in_place("web", "app=site"), "MovePods").await;
        scene.delete("Pod", &scene.names("Pod").await[0]).await;
        scene.operator().restart().await;
        scene.completed("web").await;
        scene.settled("Deployment", "web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).live_at_most(3).replaced(1);
    });
}

/// Another operator creates its Deployment between our release of the name and our create, as in a cluster
/// without the admission policy: that exempts our account.
async fn lose_the_name_to(scene: &mut stage::Scene, theirs: &Value) {
    scene.migrate_until_name_is_free(&in_place("web", "app=site"), "Deployment", "web").await;
    let create = "create --field-manager=sandbox --as=system:serviceaccount:reselect-system:reselect";
    scene.kubectl_with(create, std::slice::from_ref(theirs)).await.unwrap();
    scene.operator().restart().await;
}

#[test]
fn another_operator_that_wins_the_name_with_the_new_selector_adopts_the_pods() {
    story(async |mut scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        let witness = scene.witness().await;
        lose_the_name_to(&mut scene, &deployment("web", 2, "app=site")).await;
        scene.completed("web").await;
        scene.settled("Deployment", "web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}

#[test]
fn one_that_wins_it_with_the_old_selector_is_named_and_the_pods_serve_on() {
    story(async |mut scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        let witness = scene.witness().await;
        lose_the_name_to(&mut scene, &deployment("web", 2, "app=web")).await;
        assert_mentions(
            &scene.stalled("web", "NameTaken").await,
            &["\"sandbox\"", "app=web", "kubectl delete"],
        );
        assert_eq!(Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).report.pods_deleted, 0);

        scene.kubectl("delete deployment web --cascade=orphan").await;
        scene.completed("web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2);
    });
}

#[test]
fn the_plan_says_what_a_running_pod_keeps() {
    story(async |scene| {
        let own = json!({"labelSelector": {"matchLabels": labels("app=web")}, "topologyKey": "kubernetes.io/hostname"});
        let variable =
            json!({"name": "APP", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['app']"}}});
        let spec = json!({
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [own]}},
            "containers": [container("app:1").with(json!({"env": [variable]}))],
        });
        scene.given(&[deployment("web", 2, "app=web").with_pod_spec(spec)]).await;
        let witness = scene.witness().await;
        let done = scene.migrate(&in_place("web", "app=site")).await;
        let expected =
            ["required pod anti-affinity on app=web becomes app=site", "keep the old term", "variable APP"];
        assert_mentions(&done["status"]["plan"]["warnings"].to_string(), &expected);
        let web = scene.settled("Deployment", "web").await;
        assert_mentions(&web["spec"]["template"]["spec"]["affinity"].to_string(), &[r#""app":"site""#]);
        Seen::by(&witness, &scene).await.replaced(0);
    });
}

#[test]
fn giving_up_on_a_lost_name_leaves_no_replica_set_parked() {
    story(async |mut scene| {
        scene
            .given(&[deployment("web", 1, "suite=shop,app=web"), deployment("sibling", 0, "suite=shop")])
            .await;
        lose_the_name_to(&mut scene, &deployment("web", 0, "suite=shop,app=web")).await;
        scene.stalled("web", "NameTaken").await;
        scene.delete("Deployment", "sibling").await;
        scene.set_mode("web", "Abort").await;
        assert_eq!(scene.phase("web", "Aborted").await["status"]["conditions"][0]["reason"], "Abandoned");
        scene.assert_no_traces().await;
    });
}

#[test]
fn a_put_that_drops_the_finalizers_of_the_held_source_kills_no_pod() {
    crate::run(async {
        let stage = stage::Stage::start(crate::BINARY).await;
        let mut scene = stage.scene("dropped-finalizers").await;
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        let witness = scene.witness().await;
        // The garbage collector is the one to orphan the ReplicaSet, if it hears of the deletion in time.
        scene.migrate_until(&in_place("web", "app=site"), "ClaimSource").await;
        stage.delay_watch("deployments", std::time::Duration::from_secs(3600));
        scene.operator().restart().await;
        let waits =
            |m: &Value| m["status"]["conditions"].to_string().contains("waiting for the garbage collector");
        scene.until("SelectorMigration", "web", "to wait", waits).await;
        let owners = scene.list("ReplicaSet").await[0]["metadata"]["ownerReferences"].clone();
        assert_eq!(json!([owners[0]["kind"], owners[1]]), json!(["Namespace", null]));
        scene.patch("Deployment", "web", json!({"metadata": {"finalizers": null}})).await;
        stage.delay_watch("deployments", std::time::Duration::ZERO);
        scene.completed("web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}
