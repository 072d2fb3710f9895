//! What a migration costs the API server. In virtual time the count is the same in each run.

use super::play;
use super::story::*;

#[test]
fn one_small_migration_stays_within_its_cap_of_requests() {
    let cost = |way| play::with_reselect(&Story::plain(way, &["Service"])).requests;
    let (ways, caps) = ([Way::InPlace, Way::RollingUpdate, Way::Webhook], [195, 350, 205]);
    let costs = ways.map(cost);
    assert!(costs.iter().zip(caps).all(|(cost, cap)| *cost <= cap), "{costs:?} against {caps:?}");
}
