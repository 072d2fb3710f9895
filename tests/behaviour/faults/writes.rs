//! Something goes wrong with the operator's writes.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use futures::future::join_all;
use sandbox::{Fault, Relay, RelayedWrite};
use serde_json::{Value, json};
use stage::manifests::{With, deployment, in_place};
use stage::{Scene, Stage};

use super::protocol::{Baseline, Protocol};
use super::{FAULTS, RUNS_AT_ONCE, campaign, draw, sample, stage_for_many_runs};
use crate::{run, story};

#[test]
fn any_one_write_may_fail() {
    run(async {
        for protocol in Protocol::all() {
            let stage = stage_for_many_runs().await;
            let baseline = protocol.baseline(&stage).await;
            let points = (1..=baseline.writes)
                .map(|write| (write, FAULTS[draw((protocol.name, write), FAULTS.len())]));
            let play = async |write, fault| {
                let mut run = protocol.set_up(&stage, &format!("{fault:?}{write}")).await;
                run.scene.relay().inject(write, fault);
                run.start().await;
                run.play(fault == Fault::CutOffAfter, |_| {}).await;
                run.ends_as(&baseline).await;
            };
            let runs = sample(protocol.name, 1, points.collect()).into_iter();
            let runs = runs.map(|(write, fault)| (format!("{fault:?} at write {write}"), play(write, fault)));
            campaign(&format!("one write of {}", protocol.name), RUNS_AT_ONCE, runs).await;
        }
    });
}

/// What makes a write the same as an earlier try: all but versions, times and progress reports.
fn identity(write: &RelayedWrite) -> String {
    let body: Value = serde_json::from_str(&write.body).unwrap();
    let essence = match write.path.contains("/selectormigrations/") && write.path.ends_with("/status") {
        true => json!(["step", "snapshot", "replicas", "phase"].map(|field| &body["status"][field])),
        false => body.with(json!({"metadata": {"resourceVersion": null}, "preconditions": null})),
    };
    format!("{} {} {essence}", write.method, write.path)
}

/// For stories that start and stop the operator themselves: any fault but the kill, by the seed.
pub fn fail_first_tries(relay: &Relay) {
    let mut tried = HashSet::new();
    relay.meanwhile(move |write| {
        tried.insert(identity(write)).then(|| FAULTS[1 + draw(tried.len(), FAULTS.len() - 1)])
    });
}

/// Each write meets the fault on its first try.
async fn fail_throughout(stage: &Arc<Stage>, protocol: &Protocol, baseline: &Baseline, fault: Fault) {
    let mut run = protocol.set_up(stage, &format!("throughout-{fault:?}")).await;
    let tried = Arc::new(Mutex::new(HashSet::new()));
    let arm = |scene: &Scene| {
        let tried = tried.clone();
        scene.relay().inject_each(move |write| tried.lock().unwrap().insert(identity(write)), fault);
    };
    arm(&run.scene);
    run.start().await;
    run.play(fault == Fault::CutOffAfter, arm).await;
    run.ends_as(baseline).await;
    assert!(tried.lock().unwrap().len() >= baseline.writes / 2);
}

#[test]
fn every_write_of_one_migration_may_fail_in_each_way() {
    run(async {
        let (stage, protocols) = (stage_for_many_runs().await, Protocol::all());
        let baselines = join_all(protocols.iter().map(|protocol| protocol.baseline(&stage))).await;
        let runs = protocols.iter().zip(&baselines).flat_map(|(protocol, baseline)| {
            let faults = sample(protocol.name, 1, FAULTS.into()).into_iter();
            faults.map(|fault| {
                (
                    format!("{fault:?} throughout {}", protocol.name),
                    fail_throughout(&stage, protocol, baseline, fault),
                )
            })
        });
        campaign("every write", RUNS_AT_ONCE, runs).await;
    });
}

#[test]
fn a_conflict_on_the_last_write_does_not_start_the_migration_over() {
    story(async |scene| {
        scene.given(&[deployment("web", 1, "app=web")]).await;
        scene.relay().inject_when(|write| write.body.contains("completionTime"), Fault::Refuse(409));
        let done = scene.migrate(&in_place("web", "app=site")).await;
        assert!(scene.relay().has_fired());
        assert_eq!(done["status"]["conditions"][0]["reason"], "Migrated");
    });
}
