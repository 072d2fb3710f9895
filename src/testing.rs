//! Generators for property tests, over a universe small enough to collide and to enumerate, and the switch for
//! the simulator's sabotages.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::labels::{self, Labels, Operator, Requirement, Selector};

const KEYS: &[&str] = &["a", "b", "c"];
const VALUES: &[&str] = &["1", "2", "3"];

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::with_cases(512)
    }
}

fn one_of(words: &'static [&'static str]) -> impl Strategy<Value = String> {
    select(words).prop_map(String::from)
}

pub fn any_labels() -> impl Strategy<Value = Labels> {
    prop::collection::btree_map(one_of(KEYS), one_of(VALUES), 0..=3)
}

pub fn any_selector() -> impl Strategy<Value = Selector> {
    let operator = select(vec![Operator::In, Operator::NotIn, Operator::Exists, Operator::DoesNotExist]);
    let values = prop::collection::vec(one_of(VALUES), 1..3);
    let requirement = (one_of(KEYS), operator, values).prop_map(|(key, operator, mut values)| {
        if matches!(operator, Operator::Exists | Operator::DoesNotExist) {
            values.clear();
        }
        Requirement { key, operator, values }
    });
    (any_labels(), prop::collection::vec(requirement, 0..3))
        .prop_map(|(match_labels, match_expressions)| Selector { match_labels, match_expressions })
}

/// Each key absent, with each known value, or with one that no selector names.
pub fn every_label_set() -> Vec<Labels> {
    KEYS.iter().fold(vec![Labels::new()], |sets, key| {
        let values = || VALUES.iter().chain(&["other"]);
        let extended = sets.iter().flat_map(|set| values().map(|v| labels::with(set, key, v)));
        extended.chain(sets.iter().cloned()).collect()
    })
}

thread_local!(static LEFT_OUT: Cell<Option<&'static str>> = const { Cell::new(None) });

/// While it lives, this thread leaves out one step or wait.
pub struct Sabotage;

impl Sabotage {
    pub fn leave_out(name: &'static str) -> Self {
        LEFT_OUT.set(Some(name));
        Self
    }
}

impl Drop for Sabotage {
    fn drop(&mut self) {
        LEFT_OUT.set(None);
    }
}

pub fn skips(step: &str) -> bool {
    LEFT_OUT.get() == Some(step)
}

pub fn skips_wait(what: &str) -> bool {
    LEFT_OUT.get().is_some_and(|words| words.contains(' ') && what.contains(words))
}

pub fn skips_confirming(place: &str) -> bool {
    LEFT_OUT.get().and_then(|words| words.strip_prefix("confirming ")) == Some(place)
}
