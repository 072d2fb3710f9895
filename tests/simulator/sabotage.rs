//! The simulator can fail: with a step or a wait of the product left out, it finds a story that breaks a law.

use super::campaign::{breach_in, stories};
use crate::testing::Sabotage;

/// About a minute's runs, in an optimised build.
const MOST_RUNS: usize = 1000;

/// The name of a step, some words of what a wait is for, or what a mirror owes to our own writes.
const SABOTAGES: [&str; 11] = [
    "RecreateRevisions",
    "LiftGates",
    "BridgeOldPods",
    "BridgeDependents",
    "AwaitSourceFrozen",
    "AwaitCaches",
    "UndoDependents",
    "debts",
    "the EndpointSlice controller to see the labels",
    "the EndpointSlice controller to see the selector",
    "Kubernetes to act on the last change",
];

fn runs_to_catch(name: &'static str) -> Option<usize> {
    let is_caught = |story: &_| {
        let sabotage = Sabotage::leave_out(name);
        let is_broken = breach_in(story).is_some();
        drop(sabotage);
        is_broken && breach_in(story).is_none()
    };
    stories().take(MOST_RUNS).position(|story| is_caught(&story)).map(|place| place + 1)
}

fn assert_caught(sabotages: &[&'static str]) {
    let runs = Vec::from_iter(sabotages.iter().map(|name| (name, runs_to_catch(name))));
    runs.iter().for_each(|(name, runs)| println!("{name}: caught in run {runs:?}"));
    assert!(runs.iter().all(|(_, runs)| runs.is_some()), "{runs:?}");
}

#[test]
fn a_step_that_is_left_out_is_caught() {
    assert_caught(&SABOTAGES[..2]);
}

#[test]
#[ignore = "`make faults` runs it, in an optimised build"]
fn each_is_caught() {
    assert_caught(&SABOTAGES);
}
