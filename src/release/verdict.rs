//! What a plan of a release finds. This is also its JSON output.

use serde::Serialize;

use super::{Named, cron_jobs};
use crate::api::{Reason, StatefulSetChange, StrategyType, WorkloadRef};
use crate::dependents::search;
use crate::engine::Blocker;
use crate::labels::{Cohort, Labels, Selector};
use crate::object::Object;

/// The reasons of blockers that no migration would stall on: the upgrade itself would do the harm, or fail.
pub const HARMED: &str = "DependentHarmed";
pub const IMMUTABLE: &str = "ImmutableField";
pub const REFUSED: &str = "ManifestRefused";
pub const SHARDS_LEFT: &str = "ShardsLeftBehind";
/// The reason for a workload whose migration the user has declined.
pub const LEFT_ALONE: &str = "NotMigrated";

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub namespaces: Vec<String>,
    /// Those of them in which none of the release's objects exist.
    pub not_installed: Vec<String>,
    pub workloads: Vec<Workload>,
    pub dependents: Vec<Dependent>,
    pub blockers: Vec<Obstacle>,
    /// What would block, and the user lets pass.
    pub accepted: Vec<Obstacle>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// What could not be looked at.
    pub unknown: Vec<String>,
    /// Dependents whose trouble follows from a mistake that is reported, and is not reported again.
    #[serde(skip)]
    pub explained: Vec<String>,
    #[serde(skip)]
    pub cron_jobs: Vec<cron_jobs::Relabelling>,
    /// Each pod template whose labels the release changes, with its namespace.
    #[serde(skip)]
    pub relabelled: Vec<(String, Cohort)>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    pub namespace: String,
    #[serde(flatten)]
    pub reference: WorkloadRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_name: Option<String>,
    /// `None` for a new one.
    pub old_selector: Option<String>,
    /// `None` for one that the release removes.
    pub new_selector: Option<String>,
    /// On the pod template.
    pub set_labels: Labels,
    pub remove_labels: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stateful_set: Option<StatefulSetChange>,
    /// `None` if it needs no migration.
    pub strategy: Option<StrategyType>,
    /// Whether the upgrade replaces its pods. A migration never does.
    pub restarts: bool,
    pub notes: Vec<String>,
    pub steps: Vec<String>,
    /// The name of the SelectorMigration among the release's own manifests that does what it needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub migrated_by: Option<String>,
    #[serde(skip)]
    pub migration: Option<Object>,
    /// Whether the upgrade would pass without its migration.
    #[serde(skip)]
    pub is_optional: bool,
}

/// One selector of a dependent.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Dependent {
    pub namespace: String,
    pub kind: &'static str,
    pub name: String,
    pub field: String,
    pub in_release: bool,
    pub old_selector: Option<String>,
    pub new_selector: Option<String>,
    pub before: Vec<Pods>,
    pub after: Vec<Pods>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Pods {
    /// The kind and name of what makes them.
    pub of: String,
    pub count: i64,
}

/// What `--accept` can do about a blocker.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leeway {
    /// Nothing: the migration could not run.
    None,
    /// It passes, but loses more than the plain upgrade would.
    Allowed,
    /// It loses no more than that, so the message offers it.
    Offered,
}

#[derive(Clone, Debug, Serialize)]
pub struct Obstacle {
    pub namespace: String,
    /// Its kind and name.
    pub object: String,
    pub reason: &'static str,
    /// With the cure.
    pub message: String,
    /// The workloads whose migrations would stall on it. For a harm that the upgrade would do, none.
    #[serde(skip)]
    pub stalls: Vec<String>,
    #[serde(skip)]
    pub leeway: Leeway,
}

impl Obstacle {
    pub fn of_the_upgrade(namespace: &str, object: &str, reason: &'static str, message: String) -> Self {
        let (namespace, object) = (namespace.into(), object.into());
        Self { namespace, object, reason, message, stalls: Vec::new(), leeway: Leeway::Offered }
    }

    pub fn of_a_migration(namespace: &str, workload: &str, blocker: &Blocker) -> Self {
        let obstacle =
            Self::of_the_upgrade(namespace, workload, blocker.reason.as_str(), blocker.message.clone());
        Self { stalls: vec![workload.into()], leeway: Leeway::None, ..obstacle }
    }
}

impl Verdict {
    pub fn of(namespace: &str) -> Self {
        Self { namespaces: vec![namespace.into()], ..Self::default() }
    }

    /// Lets the named objects' blockers pass, and tells of the others whether they could.
    pub fn accept(&mut self, names: &[Named]) {
        let is_named = |obstacle: &Obstacle| names.iter().any(|named| named.is(&obstacle.object));
        self.accepted.extend(self.blockers.extract_if(.., |b| b.leeway != Leeway::None && is_named(b)));
        for blocker in &mut self.blockers {
            if is_named(blocker) {
                blocker.message += " This can't be accepted, because the migration could not run.";
            } else if blocker.leeway == Leeway::Offered {
                blocker.message +=
                    &format!(" To go on all the same, pass --accept {}.", Named::argument(&blocker.object));
            }
        }
        let all = || self.accepted.iter().chain(&self.blockers);
        let unused = names.iter().filter(|named| !all().any(|obstacle| named.is(&obstacle.object)));
        self.warnings.extend(unused.map(|named| format!("--accept {named} names nothing that blocks")));
    }

    /// A migration that is committed with its manifest gives a GitOps tool no cause to force. Returns why the tool would have.
    pub fn take_as_committed(&mut self, is_committed: impl Fn(&Workload) -> bool) -> Vec<String> {
        let is_cured = |blocker: &mut Obstacle| {
            let is_its = |one: &&Workload| {
                one.namespace == blocker.namespace && one.reference.to_string() == blocker.object
            };
            blocker.reason == Reason::GitOpsWouldDelete.as_str()
                && self.workloads.iter().filter(is_its).any(&is_committed)
        };
        self.blockers.extract_if(.., is_cured).map(|blocker| blocker.message).collect()
    }

    /// For a rollback that Helm makes whatever the plan says.
    pub fn accept_what_stalls_nothing(&mut self) {
        self.accepted.extend(self.blockers.extract_if(.., |blocker| blocker.stalls.is_empty()));
    }

    /// Warns of what may be a selector of the relabelled pods, in objects of kinds that are never edited.
    pub fn search(&mut self, namespace: &Object, objects: impl IntoIterator<Item = Object>) {
        for object in objects {
            let cohorts = self.relabelled.iter().filter(|(own, _)| own == namespace.name());
            for warning in cohorts.flat_map(|(_, cohort)| search::warnings(&object, namespace, cohort)) {
                if !self.warnings.contains(&warning) {
                    self.warnings.push(warning);
                }
            }
        }
    }

    /// For one of several, whose remarks would not say where they apply.
    pub fn naming_its_namespace(mut self) -> Self {
        let namespace = self.namespaces.concat();
        let remarks = self.warnings.iter_mut().chain(&mut self.notes);
        remarks.for_each(|remark| *remark = format!("in namespace {namespace}, {remark}"));
        self
    }

    pub fn and(mut self, other: Self) -> Self {
        self.namespaces.extend(other.namespaces);
        self.not_installed.extend(other.not_installed);
        self.accepted.extend(other.accepted);
        self.notes.extend(other.notes);
        self.cron_jobs.extend(other.cron_jobs);
        self.relabelled.extend(other.relabelled);
        self.workloads.extend(other.workloads);
        self.dependents.extend(other.dependents);
        self.blockers.extend(other.blockers);
        self.warnings.extend(other.warnings);
        let unknown: Vec<_> = other.unknown.into_iter().filter(|gap| !self.unknown.contains(gap)).collect();
        self.unknown.extend(unknown);
        self
    }

    pub fn moves_anything(&self) -> bool {
        self.migrations().next().is_some() || !self.cron_jobs.is_empty()
    }

    /// The selector that this migration's workload has now.
    pub fn start_of(&self, migration: &Object) -> Option<Selector> {
        let workload =
            self.workloads.iter().find(|workload| workload.migration.as_ref() == Some(migration))?;
        workload.old_selector.as_ref()?.parse().ok()
    }

    pub fn migrations(&self) -> impl Iterator<Item = &Object> {
        self.workloads.iter().filter_map(|workload| workload.migration.as_ref())
    }
}
