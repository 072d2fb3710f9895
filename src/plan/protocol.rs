//! The order of the steps. Their names are stored in status, so a name is never reused or removed.

use super::context::Context;
use super::handover::{finish, history, hold, ownership, park};
use super::in_place::{replica_sets, revisions};
use super::snapshot::Snapshot;
use super::{Progress, abort, autoscalers, bridge, dependents, hash_bridge, orphans, rolling, service_hold};

pub const ROLL: &str = "Roll";
pub const STAND_BACK: &str = "AwaitLastChecks";
pub const HOLD: &str = "HoldSource";
pub const AFTER_HOLD: &str = "AwaitSourceFrozen";
pub const AFTER_REVISIONS: &str = "AwaitCaches";
pub const AFTER_SWAP: &str = "Adopt";
pub const FIRST_UNDO: &str = "UndoClaim";
/// The last steps need no snapshot, because they delete it. Each stands for one ending.
pub const CLEAN_UP: &str = "CleanUp";
pub const UNDONE: &str = "UndoCleanUp";
pub const ABANDONED: &str = "AbandonCleanUp";

/// What the user can still do when this step is next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Pause or abort.
    Open,
    /// Abort. A pause would leave the workload paused, parked or half bridged.
    Closing,
    /// Neither: the source is deleted, or the migration is already being undone.
    Committed,
}

pub struct Step {
    pub name: &'static str,
    pub reach: Reach,
    /// Whether a migration needs it at all.
    applies: fn(&Snapshot) -> bool,
    pub run: fn(&Context) -> Progress,
    /// For the plan and the Events.
    pub summary: &'static str,
}

const fn step(
    name: &'static str,
    reach: Reach,
    applies: fn(&Snapshot) -> bool,
    run: fn(&Context) -> Progress,
    summary: &'static str,
) -> Step {
    Step { name, reach, applies, run, summary }
}

use Reach::{Closing, Committed, Open};

fn always(_: &Snapshot) -> bool {
    true
}

fn deployment(s: &Snapshot) -> bool {
    s.is_deployment()
}

fn has_revisions(s: &Snapshot) -> bool {
    !s.is_deployment()
}

fn rolling(s: &Snapshot) -> bool {
    s.is_rolling()
}

fn bridged(s: &Snapshot) -> bool {
    s.bridged
}

fn bridged_roll(s: &Snapshot) -> bool {
    s.bridged && s.is_rolling()
}

fn bridged_in_place(s: &Snapshot) -> bool {
    s.bridged && !s.is_rolling()
}

fn labelled(s: &Snapshot) -> bool {
    s.bridged && s.bridge_hash.is_none()
}

fn labelled_in_place(s: &Snapshot) -> bool {
    labelled(s) && !s.is_rolling()
}

fn has_orphans(s: &Snapshot) -> bool {
    !s.orphans.is_empty()
}

const SETTLE_ORPHANS: &str = "SettleOrphans";

#[rustfmt::skip]
pub const FORWARD: &[Step] = &[
    step("ShelterOrphans", Open, |s| has_orphans(s) && deployment(s), orphans::shelter,
        "keep orphaned ReplicaSets from being adopted too early"),
    step("FreezeAutoscalers", Open, autoscalers::are_affected, autoscalers::freeze,
        "suspend any autoscaler, which would undo the scaling"),

    // RollingUpdate. Until the hold, the source is an ordinary Deployment and all can be undone.
    step("AwaitRollout", Open, rolling, rolling::await_rollout,
        "let a rollout that is under way finish"),
    step("BridgeSourceTemplate", Closing, bridged_roll, bridge::label_source_template,
        "add the bridge label to the source's template without a roll"),
    step("BridgeOldPods", Open, bridged_roll, bridge::label_pods_and_wait,
        "add the bridge label to the old pods"),
    step("BridgeDependentsForRoll", Closing, bridged_roll, dependents::bridge,
        "make the dependents select old and new pods alike"),
    step(ROLL, Open, rolling, rolling::roll,
        "scale the replacement up and the source down, within the budget"),

    // The hand-over.
    step("AwaitHeldServices", Open, |s| !s.is_rolling(), service_hold::until_seen,
        "make sure that Kubernetes has seen any Service change that is on hold"),
    step("ProtectReplicaSets", Closing, deployment, park::park,
        "mark the ReplicaSets, and park them if another Deployment could adopt them"),
    // Reached only from the hold, when that has to wait.
    step(STAND_BACK, Closing, |_| false, hold::stand_back,
        "wait until the source can be deleted safely"),
    step("ClaimSource", Closing, always, hold::claim,
        "add a finalizer that will keep the source's name reserved"),
    step(HOLD, Closing, always, hold::hold,
        "store the source and delete it, leaving its pods running; after this there is no abort"),
    step(AFTER_HOLD, Committed, always, hold::await_frozen,
        "wait until Kubernetes has let go of the source's pods"),
    step("DissolveReplacements", Committed, rolling, hold::dissolve_replacements,
        "delete the replacement, leaving its pods running"),
    step("MergeHistory", Committed, deployment, history::merge,
        "keep one ReplicaSet for each revision"),
    step("BridgeByHash", Committed, |s| bridged_in_place(s) && deployment(s), hash_bridge::attempt,
        "if it is safe, make the dependents select the pods by their template hash, and skip the steps for the bridge label"),
    step("BridgeReplicaSets", Committed, |s| labelled_in_place(s) && deployment(s), bridge::label_set_templates,
        "add the bridge label to the ReplicaSets' templates"),
    step("BridgePods", Committed, labelled_in_place, bridge::label_pods_and_wait,
        "add the bridge label to the pods"),
    step("BridgeDependents", Committed, labelled_in_place, dependents::bridge,
        "make the dependents select the pods by the bridge label"),
    step("ConvertReplicaSets", Committed, deployment, replica_sets::convert,
        "give the ReplicaSets the new labels, re-creating those whose selector no longer fits"),
    step("MovePods", Committed, deployment, replica_sets::move_pods,
        "relabel the pods that still have the old labels"),
    step("LiftGates", Committed, deployment, replica_sets::lift_gates,
        "let the new ReplicaSets create pods, and delete the old ones"),
    step("RelabelPods", Committed, has_revisions, revisions::relabel_pods,
        "relabel the pods"),
    step("RecreateRevisions", Committed, has_revisions, revisions::recreate,
        "re-create the revisions with the new labels and the same hashes"),
    step(AFTER_REVISIONS, Committed, has_revisions, revisions::await_caches,
        "wait until Kubernetes has seen the pods and revisions"),
    step("ReleaseDependents", Committed, bridged, dependents::release,
        "give the dependents their final selectors"),
    step("UnbridgeReplicaSets", Committed, |s| labelled(s) && deployment(s), bridge::unlabel_set_templates,
        "take the bridge label off the ReplicaSets"),
    step("Swap", Committed, always, finish::swap,
        "release the name and create the workload with the new selector"),
    step(AFTER_SWAP, Committed, always, adopt,
        "let it adopt the pods, then allow it to roll again"),

    step("UnbridgePods", Committed, labelled, bridge::unlabel_pods,
        "take the bridge label off the pods"),
    step("ThawAutoscalers", Committed, autoscalers::are_affected, autoscalers::thaw,
        "point any autoscaler at the targets"),
    step("RestoreOwnership", Committed, always, ownership::restore,
        "restore owner references and field ownership"),
    step(SETTLE_ORPHANS, Committed, has_orphans, orphans::settle,
        "apply the orphan policy"),
    step("Verify", Committed, always, finish::verify,
        "check that every target exists with its selector"),
];

#[rustfmt::skip]
pub const UNDO: &[Step] = &[
    step(FIRST_UNDO, Committed, always, abort::unclaim, "remove the finalizer from the source"),
    step("UndoParking", Committed, deployment, abort::resume, "give the ReplicaSets back and lift our pause"),
    step("UndoRoll", Committed, rolling, rolling::roll_back, "scale the source up and the replacement down, within the budget"),
    step("UndoReplacements", Committed, rolling, abort::delete_replacements, "delete the replacement"),
    step("UndoDependents", Committed, bridged, dependents::restore, "give the dependents their original selectors"),
    step("UndoBridge", Committed, bridged, abort::unbridge, "take the bridge label off the source and its pods"),
    step("UndoAutoscalers", Committed, always, autoscalers::restore, "point any autoscaler at the source"),
    step("UndoShelter", Committed, has_orphans, orphans::unshelter, "leave the orphans as they were"),
    step("UndoOwnership", Committed, always, abort::restore_ownership, "restore field ownership"),
];

fn adopt(cx: &Context) -> Progress {
    finish::release_successors(cx)?;
    if cx.snapshot.is_deployment() { finish::adopt_sets(cx) } else { revisions::adopt(cx) }
}

impl Step {
    fn is_needed(&self, snapshot: &Snapshot) -> bool {
        let is_done = snapshot.strategy.is_none();
        (self.applies)(snapshot) && (!is_done || self.name == SETTLE_ORPHANS)
    }
}

/// The steps that this migration takes.
pub fn steps(snapshot: &Snapshot) -> impl Iterator<Item = &'static Step> {
    FORWARD.iter().filter(|step| step.is_needed(snapshot))
}

pub fn first(snapshot: &Snapshot) -> &'static str {
    steps(snapshot).next().map_or(CLEAN_UP, |step| step.name)
}

pub fn find(name: &str) -> Option<&'static Step> {
    FORWARD.iter().chain(UNDO).find(|step| step.name == name)
}

pub fn is_undoing(name: &str) -> bool {
    name == UNDONE || UNDO.iter().any(|step| step.name == name)
}

/// Whether the workload has no controller while this step is next.
pub fn is_in_hand_over(name: &str) -> bool {
    let held = FORWARD.iter().skip_while(|step| step.name != AFTER_HOLD);
    held.take_while(|step| step.name != AFTER_SWAP).any(|step| step.name == name)
}

pub fn after(name: &str, snapshot: &Snapshot) -> &'static str {
    let (list, end) = if is_undoing(name) { (UNDO, UNDONE) } else { (FORWARD, CLEAN_UP) };
    let mut later = list.iter().skip_while(|step| step.name != name).skip(1);
    later.find(|step| step.is_needed(snapshot)).map_or(end, |step| step.name)
}
