//! Every step. Their names are stored in status, so a name is never changed, reused or removed.

use crate::migration::context::Context;
use crate::migration::handover::deployment::{hash_bridge, history, park, replica_sets};
use crate::migration::handover::{canary, hold, ownership, revisioned, swap};
use crate::migration::state::{Ending, Recording};
use crate::migration::{
    abort, autoscalers, bridge, claims, guard, merge, network, orphans, roll, selectors, siblings,
};

/// What a pause does when this step is next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnPause {
    Rest,
    /// Stopping here would leave the workload half changed.
    GoOn,
    /// Going on would delete the source.
    TurnBack,
}

/// What a step may do only after the API server has confirmed its reads. Besides, every step confirms before it
/// blocks, aborts, pauses or turns back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Confirms {
    /// Its writes are guarded or right in any case, and a late answer only makes it wait.
    Nothing,
    /// It ends when it finds nothing left to do.
    ItsEnd,
    Everything,
}

pub enum Work {
    Run(OnPause, fn(&Context) -> Recording),
    /// Removing our traces needs no snapshot, and deletes it.
    End(Ending),
}

macro_rules! steps {
    ($($name:ident: $pause:ident, $run:path, $summary:literal;)* --- $($last:ident: $ending:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Step {
            $($name,)*
            $($last,)*
        }

        impl Step {
            pub const ALL: &[Step] = &[$(Step::$name,)* $(Step::$last,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Step::$name => stringify!($name),)*
                    $(Step::$last => stringify!($last),)*
                }
            }

            /// For the plan and the Events.
            pub fn summary(self) -> &'static str {
                match self {
                    $(Step::$name => $summary,)*
                    $(Step::$last)|* => "remove what is left of the migration",
                }
            }

            pub fn work(self) -> Work {
                match self {
                    $(Step::$name => Work::Run(OnPause::$pause, |cx| $run(cx).map_err(Into::into)),)*
                    $(Step::$last => Work::End(Ending::$ending),)*
                }
            }
        }
    };
}

// By name. The order in which they run is in `lists.rs`.
steps! {
    Adopt: GoOn, swap::adopt,
        "let the workload with the new selector adopt the pods";
    AwaitCaches: GoOn, revisioned::await_caches,
        "wait until Kubernetes has seen the pods and revisions";
    AwaitDependents: GoOn, swap::await_dependents,
        "keep the pods in any Service, budget or policy whose new selector is refused";
    AwaitEarlierMigrations: Rest, siblings::await_earlier,
        "wait for any migration that shares a Service, budget or policy, or has an overlapping selector";
    AwaitHeldServices: Rest, selectors::await_pins,
        "see that each Service, budget and policy that waits for the new labels will keep the pods";
    AwaitLastChecks: TurnBack, hold::await_last_checks,
        "wait until the old workload can be deleted safely";
    AwaitNetworkOnBridge: GoOn, network::await_on_bridge,
        "give the network plugin time to see the temporary label";
    AwaitNetworkOnLabels: GoOn, network::await_on_labels,
        "give the network plugin time to see the new labels";
    AwaitRollout: Rest, roll::await_rollout,
        "let a rollout that is under way finish";
    AwaitSameTemplates: Rest, merge::await_likeness,
        "see that the pods of all the Deployments are alike, and let any rollout finish";
    AwaitSourceFrozen: GoOn, hold::await_let_go,
        "wait until Kubernetes has let go of the old workload's pods";
    BridgeByHash: GoOn, hash_bridge::attempt,
        "if it is safe, make the Services, budgets and policies select the pods by their template hash for now";
    BridgeDependents: GoOn, selectors::bridge,
        "make the Services, budgets and policies select the pods by the temporary label";
    BridgeDependentsForRoll: GoOn, selectors::bridge,
        "make the Services, budgets and policies select old and new pods alike";
    BridgeOldPods: Rest, bridge::label_pods_and_wait,
        "add a temporary label to the old pods";
    BridgePods: GoOn, bridge::label_pods_and_wait,
        "add a temporary label to the pods";
    BridgeReplicaSets: GoOn, bridge::label_set_templates,
        "add a temporary label to the ReplicaSets' templates";
    BridgeSourceTemplate: GoOn, bridge::label_source_template,
        "add a temporary label to the old Deployment's template without a roll";
    ClaimSource: TurnBack, hold::reserve_name,
        "reserve the workload's name with a finalizer";
    ConvertReplicaSets: GoOn, replica_sets::convert,
        "give the ReplicaSets the new labels, re-creating those whose selector no longer fits";
    DissolveReplacements: GoOn, hold::dissolve_replacements,
        "delete the temporary Deployment, leaving its pods running";
    EndEarlierGuards: GoOn, guard::hand_on,
        "record the old labels, so that no Service, budget or policy goes back to them";
    FreezeAutoscalers: Rest, autoscalers::freeze,
        "suspend any autoscaler, which would undo the scaling";
    HoldOtherSources: GoOn, hold::hold_others,
        "delete the other Deployments of the merge, leaving their pods running";
    HoldSource: TurnBack, hold::hold,
        "save the workload and delete it without its pods, which keep serving; from here on it only goes forward";
    LiftGates: GoOn, replica_sets::lift_gates,
        "let the new ReplicaSets create pods, and delete the old ones";
    LockSources: GoOn, merge::lock,
        "keep other migrations away from the Deployments of the merge";
    LookForDependents: GoOn, selectors::look_again,
        "look once more for anything that selects the old labels";
    MergeHistory: GoOn, history::merge,
        "keep one ReplicaSet for each revision";
    MovePods: GoOn, replica_sets::move_pods,
        "relabel the pods that still have the old labels";
    PrepareToPause: GoOn, abort::step_back,
        "take back the preparations for the hand-over, in order to pause";
    ProtectReplicaSets: TurnBack, park::protect,
        "mark the ReplicaSets, and keep other Deployments from adopting them";
    ProveCollector: TurnBack, canary::prove,
        "check that the garbage collector works, which the hand-over depends on";
    ProveCollectorForRoll: Rest, canary::prove_for_roll,
        "check that the garbage collector works, before any pod is replaced";
    RecreateRevisions: GoOn, revisioned::recreate,
        "re-create the revisions with the new labels and the same hashes";
    RelabelPods: GoOn, revisioned::relabel_pods,
        "relabel the pods";
    ReleaseDependents: GoOn, selectors::arrive,
        "give the Services, budgets and policies their new selectors";
    ReleasePins: GoOn, selectors::release_pins,
        "give whatever has waited for the new labels the selector that was written for it";
    RestoreOwnership: GoOn, ownership::restore,
        "restore owner references and field ownership";
    Roll: Rest, roll::roll,
        "start new pods and stop old ones, within the budget";
    SettleOrphans: GoOn, orphans::settle,
        "apply the orphan policy";
    ShelterOrphans: Rest, orphans::park,
        "keep orphaned ReplicaSets from being adopted too early";
    Swap: GoOn, swap::swap,
        "free the name and create the workload with the new selector";
    ThawAutoscalers: GoOn, autoscalers::thaw,
        "point any autoscaler at the new workload";
    UnbridgePods: GoOn, bridge::unlabel_pods_unless_needed,
        "take the temporary label off the pods";
    UnbridgeReplicaSets: GoOn, bridge::unlabel_set_templates,
        "take the temporary label off the ReplicaSets";
    UndoAutoscalers: GoOn, autoscalers::restore,
        "point any autoscaler at the workload again";
    UndoBridge: GoOn, abort::unbridge,
        "take the temporary label off the workload and its pods";
    UndoClaim: GoOn, hold::unreserve_name,
        "remove the finalizer from the workload";
    UndoDependents: GoOn, selectors::restore,
        "give the Services, budgets and policies their old selectors";
    UndoOwnership: GoOn, abort::restore_ownership,
        "restore field ownership";
    UndoParking: GoOn, abort::unpark_and_resume,
        "give the ReplicaSets back and lift our pause";
    UndoReplacements: GoOn, abort::delete_replacements,
        "delete the temporary Deployment";
    UndoRoll: GoOn, roll::roll_back,
        "start old pods and stop new ones, within the budget";
    UndoShelter: GoOn, orphans::unpark,
        "leave the orphans as they were";
    UpdateClaims: GoOn, claims::update,
        "give the claims that exist the new size and metadata";
    Verify: GoOn, swap::verify,
        "check that the workload exists with its new selector";
    ---
    AbandonCleanUp: Abandoned;
    CleanUp: Complete;
    UndoCleanUp: Undone;
}

impl Step {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|step| step.as_str() == name)
    }

    pub fn confirms(self) -> Confirms {
        use Step::*;
        match self {
            // The last checks look again at all that these have seen.
            AwaitEarlierMigrations
            | AwaitHeldServices
            | ProveCollector
            | ProtectReplicaSets
            | ClaimSource => Confirms::Nothing,
            AwaitSourceFrozen => Confirms::ItsEnd,
            // These confirm by themselves where they have to.
            LookForDependents | BridgeByHash | MovePods => Confirms::Nothing,
            // These go by the ReplicaSets and pods that AwaitSourceFrozen and MovePods have made sure of.
            MergeHistory | ConvertReplicaSets | LiftGates | ReleaseDependents => Confirms::Nothing,
            Swap | Adopt | EndEarlierGuards | AwaitDependents | ReleasePins | RestoreOwnership | Verify => {
                Confirms::Nothing
            }
            _ => Confirms::Everything,
        }
    }

    pub fn is_ending(self) -> bool {
        matches!(self.work(), Work::End(_))
    }
}
