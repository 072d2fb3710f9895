//! Holds the model to the truth: a story ends in the same state there as on a real control plane.

use std::sync::Arc;

use serde_json::{Value, json};
use stage::Stage;

use super::facts::State;
use super::model::Read;
use super::story::*;
use super::{operator, play};

const KINDS: [&str; 9] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "ControllerRevision",
    "Pod",
    "Service",
    "PodDisruptionBudget",
    "NetworkPolicy",
];

/// What a user can tell one end from another by. Hashes and generated names are not among that.
fn summary<'a>(objects: impl Iterator<Item = &'a Value>, pods_started: usize) -> Vec<String> {
    let plain = |labels: &Value| {
        let pairs = labels.as_object().into_iter().flatten();
        Value::from_iter(
            pairs
                .filter(|(key, _)| !key.ends_with("hash") && *key != "pod-template-generation")
                .map(|(k, v)| (k.clone(), v.clone())),
        )
    };
    let describe = |object: &Value| {
        let spec = &object["spec"];
        let owners =
            Vec::from_iter(object.owners().iter().map(|owner| [&owner["kind"], &owner["controller"]]));
        let selector =
            if object["kind"] == "Service" { &spec["selector"] } else { &spec["selector"]["matchLabels"] };
        let labels =
            [object.labels(), selector, &spec["podSelector"]["matchLabels"], spec["template"].labels()]
                .map(plain);
        let revision = (object["kind"] == "ReplicaSet")
            .then(|| &object["metadata"]["annotations"]["deployment.kubernetes.io/revision"]);
        json!([
            object["kind"],
            labels,
            owners,
            spec["replicas"],
            spec["paused"],
            spec["updateStrategy"]["type"],
            object["revision"],
            revision
        ])
        .to_string()
    };
    let lasting =
        objects.filter(|object| !object.is_deleting() && KINDS.iter().any(|kind| object["kind"] == *kind));
    let mut lines = Vec::from_iter(lasting.map(describe));
    lines.sort();
    // The model has fewer nodes.
    lines.dedup_by(|one, other| one == other && one.contains("DaemonSet"));
    [lines, vec![format!("{pods_started} pods were started")]].concat()
}

pub fn end_of(run: &play::Run) -> Vec<String> {
    let mut state = State::default();
    run.log.iter().for_each(|change| _ = state.take_in(change));
    let started =
        run.log[run.set_up..].iter().filter(|change| change.resource == "pods" && change.old.is_none());
    [summary(state.everything(), started.count()), vec![format!("{:?}", run.outcome)]].concat()
}

async fn real(stage: &Arc<Stage>, story: &Story) -> Vec<String> {
    let scene = stage.namespace("twin").await;
    scene.given(&story.earlier_release()).await;
    scene.given(&story.release(0)).await;
    let witness = scene.witness().await;
    scene.migrate(&story.migration()).await;
    scene.kubectl_with("apply --server-side --force-conflicts", &story.release(1)).await.unwrap();
    scene.assert_as_written(&story.release(1)).await;
    let mut objects = Vec::new();
    for kind in KINDS {
        objects.extend(scene.list(kind).await);
    }
    [summary(objects.iter(), witness.report().await.unwrap().pods_created), vec!["Passed".into()]].concat()
}

/// One story for each order of steps that the model can play.
pub fn protocols() -> Vec<Story> {
    let story = |way, kind, schemes, dependents: &[&'static str]| {
        let mut story = Story { is_automatic: false, schemes, ..Story::plain(way, dependents) };
        (story.client.applies, story.workloads[0].kind, story.workloads[0].has_history) = (true, kind, true);
        story
    };
    let (one, all) = (["Service"], ["Service", "PodDisruptionBudget", "NetworkPolicy"]);
    vec![
        story(Way::RollingUpdate, "Deployment", [0, 1], &all),
        story(Way::InPlace, "Deployment", [0, 4], &one),
        story(Way::InPlace, "Deployment", [0, 1], &one),
        story(Way::InPlace, "Deployment", [5, 6], &all),
        story(Way::InPlace, "StatefulSet", [0, 1], &all),
        story(Way::InPlace, "DaemonSet", [0, 1], &one),
    ]
}

#[test]
fn each_protocol_ends_as_it_does_on_a_real_control_plane() {
    let stories = protocols();
    let ends = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let stage = Stage::start("").await;
        let operator = operator::operator(stage.client(), None);
        tokio::select! {
            ends = futures::future::join_all(stories.iter().map(|story| real(&stage, story))) => ends,
            () = operator.run() => panic!("the operator has stopped"),
        }
    });
    for (story, real) in stories.iter().zip(ends) {
        assert_eq!(end_of(&play::with_reselect(story)), real, "{story}");
    }
}
