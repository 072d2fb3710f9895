//! Argo CD prunes what has its tracking label and no owner, so nothing of a workload may be in that state.

use futures::future::join_all;
use serde_json::json;
use stage::History;
use stage::manifests::*;

use super::TRACKING;
use crate::faults::sample;
use crate::{run, shared_scene};

#[test]
fn replica_sets_pods_and_revisions_have_an_owner_at_every_moment() {
    let plays = [
        ("Deployment", "InPlace"),
        ("Deployment", "RollingUpdate"),
        ("StatefulSet", "InPlace"),
        ("DaemonSet", "InPlace"),
    ];
    run(join_all(sample("owned", 2, plays.into()).into_iter().map(async |(kind, strategy)| {
        let scene = shared_scene(&format!("owned-{kind}-{strategy}")).await;
        let tracked = |app| format!("app={app},{TRACKING}=shop");
        scene.given(&[workload(kind, "web", 1, &tracked("web"))]).await;
        let history = History::of_children(&scene).await;
        let change = migration("web", &tracked("site")).with_spec(json!({"workloadRef": {"kind": kind}}));
        scene.migrate(&change.with_strategy(strategy)).await;
        let mut versions = 0;
        let judge = |_: &_, child: &serde_json::Value| {
            let metadata = &child["metadata"];
            assert!(
                metadata["labels"][TRACKING].is_null() || metadata["ownerReferences"].is_array(),
                "{}: {child}",
                scene.namespace
            );
            versions += 1;
        };
        history.play(&scene, judge).await;
        assert!(versions > 5, "{versions}");
    })));
}

#[test]
fn a_delete_just_before_the_hold_still_deletes_with_either_cascade() {
    let plays =
        ["Deployment", "StatefulSet"].map(|kind| ["background", "foreground"].map(|cascade| (kind, cascade)));
    run(join_all(sample("cascades", 2, plays.concat()).into_iter().map(async |(kind, cascade)| {
        let mut scene = shared_scene(&format!("{cascade}-{kind}")).await;
        scene
            .given(&[workload(kind, "web", 2, "app=web").with_pod_labels(&format!("{TRACKING}=shop"))])
            .await;
        let deletes_the_source =
            |write: &sandbox::Relayed| write.method == "DELETE" && write.path.ends_with("/web");
        scene.relay().inject_each(deletes_the_source, sandbox::Fault::Refuse(500));
        scene.apply(&in_place("web", "app=site").with_spec(json!({"workloadRef": {"kind": kind}}))).await;
        scene.eventually("the hold to be tried", async || scene.relay().has_fired().then_some(())).await;
        scene.operator().kill().await;
        scene.relay().disarm();
        scene.kubectl(&format!("delete {kind} web --cascade={cascade} --wait=false")).await;
        let is_left_to_us =
            |web: &serde_json::Value| web["metadata"]["finalizers"] == json!(["reselect.io/hold"]);
        scene.until(kind, "web", "to be done with by the collector", is_left_to_us).await;

        scene.operator().restart().await;
        scene.stalled("web", "WorkloadDeleted").await;
        scene.gone(kind, "web").await;
        scene.eventually("the pods to go", async || scene.pods().await.is_empty().then_some(())).await;
        scene.set_mode("web", "Abort").await;
        scene.phase("web", "Aborted").await;
        scene.until_no_traces().await;
    })));
}
