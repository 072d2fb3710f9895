//! Staggers migrations. Hundreds of hand-overs at once would swamp Kubernetes' controllers, and every workload
//! would be without its own for minutes instead of seconds. Many plans at once would each hold the whole namespace.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::engine::Key;

const STARTS: usize = 8;
/// In each namespace, so that one whose requests hang delays no other.
const PLANS: usize = 2;
/// A slot lapses, so that a stuck migration keeps nobody waiting.
const SLOT_LASTS: Duration = Duration::from_secs(10);
/// A slot that ends is handed on at once, so this is for one that lapses.
pub const ASK_AGAIN: Duration = Duration::from_millis(250);

pub struct Pace {
    pub starts: Slots,
    pub plans: Slots,
}

impl Default for Pace {
    fn default() -> Self {
        let slots = |count, are_rivals| Slots { count, are_rivals, state: Mutex::default() };
        Self {
            starts: slots(STARTS, |_, _| true),
            plans: slots(PLANS, |one, other| one.namespace == other.namespace),
        }
    }
}

impl Pace {
    pub fn is_waiting(&self, key: &Key) -> bool {
        self.starts.is_waiting(key) || self.plans.is_waiting(key)
    }

    pub fn retain(&self, exists: impl Fn(&Key) -> bool) {
        for slots in [&self.starts, &self.plans] {
            let State { began, waiting, urgent } = &mut *slots.state();
            began.retain(|key, _| exists(key));
            waiting.retain(&exists);
            urgent.retain(&exists);
        }
    }
}

pub struct Slots {
    count: usize,
    are_rivals: fn(&Key, &Key) -> bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    began: HashMap<Key, Instant>,
    /// In their order. One that has been handed a slot stays until it takes it.
    waiting: Vec<Key>,
    urgent: HashSet<Key>,
}

impl Slots {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether it was turned down the last time that it asked.
    pub fn is_waiting(&self, key: &Key) -> bool {
        self.state().waiting.contains(key)
    }

    pub fn take(&self, key: &Key, now: Instant) -> bool {
        let State { began, waiting, urgent } = &mut *self.state();
        began.retain(|_, began| now < *began + SLOT_LASTS);
        let rivals = began.keys().filter(|other| (self.are_rivals)(key, other)).count();
        let granted = began.contains_key(key) || rivals < self.count;
        if granted {
            began.entry(key.clone()).or_insert(now);
            waiting.retain(|other| other != key);
            urgent.remove(key);
        } else if !waiting.contains(key) {
            waiting.push(key.clone());
        }
        granted
    }

    /// For its next slot, it goes before those that are not urgent.
    pub fn make_urgent(&self, key: Key) {
        self.state().urgent.insert(key);
    }

    /// Returns who has the slot now, and is to be woken.
    pub fn hand_on(&self, key: &Key, now: Instant) -> Option<Key> {
        let State { began, waiting, urgent } = &mut *self.state();
        began.remove(key)?;
        let line = waiting.iter().filter(|other| (self.are_rivals)(key, other) && !began.contains_key(other));
        let next = line.min_by_key(|other| !urgent.contains(other))?;
        began.insert(next.clone(), now);
        Some(next.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_comes_free_when_one_ends_or_lapses() {
        let (pace, now) = (Pace::default().starts, Instant::now());
        let key = |n: usize| Key { namespace: "shop".into(), name: n.to_string() };
        assert!((0..STARTS).all(|n| pace.take(&key(n), now)));
        assert!(!pace.take(&key(100), now) && pace.is_waiting(&key(100)));
        assert_eq!(pace.hand_on(&key(0), now), Some(key(100)));
        assert!(pace.take(&key(100), now) && !pace.is_waiting(&key(100)));
        assert!(!pace.take(&key(101), now + SLOT_LASTS / 2));
        assert!(pace.take(&key(101), now + SLOT_LASTS));
    }

    #[test]
    fn plans_wait_only_for_those_of_their_namespace() {
        let (plans, now) = (Pace::default().plans, Instant::now());
        let key = |namespace: &str, name: &str| Key { namespace: namespace.into(), name: name.into() };
        let asked = [key("a", "1"), key("a", "2"), key("a", "3"), key("b", "1")];
        assert_eq!(asked.each_ref().map(|key| plans.take(key, now)), [true, true, false, true]);
        assert_eq!(plans.hand_on(&asked[3], now), None);
        assert_eq!(plans.hand_on(&asked[0], now).as_ref(), Some(&asked[2]));
        assert!(plans.take(&asked[2], now));
    }

    #[test]
    fn a_slot_goes_to_the_first_in_line_and_to_no_latecomer() {
        let (plans, now) = (Pace::default().plans, Instant::now());
        let key = |n: usize| Key { namespace: "shop".into(), name: n.to_string() };
        assert_eq!(
            [0, 1, 2, 3, 4, 2].map(|n| plans.take(&key(n), now)),
            [true, true, false, false, false, false]
        );
        [4, 3].into_iter().for_each(|n| plans.make_urgent(key(n)));
        assert_eq!(plans.hand_on(&key(3), now), None);
        assert_eq!([0, 1].map(|n| plans.hand_on(&key(n), now)), [Some(key(3)), Some(key(4))]);
        assert_eq!([5, 2, 3, 4].map(|n| plans.take(&key(n), now)), [false, false, true, true]);
        assert_eq!(plans.hand_on(&key(4), now), Some(key(2)));
    }
}
