//! What the operator reports, and all that it remembers besides the snapshot.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DependentAction, OrphanPolicy, StrategyType, Wish};
use crate::labels::Labels;
use crate::object::Object;

pub const COMPLETE: &str = "Complete";
pub const RECONCILING: &str = "Reconciling";
pub const STALLED: &str = "Stalled";

/// Stored times have whole seconds. With finer ones, status would never equal what was read back.
pub fn stored_time(now: Timestamp) -> Time {
    Time(Timestamp::from_second(now.as_second()).unwrap_or(now))
}

/// How far the migration has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Complete, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// A summary for people. Programs should read the conditions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The strategy in use. It is fixed once the migration has started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strategy: Option<StrategyType>,
    /// Ready pods of the targets, out of those wanted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<String>,
    /// The step to run next. A restarted operator resumes here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// When the spec was last changed, and so the rights of its writer were checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec_change_time: Option<Time>,
    /// When the first change was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When the migration last moved. The deadline counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_progress_time: Option<Time>,
    /// What the migration was waiting for when onDeadline aborted it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abort_cause: Option<String>,
    /// The first 50 autoscalers that can't scale the workload until the migration ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suspended_autoscalers: Vec<String>,
    /// When the old workload was deleted. From then on the migration only goes forward.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hand_over_time: Option<Time>,
    /// When the migration completed or was aborted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    /// The first 50 claims that waited for the storage driver to grow them when the migration ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub growing_claims: Vec<String>,
    /// The replicas wanted in all, kept while RollingUpdate scales the old Deployment down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i64>,
    /// The same for each Deployment of a merge.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub source_replicas: BTreeMap<String, i64>,
    /// The pods of the workload being replaced, or of all those in a merge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Counts>,
    /// The pods of each target.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Counts>,
    /// What the migration will do, or did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
    /// The ControllerRevision that holds the workload while the migration runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<SnapshotRef>,
    /// How often a field had to be taken from another writer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contention: Option<Contention>,
    /// How often of late another writer has taken a dependent off the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector_contention: Option<SelectorContention>,
    /// What a complete migration has replaced, for `reselect undo`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Before>,
    /// What the admission policy needs in order to refuse a write that would take a dependent off the pods. When the migration ends, a SelectorGuard takes over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guard: Option<Guard>,
}

/// What a SelectorMigration reports; nothing, if that can't be read.
impl From<&Object> for Status {
    fn from(migration: &Object) -> Self {
        Self::deserialize(migration.at("/status")).unwrap_or_default()
    }
}

impl Status {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|c| c.type_ == kind)
    }

    /// The `Stalled` condition, if it holds.
    pub fn stalled(&self) -> Option<&Condition> {
        self.condition(STALLED).filter(|c| c.status == "True")
    }

    pub fn is_finished(&self) -> bool {
        self.completion_time.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Planned,
    Blocked,
    Migrating,
    Paused,
    Aborting,
    Aborted,
    Complete,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub name: String,
    /// The pods wanted: for a target, its share when the migration is done.
    pub replicas: i64,
    pub ready_replicas: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Plan {
    /// The steps, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<String>,
    /// The selector and label changes of each target.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<PlannedTarget>,
    /// The first 50 objects that refer to the pods or the workload and are affected.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dependents: Vec<PlannedDependent>,
    /// The first 50 orphans.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub orphans: Vec<PlannedOrphan>,
    /// How many orphans there are in all.
    pub orphan_count: i64,
    /// The first 50 things worth knowing that don't stop the migration.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The first 50 things that stop it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blockers: Vec<PlannedBlocker>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlannedTarget {
    pub name: String,
    pub selector: String,
    pub replicas: i64,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub set_labels: Labels,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remove_labels: Vec<String>,
    /// The values that the changed and removed labels had.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub retired_labels: Labels,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlannedDependent {
    pub kind: String,
    /// With its namespace in front, if that is another one.
    pub name: String,
    pub action: DependentAction,
    pub change: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlannedOrphan {
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub action: OrphanPolicy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlannedBlocker {
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SnapshotRef {
    pub name: String,
    pub uid: String,
    /// SHA-256 of the stored text.
    pub hash: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Contention {
    pub count: i64,
    pub last_time: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SelectorContention {
    pub count: i64,
    pub last_time: Time,
    /// Who last wrote what.
    pub culprit: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Guard {
    /// Which labels the pods have: Old, New, or Both while they change.
    pub pods: GuardedLabels,
    /// UIDs of the Services, budgets and policies that are guarded.
    pub dependents: Vec<String>,
    /// The template's labels before.
    pub old_labels: Labels,
    /// Each target's afterwards.
    pub new_labels: Vec<Labels>,
    /// Keys that the pods have and the template lacks. Terms on them are taken to hold.
    pub other_keys: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GuardedLabels {
    Old,
    Both,
    New,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Before {
    /// The workload's selector, as in kubectl get -l. The plan has its labels.
    pub selector: String,
    /// Each selector of a dependent that was changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependents: Vec<Wish>,
    /// For a split or a merge, the Deployments that there were.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shards: Vec<Shard>,
    /// The StatefulSet's fields that were changed, but for sizes, which can't go back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stateful_set: Option<super::StatefulSetChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    pub name: String,
    /// As in kubectl get -l.
    pub selector: String,
    /// The labels of its pod template.
    pub labels: Labels,
    pub replicas: i64,
}
