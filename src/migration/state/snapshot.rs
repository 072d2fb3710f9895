//! Everything a migration needs in order to finish or be undone, stored before anything changes.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};

use crate::api::{ExistingClaims, Shard, StatefulSetChange, StrategyType};
use crate::dependents::edits::Dependent;
use crate::labels::{self, Change, Labels, Selector};
use crate::migration::budget;
use crate::object::{Identity, Kind, Object};
use crate::workload::Relabeller;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// `None` when the targets already exist and only orphans are left to see to.
    pub strategy: Option<StrategyType>,
    /// The workload as its user last wanted it: none of our edits, and no status.
    pub source: Object,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merge: Option<Merge>,
    pub targets: Vec<Target>,
    /// Whether the dependents need a label that the pods have before and after the change.
    pub bridged: bool,
    /// The pods' `pod-template-hash`, if that is the label. Otherwise we add one.
    pub bridge_hash: Option<String>,
    pub dependents: Vec<Dependent>,
    /// Dependents whose pins the migration has made or joined.
    #[serde(default)]
    pub pinned: Vec<Identity>,
    /// Every Service, budget and policy that is to keep the pods, edited or not.
    #[serde(default)]
    pub keeping: Vec<Identity>,
    /// Each autoscaler's least and most replicas when it was last frozen, by UID.
    #[serde(default)]
    pub autoscaler_bounds: BTreeMap<String, [i64; 2]>,
    /// For those that we pause by an annotation, the value that it had.
    #[serde(default)]
    pub autoscaler_pauses: BTreeMap<String, Option<String>>,
    /// The index of the source that each named, unless that is the first.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub autoscaler_sources: BTreeMap<String, usize>,
    /// Whether there is a canary and there are anchors. One that was begun before format 3 has neither.
    #[serde(default)]
    pub anchored: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stateful_set: Option<StatefulSetChange>,
    /// Names of claims that wait for the storage driver.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub growing_claims: Vec<String>,
    /// Scheduling terms that don't follow the labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_terms: Vec<String>,
    /// Whether a release that is to be applied next has the target's name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_named_by_release: bool,
    /// Whether a StatefulSet's pods are parked, for the sake of a budget that has other pods too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shares_a_budget: bool,
    /// Digests of the values that a held source has had in a field and has since replaced.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub superseded: BTreeSet<String>,
    pub orphans: Vec<Identity>,
    /// Other objects that the source owns, with the reference that deleting it will strip.
    pub owned: Vec<(Identity, OwnerReference)>,
    /// A StatefulSet's or DaemonSet's history.
    pub revisions: Vec<Object>,
    /// A StatefulSet's `status.currentRevision`.
    pub current_revision: Option<String>,
    /// UIDs of StatefulSet or DaemonSet pods that their names don't give away.
    pub adopted_pods: Vec<String>,
    /// Whether we may copy `blockOwnerDeletion` from the source's owner references.
    pub may_block_owners: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub name: String,
    pub weight: i64,
    /// From the labels of its base.
    pub change: Change,
    /// The index of the source that it is made from.
    #[serde(default)]
    pub base: usize,
}

/// What a migration with `mergeFrom` has besides. Its first source is `Snapshot::source`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Merge {
    /// The other sources, kept like the first.
    pub others: Vec<Object>,
    /// Each source's template labels at the start.
    pub labels: Vec<Labels>,
    /// In place, the UID of the ReplicaSet that has each source's pods.
    pub running_sets: Vec<String>,
    /// Those that keep their selector and size, and so are neither sources nor targets.
    pub untouched: Vec<Shard>,
}

impl Snapshot {
    pub fn new(source: Object, strategy: Option<StrategyType>, targets: Vec<Target>) -> Self {
        Self {
            strategy,
            source,
            merge: None,
            targets,
            bridged: false,
            bridge_hash: None,
            dependents: Vec::new(),
            pinned: Vec::new(),
            keeping: Vec::new(),
            autoscaler_bounds: BTreeMap::new(),
            autoscaler_pauses: BTreeMap::new(),
            autoscaler_sources: BTreeMap::new(),
            anchored: true,
            stateful_set: None,
            growing_claims: Vec::new(),
            kept_terms: Vec::new(),
            is_named_by_release: false,
            shares_a_budget: false,
            superseded: BTreeSet::new(),
            orphans: Vec::new(),
            owned: Vec::new(),
            revisions: Vec::new(),
            current_revision: None,
            adopted_pods: Vec::new(),
            may_block_owners: true,
        }
    }

    pub fn is_rolling(&self) -> bool {
        self.strategy == Some(StrategyType::RollingUpdate)
    }

    pub fn changes_labels(&self) -> bool {
        self.merges() || self.targets.iter().any(|target| !target.change.is_empty())
    }

    /// Whether the workload has all that the migration is to give this target.
    pub fn is_met_by(&self, target: &Target, workload: &Object) -> bool {
        workload.selector() == target.change.selector
            && self.stateful_set.iter().all(|change| change.is_met_by(workload))
    }

    pub fn updates_claims(&self) -> bool {
        self.stateful_set.as_ref().is_some_and(|change| change.existing_claims == ExistingClaims::Update)
    }

    pub fn is_deployment(&self) -> bool {
        self.source.kind == Kind::Deployment
    }

    pub fn keeps_name(&self) -> bool {
        self.sources().count() == 1
            && matches!(self.targets.as_slice(), [only] if only.name == self.source.name())
    }

    /// In place and under the same name, an autoscaler can go on writing to the workload throughout.
    pub fn disturbs_autoscalers(&self) -> bool {
        self.is_rolling() || !self.keeps_name()
    }

    pub fn merges(&self) -> bool {
        self.merge.is_some()
    }

    pub fn sources(&self) -> impl Iterator<Item = &Object> + Clone {
        [&self.source].into_iter().chain(self.merge.iter().flat_map(|merge| &merge.others))
    }

    pub fn sources_mut(&mut self) -> impl Iterator<Item = &mut Object> {
        [&mut self.source].into_iter().chain(self.merge.iter_mut().flat_map(|merge| &mut merge.others))
    }

    pub fn source_at(&self, index: usize) -> &Object {
        self.sources().nth(index).unwrap_or(&self.source)
    }

    pub fn source_index(&self, uid: &str) -> Option<usize> {
        self.sources().position(|source| source.uid() == uid)
    }

    /// The source of this name, or else the one that the target of this name is made from.
    pub fn source_for(&self, name: &str) -> &Object {
        let base = || self.source_at(self.targets.iter().find(|t| t.name == name).map_or(0, |t| t.base));
        self.sources().find(|source| source.name() == name).unwrap_or_else(base)
    }

    /// Selects at least what each source does, so that one list serves them all.
    pub fn any_source(&self) -> Selector {
        if !self.merges() {
            return self.source.selector();
        }
        labels::common(&Vec::from_iter(self.sources().map(|source| source.selector().match_labels))).into()
    }

    pub fn untouched(&self) -> &[Shard] {
        self.merge.as_ref().map_or(&[], |merge| &merge.untouched)
    }

    pub fn total(&self) -> i64 {
        self.sources().map(Object::replicas).sum()
    }

    /// The target that is still the same shard as this source: it has its name or its selector.
    pub fn continuation(&self, source: usize) -> Option<usize> {
        let (name, selector) = (self.source_at(source).name(), self.source_at(source).selector());
        let by = |is_same: &dyn Fn(&Target) -> bool| {
            self.targets.iter().position(|t| t.base == source && is_same(t))
        };
        by(&|t| t.name == name).or_else(|| by(&|t| self.merges() && t.change.selector == selector))
    }

    /// The target that inherits a source's history. One that is merged away has none.
    pub fn heir(&self, source: usize) -> Option<usize> {
        self.continuation(source).or_else(|| self.targets.iter().position(|t| t.base == source))
    }

    /// What happens to the labels of a pod that goes from this source to this target.
    pub fn change(&self, source: usize, target: &Target) -> Change {
        let old = self.merge.as_ref().and_then(|merge| merge.labels.get(source));
        Change { old: old.unwrap_or(&target.change.old).clone(), ..target.change.clone() }
    }

    pub fn relabeller(&self, source: usize) -> Relabeller<'_> {
        Relabeller {
            namespace: self.source.namespace(),
            changes: self.targets.iter().map(|target| self.change(source, target)).collect(),
            kept_terms: &self.kept_terms,
        }
    }

    /// Gives the template of a source, or of one of its ReplicaSets, this target's labels.
    pub fn relabel(&self, object: &mut Object, source: usize, target: &Target) {
        self.relabeller(source).relabel(object, &self.change(source, target));
    }

    /// Each target's part of `total`.
    pub fn shares(&self, total: i64) -> Vec<i64> {
        budget::split(total, &self.targets.iter().map(|t| t.weight).collect::<Vec<_>>())
    }
}
