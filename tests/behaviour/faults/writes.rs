//! Something goes wrong with the operator's writes.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use sandbox::{Fault, Relay, Relayed};
use serde_json::{Value, json};
use stage::manifests::{With, deployment, in_place};
use stage::{Scene, Stage};

use super::protocol::Protocol;
use super::{FAULTS, RUNS_AT_ONCE, campaign, draw, sample, stage_for_many_runs};
use crate::{run, story};

async fn fail_once(stage: &Arc<Stage>, protocol: &Protocol, write: usize, fault: Fault) {
    let mut run = protocol.set_up(stage, &format!("{fault:?}{write}")).await;
    run.aim(write, fault);
    run.start().await;
    run.play(fault == Fault::CutOffAfter, |_| {}).await;
    run.scene.eventually("the fault", async || run.scene.relay().has_fired().then_some(())).await;
    run.ends_as_without_faults().await;
}

#[test]
fn any_one_write_may_fail() {
    run(async {
        for protocol in sample("one write", 1, Protocol::all()) {
            let stage = stage_for_many_runs().await;
            let writes =
                sample(protocol.name, FAULTS.len(), (1..=protocol.baseline().await.writes).collect());
            let faults = FAULTS.into_iter().cycle().skip(draw(protocol.name, FAULTS.len()));
            let runs = writes.into_iter().zip(faults).map(|(write, fault)| {
                (format!("{fault:?} at write {write}"), fail_once(&stage, protocol, write, fault))
            });
            campaign(&format!("one write of {}", protocol.name), RUNS_AT_ONCE, runs).await;
        }
    });
}

/// What makes a write the same as an earlier try: all but versions, times and progress reports.
fn identity(write: &Relayed) -> String {
    let body: Value = serde_json::from_str(&write.body).unwrap();
    let status = match body["data"]["status"].as_str() {
        Some(in_a_config_map) => Some(in_a_config_map.parse().unwrap()),
        None => (write.path.contains("/selectormigrations/") && write.path.ends_with("/status"))
            .then(|| body["status"].clone()),
    };
    let essence = match status {
        Some(status) => json!(["step", "snapshot", "replicas", "phase"].map(|field| &status[field])),
        None => body.with(json!({"metadata": {"resourceVersion": null}, "preconditions": null})),
    };
    // A pin and its record hold Unix times, which have ten digits or more.
    let text = format!("{} {} {essence}", write.method, write.path);
    text.split_inclusive(|c: char| !c.is_ascii_digit()).filter(|piece| piece.len() <= 10).collect()
}

/// For stories that start and stop the operator themselves: any fault but the kill, by the seed.
pub fn fail_first_tries(relay: &Relay) {
    let mut tried = HashSet::new();
    relay.meanwhile(move |write| {
        let drawn = FAULTS[1 + draw(tried.len(), FAULTS.len() - 1)];
        // An access review stores nothing, so it has no conflict and no answer that it could not ask for again.
        let fault = if write.path.ends_with("reviews") { Fault::Refuse(429) } else { drawn };
        tried.insert(identity(write)).then_some(fault)
    });
}

/// Each write meets the fault on its first try.
async fn fail_throughout(stage: &Arc<Stage>, protocol: &Protocol, fault: Fault) {
    let mut run = protocol.set_up(stage, &format!("throughout-{fault:?}")).await;
    let tried = Arc::new(Mutex::new(HashSet::new()));
    let arm = |scene: &Scene| {
        let tried = tried.clone();
        scene.relay().inject_each(move |write| tried.lock().unwrap().insert(identity(write)), fault);
    };
    arm(&run.scene);
    run.start().await;
    run.play(fault == Fault::CutOffAfter, arm).await;
    run.ends_as_without_faults().await;
    let usual = protocol.baseline().await.writes;
    let failed = tried.lock().unwrap().len();
    assert!(failed >= usual / 2, "{failed} of {usual} writes failed");
    // With the other faults a write lands, and so need not be sent again.
    let repeated = run.scene.relay().writes().len() - failed;
    assert!(
        repeated >= failed / 2 || !matches!(fault, Fault::Refuse(_)),
        "{repeated} of {failed} were sent again"
    );
}

#[test]
fn every_write_of_one_migration_may_fail_in_each_way() {
    run(async {
        let stage = stage_for_many_runs().await;
        let pairs = FAULTS.into_iter().flat_map(|fault| Protocol::all().into_iter().map(move |p| (p, fault)));
        let runs = sample("throughout", 2, pairs.collect()).into_iter().map(|(protocol, fault)| {
            (format!("{fault:?} throughout {}", protocol.name), fail_throughout(&stage, protocol, fault))
        });
        campaign("every write", RUNS_AT_ONCE, runs).await;
    });
}

#[test]
fn every_protocol_passes_with_no_fault() {
    let runs = Protocol::all().into_iter().map(|p| (p.name.into(), async { _ = p.baseline().await }));
    run(campaign("no fault", RUNS_AT_ONCE, runs));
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
