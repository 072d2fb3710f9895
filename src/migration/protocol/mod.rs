//! Which steps there are, and which follows which.

mod lists;
mod step;

use self::lists::{
    ALREADY_MIGRATED, Entry, IN_PLACE_DEPLOYMENT, IN_PLACE_REVISIONED, ROLLING_DEPLOYMENT, UNDO,
};
pub use self::step::{Confirms, OnPause, Step, Work};
use super::state::{Snapshot, Turn};
use crate::api::{Status, StrategyType};

const MIGRATING: [&[Entry]; 3] = [ROLLING_DEPLOYMENT, IN_PLACE_DEPLOYMENT, IN_PLACE_REVISIONED];

impl Entry {
    fn step(&self) -> Step {
        let (Entry::Do(step) | Entry::When(_, step) | Entry::On(_, step)) = self;
        *step
    }

    fn is_taken(&self, snapshot: &Snapshot) -> bool {
        match self {
            Entry::Do(_) => true,
            Entry::When(applies, _) => applies(snapshot),
            Entry::On(..) => false,
        }
    }
}

fn forward(snapshot: &Snapshot) -> &'static [Entry] {
    match snapshot.strategy {
        None => ALREADY_MIGRATED,
        Some(StrategyType::RollingUpdate) => ROLLING_DEPLOYMENT,
        Some(StrategyType::InPlace) if snapshot.is_deployment() => IN_PLACE_DEPLOYMENT,
        Some(StrategyType::InPlace) => IN_PLACE_REVISIONED,
    }
}

fn following(list: &[Entry], step: Step) -> impl Iterator<Item = &Entry> {
    list.iter().skip_while(move |entry| entry.step() != step).skip(1)
}

/// The steps that this migration takes if nothing comes between, its ending included.
pub fn steps(snapshot: &Snapshot) -> impl Iterator<Item = Step> {
    forward(snapshot).iter().filter(|entry| entry.is_taken(snapshot)).map(Entry::step)
}

impl Step {
    /// The one that is next, if status names one that this version knows.
    pub fn of(status: &Status) -> Option<Self> {
        Self::named(status.step.as_deref()?)
    }

    /// Where a turn leads from here. `None` if this migration has no such way.
    pub fn after(self, turn: Turn, snapshot: &Snapshot) -> Option<Step> {
        let next = |list, step| following(list, step).find(|entry| entry.is_taken(snapshot));
        let entry = match turn {
            Turn::Next if self.is_undoing() => next(UNDO, self),
            Turn::Next => next(forward(snapshot), self),
            Turn::SourceHeld => next(forward(snapshot), Step::HoldSource),
            _ => forward(snapshot).iter().chain(UNDO).find(|e| matches!(e, Entry::On(on, _) if *on == turn)),
        };
        entry.map(Entry::step)
    }

    pub fn is_undoing(self) -> bool {
        UNDO.iter().any(|entry| entry.step() == self)
    }

    /// Whether the source is deleted when this step is next, so that the only way is forward.
    pub fn is_past_hold(self) -> bool {
        MIGRATING.iter().flat_map(|list| following(list, Step::HoldSource)).any(|entry| entry.step() == self)
    }

    /// Whether any autoscaler that the snapshot names is frozen when this step is next.
    pub fn has_frozen(self, snapshot: &Snapshot) -> bool {
        let mut ahead =
            following(if self.is_undoing() { UNDO } else { forward(snapshot) }, self).map(Entry::step);
        [Step::ThawAutoscalers, Step::UndoAutoscalers].contains(&self)
            || ahead.any(|step| [Step::ThawAutoscalers, Step::UndoAutoscalers].contains(&step))
    }

    /// Whether the workload has no controller when this step is next.
    pub fn is_in_hand_over(self) -> bool {
        let uncontrolled = |list| following(list, Step::HoldSource).take_while(|e| e.step() != Step::Adopt);
        MIGRATING.into_iter().flat_map(uncontrolled).any(|entry| entry.step() == self)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::migration::testing::Story;
    use crate::object::Kind;

    /// Migrations in flight have these in their status.
    const RELEASED: &str = "ShelterOrphans FreezeAutoscalers AwaitRollout BridgeSourceTemplate BridgeOldPods \
        BridgeDependentsForRoll Roll AwaitHeldServices ProtectReplicaSets AwaitLastChecks ClaimSource HoldSource \
        AwaitSourceFrozen DissolveReplacements MergeHistory BridgeByHash BridgeReplicaSets BridgePods \
        BridgeDependents ConvertReplicaSets MovePods LiftGates RelabelPods RecreateRevisions AwaitCaches \
        ReleaseDependents UnbridgeReplicaSets Swap Adopt UnbridgePods ThawAutoscalers RestoreOwnership \
        SettleOrphans Verify CleanUp AbandonCleanUp UndoClaim UndoParking UndoRoll UndoReplacements \
        UndoDependents UndoBridge UndoAutoscalers UndoShelter UndoOwnership UndoCleanUp";

    #[test]
    fn every_step_is_in_a_list_and_the_released_ones_keep_their_names_and_order() {
        let released: Vec<_> =
            RELEASED.split_whitespace().map(|name| Step::named(name).expect(name)).collect();
        let mut listed = HashSet::new();
        for list in MIGRATING.into_iter().chain([ALREADY_MIGRATED, UNDO]) {
            assert!(
                list.iter().filter_map(|e| released.iter().position(|step| *step == e.step())).is_sorted()
            );
            listed.extend(list.iter().map(Entry::step));
        }
        assert_eq!(listed, HashSet::from_iter(Step::ALL.iter().copied()));
    }

    #[test]
    fn each_turn_leads_where_the_lists_say() {
        use Step::*;
        let rolling = Story::rolling("app=site").snapshot;
        let labelled = Story::in_place("app=site").snapshot;
        let hashed = Snapshot { bridge_hash: Some("1".into()), ..labelled.clone() };
        let revisioned = Story::of(Kind::StatefulSet, "app=site", "InPlace").snapshot;
        for (snapshot, from, turn, to) in [
            (&rolling, BridgeDependentsForRoll, Turn::Next, Some(Roll)),
            (&rolling, ProtectReplicaSets, Turn::Next, Some(ClaimSource)),
            (&rolling, HoldSource, Turn::NotYet, Some(AwaitLastChecks)),
            (&rolling, AwaitLastChecks, Turn::Next, Some(ClaimSource)),
            (&rolling, AwaitLastChecks, Turn::Pause, Some(PrepareToPause)),
            (&rolling, PrepareToPause, Turn::Next, Some(Roll)),
            (&rolling, Roll, Turn::Abort, Some(UndoClaim)),
            (&rolling, UndoClaim, Turn::SourceHeld, Some(AwaitSourceFrozen)),
            (&rolling, UndoParking, Turn::Next, Some(UndoRoll)),
            (&labelled, UndoParking, Turn::Next, Some(UndoDependents)),
            (&labelled, BridgeByHash, Turn::Next, Some(BridgeReplicaSets)),
            (&hashed, BridgeByHash, Turn::Next, Some(ConvertReplicaSets)),
            (&revisioned, PrepareToPause, Turn::Next, Some(AwaitHeldServices)),
            (&revisioned, RecreateRevisions, Turn::Next, Some(AwaitCaches)),
            (&revisioned, Verify, Turn::Next, Some(CleanUp)),
            (&revisioned, Verify, Turn::SuccessorLost, Some(AbandonCleanUp)),
            (&revisioned, MovePods, Turn::Next, None),
        ] {
            assert_eq!(from.after(turn, snapshot), to, "{turn:?} at {from:?}");
        }
    }

    #[test]
    fn a_pause_never_lets_the_source_be_deleted() {
        for list in MIGRATING {
            let up_to_hold = list.iter().map(Entry::step).filter(|step| !step.is_past_hold());
            let pauses: Vec<_> = up_to_hold
                .map(Step::work)
                .map(|work| match work {
                    Work::Run(pause, _) => pause,
                    Work::End(_) => unreachable!(),
                })
                .collect();
            let closing: Vec<_> = pauses.iter().rev().take_while(|pause| **pause != OnPause::Rest).collect();
            assert!(
                !closing.is_empty() && closing.iter().all(|pause| **pause == OnPause::TurnBack),
                "{pauses:?}"
            );
        }
    }
}
