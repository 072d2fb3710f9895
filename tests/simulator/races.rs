//! Each race has a mirror miss something. It must do no harm, and must do some once the step no longer confirms.

use std::time::Duration;

use serde_json::{Value, json};
use stage::manifests::{With, object, pod, service};
use tokio::time::Instant;

use super::facts::{Fact, State, ready_endpoints, service_of};
use super::laws::describe;
use super::model::Read;
use super::play::{self, Run};
use super::story::*;
use crate::testing::Sabotage;

const LATE: u64 = 3000;

/// `story` is given each of the times, at which its user acts.
#[track_caller]
fn assert_needed(
    sabotage: &'static str,
    times: impl Iterator<Item = u64>,
    story: impl Fn(u64) -> Story,
    is_harmed: impl Fn(&Run) -> bool,
) {
    let stories = Vec::from_iter(times.map(story));
    for story in &stories {
        let run = play::with_reselect(story);
        let writes = || Vec::from_iter(run.log[run.set_up..].iter().map(|change| describe(&run, change)));
        assert!(!is_harmed(&run), "{story}{}", writes().join("\n"));
    }
    let _sabotage = Sabotage::leave_out(sabotage);
    assert!(stories.iter().any(|story| is_harmed(&play::with_reselect(story))), "no harm without {sabotage}");
}

fn first(run: &Run, is_it: fn(&Value) -> bool) -> Instant {
    run.log.iter().find(|change| is_it(&change.object)).unwrap().time
}

fn end_of(run: &Run) -> State {
    let mut state = State::default();
    run.log.iter().for_each(|change| _ = state.take_in(change));
    state
}

fn is_ever_so(run: &Run, fact: &Fact) -> bool {
    let mut state = State::default();
    run.log
        .iter()
        .enumerate()
        .any(|(n, change)| state.take_in(change) && n >= run.set_up && state.facts().contains(fact))
}

fn late_service(story: &Story) -> Act {
    Act::Create(service("late", &story.terms(Scope::All(Group::Shop), 0)))
}

/// A release that changes nothing, in a namespace whose mirrors a plan has filled. Nothing else watches it.
fn after_a_plan(kinds: &[&'static str], lagging: &'static str) -> Story {
    let plan = Story::plain(Way::InPlace, kinds).migration().with(json!({"spec": {"mode": "Plan"}}));
    Story {
        schemes: [0, 0],
        acts: vec![(100, Act::Create(plan)), (2500, Act::DeleteMigrations)],
        troubles: vec![Trouble::MirrorLag(Some(lagging), LATE)],
        ..Story::plain(Way::Webhook, kinds)
    }
}

/// The workload's first pod is made in the hand-over, by a controller that is behind.
fn scaled_from_zero(kinds: &[&'static str], time: u64) -> Story {
    let mut story = Story {
        acts: vec![(time, Act::Scale("web", 1))],
        troubles: vec![Trouble::Lag("replicasets", 100), Trouble::MirrorLag(Some("pods"), LATE)],
        ..Story::plain(Way::InPlace, kinds)
    };
    story.workloads[0].replicas = 0;
    story
}

#[test]
fn a_service_that_came_before_the_last_checks_keeps_its_pods() {
    let story = |time| {
        let story = Story::plain(Way::InPlace, &[]);
        let troubles = vec![Trouble::MirrorLag(Some("services"), LATE)];
        Story { acts: vec![(time, late_service(&story))], troubles, ..story }
    };
    assert_needed("confirming HoldSource", (80..180).step_by(20), story, |run| {
        let (made, held) = (first(run, |one| one.name() == "late"), first(run, play::is_held));
        made + Duration::from_millis(15) < held
            && end_of(run).facts().contains(&Fact::HasNoEndpoint("late".into()))
    });
}

#[test]
fn a_roll_is_planned_with_the_service_that_was_made_just_before_it() {
    let story = |time| {
        let mut story = after_a_plan(&[], "services");
        let roll = Story::plain(Way::RollingUpdate, &[]).migration();
        story.acts.extend([(time, late_service(&story)), (time + 20, Act::Create(roll))]);
        story
    };
    assert_needed("confirming a plan", [3000].into_iter(), story, |run| {
        is_ever_so(run, &Fact::Misses("late".into(), "web".into()))
    });
}

#[test]
fn a_switch_to_pods_that_have_just_become_ready_is_not_held_back() {
    let story = |time| {
        let mut story = after_a_plan(&["Service"], "pods");
        story.acts.extend([
            (3000, Act::Create(pod("green", "app=green"))),
            (time, Act::PatchTerm("front", "app", "green")),
        ]);
        story
    };
    assert_needed("confirming an admission", [3500].into_iter(), story, |run| {
        run.log.iter().any(|change| change.object["metadata"]["annotations"]["reselect.io/pin"].is_string())
    });
}

#[test]
fn a_pod_that_was_made_just_before_the_gate_is_moved() {
    assert_needed(
        "confirming MovePods",
        (60..160).step_by(20),
        |time| scaled_from_zero(&[], time),
        |run| end_of(run).all("pods").any(|pod| pod.controller().is_none()),
    );
}

#[test]
fn a_pod_that_was_made_just_before_the_bridge_gets_its_label() {
    let story = |time| scaled_from_zero(&["Service", "NetworkPolicy"], time);
    assert_needed("confirming BridgePods", (60..160).step_by(20), story, |run| {
        is_ever_so(run, &Fact::Misses("front".into(), "web".into()))
    });
}

#[test]
fn a_replica_set_that_a_rollout_made_at_the_hold_is_not_left_behind() {
    let story = |time| {
        let story = Story::plain(Way::InPlace, &[]);
        let spec =
            story.workload(&story.workloads[0], 0).unwrap()["spec"].clone().with(json!({"replicas": 0}));
        let labels = json!({"metadata": {"labels": spec["template"]["metadata"]["labels"]}});
        let set = object("apps/v1", "ReplicaSet", "web-late", spec).with(labels);
        let troubles = vec![Trouble::MirrorLag(Some("replicasets"), 200)];
        Story { acts: vec![(time, Act::Create(set))], troubles, ..story }
    };
    assert_needed("confirming AwaitSourceFrozen", (560..760).step_by(40), story, |run| {
        let (made, held) = (first(run, |one| one.name() == "web-late"), first(run, play::is_held));
        let is_left = end_of(run).all("replicasets").any(|set| set.name() == "web-late");
        (held..held + Duration::from_millis(150)).contains(&made) && is_left
    });
}

#[test]
fn the_pods_keep_a_pins_label_until_kubernetes_has_seen_the_service_go_back() {
    let story = |time| {
        let story = Story::plain(Way::Webhook, &["Service"]).with_sibling(Twist::None);
        Story {
            schemes: [0, 0],
            acts: vec![
                (100, Act::PatchTerm("front", "app", "other")),
                (time, Act::PatchTerm("front", "app", "shop")),
            ],
            troubles: vec![Trouble::Lag("services", 300), Trouble::MirrorLag(Some("endpointslices"), LATE)],
            ..story
        }
    };
    assert_needed("confirming the end of a pin's label", [4500].into_iter(), story, |run| {
        let slices = run.log[run.set_up..].iter().filter(|change| change.resource == "endpointslices");
        slices
            .map(|change| &change.object)
            .any(|slice| service_of(slice) == "front" && ready_endpoints(slice).count() < 4)
    });
}
