//! An earlier release starts a migration, and this one finishes it.

use super::protocol::Protocol;
use super::{RUNS_AT_ONCE, campaign, draw, stage_for_many_runs};
use crate::{BINARY, run};

/// One seeded point in each stretch of this many writes.
const STRETCH: usize = 4;

#[test]
#[ignore = "needs an earlier release: make test-upgrade FROM=<its binary>"]
fn a_migration_in_flight_finishes_after_an_upgrade() {
    let earlier = std::env::var("RESELECT_EARLIER").unwrap();
    run(async {
        for protocol in Protocol::all() {
            let stage = stage_for_many_runs().await;
            let set_up = async |what: &str| {
                let mut run = protocol.set_up(&stage, what).await;
                run.scene.operator().binary = earlier.as_str().into();
                run.scene.operator().restart().await;
                run
            };
            let whole = set_up("earlier").await;
            whole.start_until(usize::MAX).await;
            let play = async |write| {
                let mut run = set_up(&format!("upgrade-{write}")).await;
                run.start_until(write).await;
                run.scene.relay().disarm();
                run.scene.operator().binary = BINARY.into();
                run.scene.operator().restart().await;
                run.play(false, |_| {}).await;
                run.ends_as_without_faults().await;
            };
            let stretches = (1..=whole.scene.relay().writes().len()).step_by(STRETCH);
            let points = stretches.map(|first| first + draw((protocol.name, first), STRETCH));
            let runs = points.map(|write| (format!("after write {write}"), play(write)));
            campaign(&format!("upgrade during {}", protocol.name), RUNS_AT_ONCE, runs).await;
        }
    });
}
