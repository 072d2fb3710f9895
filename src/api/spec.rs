//! What the user asks for. Doc comments here are what `kubectl explain` prints.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PolicyEntry, StatefulSetChange, Status, schema};
use crate::labels::{Labels, Selector};
use crate::object::json::merge_patch;
use crate::object::{Kind, Object};
use serde_json::json;

/// The change to make.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "reselect.io",
    version = "v1",
    kind = "SelectorMigration",
    shortname = "selmig",
    namespaced,
    status = "Status",
    doc = "Changes the immutable selector of a Deployment, StatefulSet or DaemonSet with no outage.",
    printcolumn = r#"{"name":"Workload","type":"string","jsonPath":".spec.workloadRef.name"}"#,
    printcolumn = r#"{"name":"Strategy","type":"string","jsonPath":".status.strategy"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Progress","type":"string","jsonPath":".status.progress"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Complete\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::spec_rules()))]
pub struct Spec {
    /// The workload whose selector changes, in this namespace. Immutable.
    pub workload_ref: WorkloadRef,
    /// The selector that the workload must have for this migration to run. With it, one that stays in Git never runs out of turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Selector>,
    /// The new selector. With targets or mergeFrom it defaults to the current one. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// Pod label changes besides the selector's matchLabels. Old keys stay unless removed. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_labels: Option<PodLabels>,
    /// More Deployments whose pods join the target or targets. Without targets, they are merged into the one in workloadRef. Immutable.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::merge_from")]
    pub merge_from: Vec<String>,
    /// One entry renames the Deployment; several split it into shards. Immutable.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 64))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub targets: Vec<TargetSpec>,
    /// How the pods get their new labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strategy: Option<Strategy>,
    /// What to do with objects that would stop selecting the pods.
    #[serde(default)]
    pub dependent_policy: DependentPolicy,
    /// What to do with ReplicaSets and pods that have no controller: Retain, Adopt or Delete.
    #[serde(default)]
    pub orphan_policy: OrphanPolicy,
    /// Labels for the temporary Deployment and the probe Service, where the cluster demands some.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    #[schemars(schema_with = "crate::labels::schema::labels")]
    pub temporary_labels: Labels,
    /// Other immutable fields of a StatefulSet to change. With it, selector is optional. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stateful_set: Option<StatefulSetChange>,
    /// The release that this migration is part of, as `reselect migrate -f` writes it. Its id is immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
    /// Run; Plan, which only fills in status; Pause; or Abort, which can't be taken back.
    #[serde(default)]
    pub mode: Mode,
    /// Seconds without progress before onDeadline applies.
    #[serde(default = "default_deadline")]
    #[schemars(range(min = 1))]
    pub progress_deadline_seconds: i32,
    /// Wait marks the migration Stalled. Abort undoes it, if it has started and the old workload is not deleted yet.
    #[serde(default)]
    pub on_deadline: OnDeadline,
    /// Seconds after which a finished migration is deleted. Without it, it stays; so does one that a GitOps tool tracks.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub ttl_seconds_after_finished: Option<i32>,
    /// Seconds for which dependents are kept from going back to the old labels, even once the migration is deleted. The default is 30 days.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub guard_seconds: Option<i32>,
}

fn default_deadline() -> i32 {
    600
}

impl Spec {
    /// A migration of this workload with every default in place.
    pub fn of(kind: WorkloadKind, name: &str) -> Self {
        Self {
            workload_ref: WorkloadRef { api_group: ApiGroup::Apps, kind, name: name.into() },
            progress_deadline_seconds: default_deadline(),
            ..Self::default()
        }
    }

    pub fn read(migration: &Object) -> serde_json::Result<Self> {
        Self::deserialize(migration.at("/spec"))
    }

    /// The names of the workloads whose pods it migrates.
    pub fn sources(&self) -> impl Iterator<Item = &String> {
        [&self.workload_ref.name].into_iter().chain(&self.merge_from)
    }

    pub fn starts_from(&self, selector: &Selector) -> bool {
        self.from.as_ref().is_none_or(|from| from.to_string() == selector.to_string())
    }

    /// Whether it changes nothing but pod labels, which a release's Service needs before its rollout brings them.
    pub fn only_relabels(&self) -> bool {
        self.selector.is_none()
            && self.stateful_set.is_none()
            && self.targets.is_empty()
            && self.merge_from.is_empty()
    }

    /// For a migration of a release: the name that its workload ends with.
    pub fn final_name(&self) -> &String {
        self.targets.first().map_or(&self.workload_ref.name, |target| &target.name)
    }

    /// For a migration of a release: whether the workload or its manifest has what the migration gives it.
    pub fn is_met_by(&self, workload: &Object) -> bool {
        let (asked, labels) = (self.pod_labels.clone().unwrap_or_default(), workload.template_labels());
        let has_its_labels = Selector::from(asked.set).matches(&labels)
            && !asked.remove.iter().any(|key| labels.contains_key(key));
        self.selector.as_ref().map_or(has_its_labels, |selector| *selector == workload.selector())
            && self.stateful_set.iter().all(|change| change.is_met_by(workload))
    }

    pub fn accepted(&self) -> &[String] {
        self.release.as_ref().map_or(&[], |release| &release.accepted)
    }

    /// The resource, with nothing in it that is only a default.
    pub fn resource(&self, name: &str, namespace: Option<&str>) -> Object {
        let defaults = json!(Spec::of(Default::default(), ""));
        let mut migration = Object::named(Kind::SelectorMigration, name);
        migration.set("/metadata/namespace", namespace);
        migration.set("/spec", merge_patch(&defaults, &json!(self)));
        migration.set("/spec/workloadRef/kind", json!(self.workload_ref.kind));
        migration
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// The same in each of its migrations.
    #[schemars(length(min = 1, max = 63))]
    pub id: String,
    /// How many migrations it has in this namespace. None starts until all exist and none is blocked.
    #[schemars(range(min = 1))]
    pub size: i32,
    /// The migration that must be complete before this one starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub after: Option<String>,
    /// What the selectors that concern this workload are to become. They apply where dependentPolicy says Update.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024))]
    pub wishes: Vec<Wish>,
    /// What the user has let pass, as KIND/NAME. A dependent is left as it is. The workload itself may take labels that a DaemonSet selects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024), inner(length(max = 317)))]
    pub accepted: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wish {
    /// Such as services or poddisruptionbudgets.policy.
    #[schemars(length(max = 317))]
    pub resource: String,
    #[schemars(length(max = 253))]
    pub name: String,
    /// The selector's field, as a JSON pointer.
    #[schemars(length(max = 512))]
    pub pointer: String,
    /// The selector before, as in kubectl get -l. If the field has another, this entry is ignored.
    #[schemars(length(max = 16384))]
    pub from: String,
    /// The selector afterwards.
    #[schemars(length(max = 16384))]
    pub to: String,
    /// Whether it is pinned to its pods until each migration that concerns it is done.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pinned: bool,
    /// Whether it is meant to lose some of its pods.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub narrows: bool,
}

impl Wish {
    pub fn is_for(&self, object: &Object, pointer: &str) -> bool {
        self.name == object.name() && self.pointer == pointer && self.resource == object.kind.resource()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadRef {
    /// Always apps.
    #[serde(default)]
    pub api_group: ApiGroup,
    /// Deployment, StatefulSet or DaemonSet.
    #[serde(default)]
    pub kind: WorkloadKind,
    /// The workload's name.
    #[schemars(schema_with = "schema::name")]
    pub name: String,
}

impl std::fmt::Display for WorkloadRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", Kind::from(self.kind), self.name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ApiGroup {
    #[default]
    #[serde(rename = "apps")]
    Apps,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WorkloadKind {
    #[default]
    Deployment,
    StatefulSet,
    DaemonSet,
}

impl From<WorkloadKind> for Kind {
    fn from(kind: WorkloadKind) -> Self {
        match kind {
            WorkloadKind::Deployment => Kind::Deployment,
            WorkloadKind::StatefulSet => Kind::StatefulSet,
            WorkloadKind::DaemonSet => Kind::DaemonSet,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::pod_label_rules()))]
pub struct PodLabels {
    /// Labels to add or change.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    #[schemars(schema_with = "crate::labels::schema::labels")]
    pub set: Labels,
    /// Keys to remove.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "crate::labels::schema::label_keys")]
    pub remove: Vec<String>,
    /// Affinity and spread terms that are not to follow the labels, as JSON pointers into the pod spec.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(max = 256)))]
    pub keep_terms: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetSpec {
    /// The Deployment's name. A target may keep a source's.
    #[schemars(schema_with = "schema::name")]
    pub name: String,
    /// Added to the selector and the pods of this target. These values win over the selector's.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    #[schemars(schema_with = "crate::labels::schema::labels")]
    pub match_labels: Labels,
    /// This target's share of the replicas, relative to the others.
    #[serde(default = "default_weight")]
    #[schemars(range(min = 1))]
    pub weight: i32,
}

fn default_weight() -> i32 {
    1
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Strategy {
    /// RollingUpdate replaces each pod once; InPlace relabels the running pods. The default is InPlace when no pod label or name changes or the workload can't run extra pods, otherwise RollingUpdate.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<StrategyType>,
    /// Budgets for RollingUpdate. Each defaults to the Deployment's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolling_update: Option<RollingUpdate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StrategyType {
    RollingUpdate,
    InPlace,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::budget_rules()))]
pub struct RollingUpdate {
    /// Extra pods allowed, as a count or a percentage rounded up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::surge")]
    pub max_surge: Option<IntOrString>,
    /// Unavailable pods allowed, as a count or a percentage rounded down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::unavailable")]
    pub max_unavailable: Option<IntOrString>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DependentPolicy {
    /// For Services: Update, Block or Ignore.
    pub services: DependentAction,
    /// For PodDisruptionBudgets: Update, Block or Ignore.
    pub pod_disruption_budgets: DependentAction,
    /// For HorizontalPodAutoscalers, KEDA and VerticalPodAutoscalers: Update, Block or Ignore.
    pub autoscalers: DependentAction,
    /// For PodMonitors and their like: Update, Block or Ignore.
    pub monitors: DependentAction,
    /// For NetworkPolicies: Update, Block or Ignore.
    pub network_policies: DependentAction,
    /// For every other kind of the catalogue or of a DependentRule: Update, Block or Ignore.
    pub others: DependentAction,
    /// For one custom kind, named like servers.policy.linkerd.io, in place of its entry above. Not for PodMonitors.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 256))]
    pub kinds: BTreeMap<String, DependentAction>,
}

impl DependentPolicy {
    pub fn entry(&mut self, entry: PolicyEntry) -> &mut DependentAction {
        match entry {
            PolicyEntry::Services => &mut self.services,
            PolicyEntry::PodDisruptionBudgets => &mut self.pod_disruption_budgets,
            PolicyEntry::Autoscalers => &mut self.autoscalers,
            PolicyEntry::Monitors => &mut self.monitors,
            PolicyEntry::NetworkPolicies => &mut self.network_policies,
            PolicyEntry::Others => &mut self.others,
        }
    }
}

impl Default for DependentPolicy {
    fn default() -> Self {
        Self {
            services: DependentAction::Update,
            pod_disruption_budgets: DependentAction::Update,
            autoscalers: DependentAction::Update,
            monitors: DependentAction::Update,
            network_policies: DependentAction::Block,
            others: DependentAction::Block,
            kinds: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DependentAction {
    Update,
    Block,
    Ignore,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OrphanPolicy {
    #[default]
    Retain,
    Adopt,
    Delete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Run,
    Plan,
    Pause,
    Abort,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnDeadline {
    #[default]
    Wait,
    Abort,
}
