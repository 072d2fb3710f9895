//! The order of the steps, for each strategy and kind.

use self::Entry::{Do, On, When};
use super::step::Step::{self, *};
use crate::api::keys;
use crate::dependents::edits::Edit;
use crate::migration::state::{Snapshot, Turn};

#[derive(Clone, Copy)]
pub enum Entry {
    Do(Step),
    When(fn(&Snapshot) -> bool, Step),
    /// Passed over, unless a step takes this turn. The list then goes on from here.
    On(Turn, Step),
}

pub const ROLLING_DEPLOYMENT: &[Entry] = &[
    When(Snapshot::merges, LockSources),
    Do(AwaitEarlierMigrations),
    Do(ProveCollectorForRoll),
    When(has_orphans, ShelterOrphans),
    Do(FreezeAutoscalers),
    Do(AwaitRollout),
    When(is_bridged, BridgeSourceTemplate),
    When(is_bridged, BridgeOldPods),
    When(bridges_a_policy, AwaitNetworkOnBridge),
    When(is_bridged, BridgeDependentsForRoll),
    On(Turn::Pause, PrepareToPause),
    Do(Roll),
    Do(ProveCollector),
    Do(ProtectReplicaSets),
    On(Turn::NotYet, AwaitLastChecks),
    Do(ClaimSource),
    Do(HoldSource),
    // The hand-over: from here on there is no way back.
    When(Snapshot::merges, HoldOtherSources),
    Do(AwaitSourceFrozen),
    Do(DissolveReplacements),
    Do(MergeHistory),
    Do(ConvertReplicaSets),
    Do(MovePods),
    Do(LiftGates),
    When(is_bridged, ReleaseDependents),
    When(is_bridged, UnbridgeReplicaSets),
    Do(Swap),
    Do(Adopt),
    Do(EndEarlierGuards),
    When(is_bridged, UnbridgePods),
    Do(ThawAutoscalers),
    When(is_bridged, AwaitDependents),
    When(has_pins, ReleasePins),
    Do(RestoreOwnership),
    When(has_orphans, SettleOrphans),
    Do(Verify),
    Do(CleanUp),
    On(Turn::SuccessorLost, AbandonCleanUp),
];

pub const IN_PLACE_DEPLOYMENT: &[Entry] = &[
    When(Snapshot::merges, LockSources),
    Do(AwaitEarlierMigrations),
    When(has_orphans, ShelterOrphans),
    When(Snapshot::disturbs_autoscalers, FreezeAutoscalers),
    On(Turn::Pause, PrepareToPause),
    When(Snapshot::merges, AwaitSameTemplates),
    Do(AwaitHeldServices),
    Do(ProveCollector),
    Do(ProtectReplicaSets),
    On(Turn::NotYet, AwaitLastChecks),
    Do(ClaimSource),
    Do(HoldSource),
    // The hand-over: from here on there is no way back.
    When(Snapshot::merges, HoldOtherSources),
    Do(AwaitSourceFrozen),
    When(is_unbridged, LookForDependents),
    Do(MergeHistory),
    When(is_bridged, BridgeByHash),
    When(needs_bridge_label, BridgeReplicaSets),
    When(needs_bridge_label, BridgePods),
    When(bridges_a_policy, AwaitNetworkOnBridge),
    When(needs_bridge_label, BridgeDependents),
    Do(ConvertReplicaSets),
    Do(MovePods),
    Do(LiftGates),
    When(moves_a_policy, AwaitNetworkOnLabels),
    When(is_bridged, ReleaseDependents),
    When(needs_bridge_label, UnbridgeReplicaSets),
    Do(Swap),
    Do(Adopt),
    Do(EndEarlierGuards),
    When(needs_bridge_label, UnbridgePods),
    When(Snapshot::disturbs_autoscalers, ThawAutoscalers),
    When(is_bridged, AwaitDependents),
    When(has_pins, ReleasePins),
    Do(RestoreOwnership),
    When(has_orphans, SettleOrphans),
    Do(Verify),
    Do(CleanUp),
    On(Turn::SuccessorLost, AbandonCleanUp),
];

/// A StatefulSet or DaemonSet.
pub const IN_PLACE_REVISIONED: &[Entry] = &[
    Do(AwaitEarlierMigrations),
    On(Turn::Pause, PrepareToPause),
    Do(AwaitHeldServices),
    Do(ProveCollector),
    On(Turn::NotYet, AwaitLastChecks),
    Do(ClaimSource),
    Do(HoldSource),
    // The hand-over: from here on there is no way back.
    Do(AwaitSourceFrozen),
    When(is_unbridged, LookForDependents),
    When(is_bridged, BridgePods),
    When(bridges_a_policy, AwaitNetworkOnBridge),
    When(is_bridged, BridgeDependents),
    Do(RelabelPods),
    Do(RecreateRevisions),
    Do(AwaitCaches),
    When(moves_a_policy, AwaitNetworkOnLabels),
    When(is_bridged, ReleaseDependents),
    Do(Swap),
    Do(Adopt),
    Do(EndEarlierGuards),
    When(is_bridged, UnbridgePods),
    When(is_bridged, AwaitDependents),
    When(has_pins, ReleasePins),
    Do(RestoreOwnership),
    When(Snapshot::updates_claims, UpdateClaims),
    When(has_orphans, SettleOrphans),
    Do(Verify),
    Do(CleanUp),
    On(Turn::SuccessorLost, AbandonCleanUp),
];

pub const ALREADY_MIGRATED: &[Entry] =
    &[When(Snapshot::updates_claims, UpdateClaims), When(has_orphans, SettleOrphans), Do(CleanUp)];

/// An abort leads here from any step up to the hold. If our delete of the source turns out to have
/// landed, the migration returns to the step after the hold.
pub const UNDO: &[Entry] = &[
    On(Turn::Abort, UndoClaim),
    When(Snapshot::is_deployment, UndoParking),
    When(Snapshot::is_rolling, UndoRoll),
    When(Snapshot::is_rolling, UndoReplacements),
    When(is_bridged, UndoDependents),
    When(is_bridged, UndoBridge),
    Do(UndoAutoscalers),
    When(has_orphans, UndoShelter),
    Do(UndoOwnership),
    Do(UndoCleanUp),
];

fn is_bridged(snapshot: &Snapshot) -> bool {
    snapshot.bridged
}

fn is_unbridged(snapshot: &Snapshot) -> bool {
    !snapshot.bridged && snapshot.changes_labels()
}

fn has_pins(snapshot: &Snapshot) -> bool {
    !snapshot.pinned.is_empty()
}

fn needs_bridge_label(snapshot: &Snapshot) -> bool {
    snapshot.bridged && snapshot.bridge_hash.is_none()
}

fn has_orphans(snapshot: &Snapshot) -> bool {
    !snapshot.orphans.is_empty()
}

fn policy_edits(snapshot: &Snapshot) -> impl Iterator<Item = &Edit> {
    let policies = snapshot.dependents.iter().filter(|d| d.is_seen_by_the_network());
    policies.flat_map(|policy| &policy.edits)
}

fn moves_a_policy(snapshot: &Snapshot) -> bool {
    policy_edits(snapshot).next().is_some()
}

fn bridges_a_policy(snapshot: &Snapshot) -> bool {
    policy_edits(snapshot).any(|edit| edit.interim.match_labels.contains_key(keys::BRIDGE))
}
