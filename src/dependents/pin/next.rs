//! The rules of a pin. The table in `docs/internals/pins.md` has the same rows, in the same order.

use super::entry::{Entry, Goal, Stay};
use crate::labels::Selector;

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub is_opted_out: bool,
    /// It is a policy and has pods that its wish lacks, so a late end of its pin is a late revocation.
    pub is_policy: bool,
    /// A migration of its pods is under way.
    pub is_migrating: bool,
    /// Its wish would lose no pod that it isn't meant to. That is so too when there is nothing left to lose.
    pub wish_fits: bool,
    /// A workload has yet to get the selector that the wish was planned for.
    pub is_early: bool,
    /// Its old selector has exactly its pods. Looked into only where a rule could go back to it.
    pub old_fits: bool,
    /// It lacks a pod that it should have, has one that it shouldn't, or has yet to go over to its label.
    pub is_short: bool,
    /// Its time is up, and something suggests that a workload will yet follow.
    pub reason: Option<Stay>,
    /// Its time is up, counted from the end of the namespace's last automatic migration.
    pub is_overdue: bool,
    /// A selector that has exactly its pods.
    pub translation: Option<Selector>,
}

#[derive(Debug, PartialEq)]
pub enum Transition {
    /// Ends it at once.
    GiveUp(Selector),
    /// Ends it when Kubernetes and the network have seen the pods' labels.
    Release(Selector),
    Label,
    /// Goes back to its old selector, which needs no operator to cover a new pod.
    Rest,
    Stay(Stay),
    Wait,
    /// Ends it at once, and says that it cost pods.
    Expire(Selector),
    DropWish,
}

pub fn next(entry: &Entry, facts: &Facts) -> Transition {
    use Transition::*;
    let (is_free, had) = (!facts.is_migrating, &entry.had);
    let is_stuck = entry.stay.as_ref().is_some_and(|stay| stay.for_good);
    match (&entry.goal, entry.wish(), &facts.reason, &facts.translation) {
        (_, wish, ..) if facts.is_opted_out => GiveUp(wish.unwrap_or(had).clone()),
        (_, Some(wish), ..) if is_free && facts.wish_fits && !facts.is_early => Release(wish.clone()),
        (Goal::Planned(_), ..) if is_free && facts.old_fits && facts.is_early => Release(had.clone()),
        (Goal::Follow, ..) if is_free && facts.old_fits => Release(had.clone()),
        _ if facts.is_short => Label,
        _ if is_free && is_stuck && facts.old_fits && entry.can_rest() => Rest,
        (_, _, Some(reason), _) => Stay(reason.clone()),
        (Goal::Written(wish), ..) if facts.is_overdue && (is_free || facts.is_policy) => Expire(wish.clone()),
        _ if !(is_free && facts.is_overdue) => Wait,
        (_, Some(_), ..) => DropWish,
        (.., Some(translation)) => Release(translation.clone()),
        _ => Stay(super::entry::Stay { awaits: ONE_SELECTOR.into(), for_good: false }),
    }
}

const ONE_SELECTOR: &str = "a selector that fits all its pods, which now have different labels";
