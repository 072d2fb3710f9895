//! A drain never gets more from a budget than it would have, and a roll stops no pod that could not come back.

use serde_json::{Value, json};
use stage::manifests::*;

use crate::{Seen, assert_mentions, story};

fn budget(limit: Value) -> Value {
    disruption_budget("all", "tier=data", 0).with_spec(json!({"minAvailable": null})).with_spec(limit)
}

async fn until_it_allows(scene: &stage::Scene, evictions: i64) {
    let allows = |budget: &Value| budget["status"]["disruptionsAllowed"] == evictions;
    scene.until("PodDisruptionBudget", "all", &format!("to allow {evictions}"), allows).await;
}

fn of_a(kind: &str) -> Value {
    in_place("a", "name=a,tier=data").with_spec(json!({"workloadRef": {"kind": kind}}))
}

fn workloads(kind: &str) -> Vec<Value> {
    let own = workload(kind, "a", 3, "app=a,tier=data");
    vec![own, workload("StatefulSet", "b", 3, "app=b,tier=data")]
}

#[test]
fn a_budget_over_several_workloads_holds_through_the_hand_over() {
    for (kind, limit) in [
        ("StatefulSet", json!({"maxUnavailable": 1})),
        ("StatefulSet", json!({"minAvailable": "80%"})),
        ("Deployment", json!({"maxUnavailable": 1})),
    ] {
        story(async |mut scene| {
            scene.given(&[workloads(kind), vec![budget(limit)]].concat()).await;
            until_it_allows(&scene, 1).await;
            let witness = scene.witness().await;
            scene.migrate_until(&of_a(kind), "Swap").await;
            scene.operator().restart().await;
            scene.completed("a").await;
            until_it_allows(&scene, 1).await;
            assert_eq!(
                Seen::by(&witness, &scene).await.replaced(0).report.most_evictions["all"],
                1,
                "{kind}"
            );
        });
    }
}

#[test]
fn a_stateful_set_gets_its_pod_back_if_the_hold_is_refused() {
    story(async |mut scene| {
        scene.given(&[workloads("StatefulSet"), vec![budget(json!({"maxUnavailable": 1}))]].concat()).await;
        let parks = |write: &sandbox::Relayed| write.path.contains("/pods/") && write.body.contains("$patch");
        scene.relay().inject_when(parks, sandbox::Fault::CutOffAfter);
        let witness = scene.witness().await;
        scene.apply(&of_a("StatefulSet")).await;
        until_it_allows(&scene, 0).await;
        scene.set_mode("a", "Abort").await;
        scene.operator().restart().await;
        scene.phase("a", "Aborted").await;
        scene.assert_no_traces().await;
        scene.until_up(&workloads("StatefulSet")).await;
        until_it_allows(&scene, 1).await;
        Seen::by(&witness, &scene).await.replaced(0);
    });
}

#[test]
fn a_daemon_set_under_a_shared_budget_that_counts_replicas_waits_for_a_number() {
    story(async |scene| {
        scene.given(&[workloads("DaemonSet"), vec![budget(json!({"maxUnavailable": 1}))]].concat()).await;
        let witness = scene.witness().await;
        scene.apply(&of_a("DaemonSet")).await;
        assert_mentions(
            &scene.stalled("a", "InvalidBudget").await,
            &["PodDisruptionBudget all", "minAvailable"],
        );
        scene.apply(&budget(json!({"minAvailable": 6}))).await;
        scene.completed("a").await;
        Seen::by(&witness, &scene).await.replaced(0);
    });
}

fn roll(surge: usize) -> Value {
    let budget = json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": 1}});
    migration("a", "name=a,tier=data").with_spec(json!({"strategy": budget}))
}

#[test]
fn a_roll_keeps_the_replicas_that_a_budget_counts_from() {
    story(async |scene| {
        scene.given(&[deployment("a", 4, "app=a,tier=data"), budget(json!({"maxUnavailable": 1}))]).await;
        scene.apply(&roll(0)).await;
        assert_mentions(&scene.stalled("a", "InvalidBudget").await, &["PodDisruptionBudget all", "maxSurge"]);
        until_it_allows(&scene, 1).await;
        let witness = scene.witness().await;
        scene.migrate(&roll(1)).await;
        assert_eq!(Seen::by(&witness, &scene).await.report.fewest_spared["all"], 3);
    });
}

#[test]
fn a_roll_stops_no_pod_where_no_new_one_is_admitted() {
    for surge in [0, 1] {
        story(async |scene| {
            scene.given(&[service("a", "tier=data"), deployment("a", 4, "app=a,tier=data")]).await;
            let enforce = "pod-security.kubernetes.io/enforce=restricted";
            scene.kubectl(&format!("label namespace {} {enforce}", scene.namespace)).await;
            let trial = [pod("trial", "a=b")];
            let refused = async || scene.kubectl_with("create --dry-run=server", &trial).await.err();
            scene.eventually("Pod Security to hold", refused).await;
            let witness = scene.witness().await;
            scene.apply(&roll(surge)).await;
            assert_mentions(&scene.stalled("a", "PodsRefused").await, &["PodSecurity", "InPlace"]);
            scene.set_mode("a", "Abort").await;
            scene.phase("a", "Aborted").await;
            Seen::by(&witness, &scene).await.endpoints_at_least("a", 4).replaced(0);
        });
    }
}
