//! Every reported selector change, under both strategies.

use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::Value;
use stage::{Case, Scene, Stage};

use crate::faults::sample;
use crate::{STRATEGIES, Seen, run, shared_stage};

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
        // Kubernetes adds these itself, from 1.35 also the node's zone.
        labels.retain(|key, _| {
            !["-hash", "-generation", "pod-name", "pod-index", "topology.kubernetes.io/zone"]
                .iter()
                .any(|end| key.ends_with(end) && !key.contains("example"))
        });
        assert_eq!(Value::from(labels), case.new_pod_labels, "{}", scene.namespace);
    }
}

pub async fn set_up(stage: &Arc<Stage>, case: &Case, strategy: &str) -> Scene {
    let scene = stage.scene(&format!("{strategy}-{}", case.id)).await;
    scene.given(&[case.before(), Vec::from_iter(case.sibling())].concat()).await;
    scene
}

pub async fn play(scene: &Scene, case: &Case, strategy: &str) {
    let (witness, pods) = (scene.witness().await, scene.pods().await.len());
    scene.migrate(&case.migration(strategy)).await;
    assert_arrived(scene, case).await;
    scene.caught_up(&case.kind, "web").await;

    let seen = Seen::by(&witness, scene).await;
    seen.replaced_by(strategy, case.pods()).live_at_most(pods + 1);
    if !case.service_selector_before.is_null() {
        seen.endpoints_at_least("web", case.pods());
    }
    if strategy == "InPlace" {
        let mut old = case.old_pod_labels.as_object().unwrap().iter();
        let only_added = old.all(|(key, value)| case.new_pod_labels[key] == *value);
        // An anchor has to go on before the source goes, and off after the successor has come.
        let is_anchored =
            case.kind != "Deployment" && case.new_pod_labels["app.kubernetes.io/instance"].is_string();
        let patches = scene.relay().writes().iter().filter(|write| write.path.contains("/pods/")).count();
        assert!(
            patches <= case.pods() * if only_added && !is_anchored { 1 } else { 3 },
            "{}: {patches} pod patches",
            scene.namespace
        );
    }
}

pub fn with_strategies(cases: &[Case]) -> Vec<(&Case, &'static str)> {
    let pairs = cases.iter().flat_map(|case| STRATEGIES.map(|strategy| (case, strategy)));
    pairs.filter(|(case, strategy)| case.can_surge() || *strategy == "InPlace").collect()
}

#[test]
fn every_case_passes() {
    let cases = Case::all();
    run(stream::iter(sample("cases", 8, with_strategies(&cases))).for_each_concurrent(
        4,
        async |(case, strategy)| {
            play(&set_up(&shared_stage().await, case, strategy).await, case, strategy).await;
        },
    ));
}
