//! Every reported selector change under both strategies, on a quiet cluster and with each of the
//! controller manager's watches delayed.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use stage::{Case, Scene, Stage};

use crate::{BINARY, Seen, run};

pub const LAG: Duration = Duration::from_millis(1500);

/// The workload and its pods are as the case wants them afterwards.
pub async fn assert_arrived(scene: &Scene, case: &Case) {
    let workload = scene.settled(&case.kind, "web").await;
    assert_eq!(workload["spec"]["selector"], case.new_selector, "{}", scene.namespace);
    assert_eq!(
        workload["spec"]["template"]["metadata"]["labels"], case.new_pod_labels,
        "{}",
        scene.namespace
    );
    let pods = scene.pods().await;
    let own: Vec<_> =
        pods.iter().filter(|pod| pod["metadata"]["name"].as_str().unwrap().starts_with("web-")).collect();
    assert_eq!(own.len(), case.pods(), "{}", scene.namespace);
    for pod in own {
        let mut labels = pod["metadata"]["labels"].as_object().unwrap().clone();
        labels.retain(|key, _| {
            !["-hash", "-generation", "pod-name", "pod-index"]
                .iter()
                .any(|end| key.ends_with(end) && !key.contains("example"))
        });
        assert_eq!(Value::from(labels), case.new_pod_labels, "{}", scene.namespace);
    }
}

async fn set_up(stage: &Arc<Stage>, case: &Case, strategy: &str, lagging: &str) -> Scene {
    let scene = stage.scene(&format!("{strategy}-{lagging}-{}", case.id)).await;
    scene.given(&[case.before(), Vec::from_iter(case.sibling())].concat()).await;
    scene
}

async fn play(scene: &Scene, case: &Case, strategy: &str) {
    let (witness, pods) = (scene.witness().await, scene.pods().await.len());
    scene.migrate(&case.migration(strategy)).await;
    assert_arrived(scene, case).await;
    // A change made after the end shows that the lagging watch has caught up with all before it.
    scene.patch(&case.kind, "web", serde_json::json!({"spec": {"minReadySeconds": 1}})).await;
    scene.settled(&case.kind, "web").await;

    let seen = Seen::by(&witness, scene).await;
    match strategy {
        "InPlace" => seen.replaced(0),
        _ => seen.replaced(case.pods()).live_at_most(pods + 1),
    };
    if !case.service_selector_before.is_null() {
        seen.endpoints_at_least("web", case.pods());
    }
    let only_added = case
        .old_pod_labels
        .as_object()
        .unwrap()
        .iter()
        .all(|(key, value)| case.new_pod_labels[key] == *value);
    let patches = scene.relay().writes().iter().filter(|write| write.path.contains("/pods/")).count();
    if strategy == "InPlace" {
        let allowed = if only_added && case.kind == "Deployment" || case.id.starts_with("part-of-added") {
            1
        } else {
            3
        };
        assert!(patches <= allowed * case.pods(), "{}: {patches} pod patches", scene.namespace);
    }
}

fn with_each_watch_delayed(watches: &[&str], applies: fn(&Case, &str) -> bool) {
    run(async {
        let stage = Stage::start(BINARY).await;
        for lagging in watches {
            let cases = Case::all();
            let runs = cases.iter().flat_map(|case| [(case, "InPlace"), (case, "RollingUpdate")]);
            let runs: Vec<_> = runs
                .filter(|(case, strategy)| {
                    (case.can_surge() || *strategy == "InPlace") && applies(case, lagging)
                })
                .collect();
            let scenes =
                join_all(runs.iter().map(|(case, strategy)| set_up(&stage, case, strategy, lagging))).await;
            stage.delay_watch(lagging, LAG);
            join_all(runs.iter().zip(&scenes).map(|((case, strategy), scene)| play(scene, case, strategy)))
                .await;
            stage.delay_watch(lagging, Duration::ZERO);
        }
    });
}

#[test]
fn every_case_passes_with_and_without_lag() {
    let watches = [
        "nothing",
        "pods",
        "services",
        "replicasets",
        "deployments",
        "statefulsets",
        "daemonsets",
        "controllerrevisions",
    ];
    with_each_watch_delayed(&watches, |case, lagging| match lagging {
        "replicasets" | "deployments" => case.kind == "Deployment",
        "statefulsets" => case.kind == "StatefulSet",
        "daemonsets" => case.kind == "DaemonSet",
        "controllerrevisions" => case.kind != "Deployment",
        _ => true,
    });
}
