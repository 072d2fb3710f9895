//! Something goes wrong with one of the operator's writes.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use sandbox::{Fault, RelayedWrite};
use stage::{Scene, Stage};

use super::protocol::Protocol;
use super::{FAULTS, RUNS_AT_ONCE, campaign, sample};
use crate::{BINARY, is_full_run, run, shared_stage};

#[test]
fn any_one_write_may_fail_in_any_way() {
    run(async {
        for protocol in Protocol::all() {
            // Hundreds of namespaces would slow a cluster down.
            let stage = if is_full_run() { Stage::start(BINARY).await } else { shared_stage().await.clone() };
            let baseline = protocol.baseline(&stage).await;
            let points = (1..=baseline.writes).flat_map(|write| FAULTS.map(|fault| (write, fault)));
            let play = async |write, fault| {
                let mut run = protocol.set_up(&stage, &format!("{fault:?}{write}")).await;
                run.scene.relay().inject(write, fault);
                run.start().await;
                run.play(fault == Fault::CutOffAfter, |_| {}).await;
                run.ends_as(&baseline).await;
            };
            let runs = sample(protocol.name, 2, points.collect()).into_iter();
            campaign(
                protocol.name,
                RUNS_AT_ONCE,
                runs.map(|(write, fault)| (format!("{fault:?} at write {write}"), play(write, fault))),
            )
            .await;
        }
    });
}

#[test]
fn the_operator_may_be_killed_after_every_write_of_one_migration() {
    let play = async |protocol: Protocol| {
        let baseline = protocol.baseline(shared_stage().await).await;
        let mut run = protocol.set_up(shared_stage().await, "killed").await;
        // A write that is only repeated after a restart goes through, or there would be no progress.
        let seen = Arc::new(Mutex::new(HashSet::new()));
        let arm = |scene: &Scene| {
            let seen = seen.clone();
            let is_new = move |write: &RelayedWrite| {
                seen.lock().unwrap().insert((write.path.clone(), write.body.clone()))
            };
            scene.relay().inject_when(is_new, Fault::CutOffAfter);
        };
        arm(&run.scene);
        run.start().await;
        run.play(true, arm).await;
        run.ends_as(&baseline).await;
        assert!(seen.lock().unwrap().len() >= baseline.writes / 2);
    };
    run(campaign(
        "killed throughout",
        3,
        Protocol::all().into_iter().map(|protocol| (protocol.name.into(), play(protocol))),
    ));
}
