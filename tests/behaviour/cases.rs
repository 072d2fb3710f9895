//! Every reported selector change under both strategies, on a quiet cluster and with each of the
//! controller manager's watches delayed.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use stage::{Case, Scene, Stage};

use crate::{BINARY, STRATEGIES, Seen, run, shards};

pub const LAG: Duration = Duration::from_millis(1500);
pub const WATCHES: [&str; 8] = [
    "pods",
    "services",
    "endpointslices",
    "replicasets",
    "deployments",
    "statefulsets",
    "daemonsets",
    "controllerrevisions",
];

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
    seen.replaced_by(strategy, case.pods()).live_at_most(pods + 1);
    if !case.service_selector_before.is_null() {
        seen.endpoints_at_least("web", case.pods());
    }
    if strategy == "InPlace" {
        let mut old = case.old_pod_labels.as_object().unwrap().iter();
        let only_added = old.all(|(key, value)| case.new_pod_labels[key] == *value);
        let patches = scene.relay().writes().iter().filter(|write| write.path.contains("/pods/")).count();
        assert!(
            patches <= case.pods() * if only_added { 1 } else { 3 },
            "{}: {patches} pod patches",
            scene.namespace
        );
    }
}

/// Whether a migration of this kind depends on the watch.
fn matters(watch: &str, kind: &str) -> bool {
    match watch {
        "replicasets" | "deployments" => kind == "Deployment",
        "statefulsets" => kind == "StatefulSet",
        "daemonsets" => kind == "DaemonSet",
        "controllerrevisions" => kind != "Deployment",
        _ => true,
    }
}

#[test]
fn every_case_and_a_split_pass_with_and_without_lag() {
    run(async {
        let (stage, cases) = (Stage::start(BINARY).await, Case::all());
        for lagging in ["nothing"].iter().chain(&WATCHES).filter(|watch| **watch != "endpointslices") {
            let runs = cases.iter().flat_map(|case| STRATEGIES.map(|strategy| (case, strategy)));
            let runs: Vec<_> = runs
                .filter(|(case, strategy)| {
                    (case.can_surge() || *strategy == "InPlace") && matters(lagging, &case.kind)
                })
                .collect();
            let scenes =
                join_all(runs.iter().map(|(case, strategy)| set_up(&stage, case, strategy, lagging))).await;
            let splits =
                STRATEGIES.into_iter().filter(|_| matters(lagging, "Deployment")).map(async |strategy| {
                    let scene = stage.scene(&format!("split-{strategy}-{lagging}")).await;
                    shards::given_ten_pods(&scene).await;
                    (scene, strategy)
                });
            let splits = join_all(splits).await;

            stage.delay_watch(lagging, LAG);
            tokio::join!(
                join_all(
                    runs.iter().zip(&scenes).map(|((case, strategy), scene)| play(scene, case, strategy))
                ),
                join_all(
                    splits.iter().map(|(scene, strategy)| shards::split_five_three_two(scene, strategy))
                ),
            );
            stage.delay_watch(lagging, Duration::ZERO);
        }
    });
}
