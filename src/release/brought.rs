//! Whether a release has, among its own manifests, the migrations that it needs.

use serde::Deserialize;

use super::overlay::Manifest;
use super::verdict::Verdict;
use crate::api::{DependentAction, Mode, Spec};
use crate::labels::Labels;
use crate::object::json::at;
use crate::object::{Kind, Object};

fn labels_given(spec: &Spec) -> Labels {
    let selected = spec.selector.iter().flat_map(|selector| selector.match_labels.clone());
    selected.chain(spec.pod_labels.iter().flat_map(|labels| labels.set.clone())).collect()
}

/// Completes "SelectorMigration NAME ...". `None` if it does all that `needed` does.
fn shortfall(brought: &Spec, needed: &Spec, siblings: usize) -> Option<String> {
    let (given, wishes) =
        (labels_given(brought), |spec: &Spec| spec.release.clone().unwrap_or_default().wishes);
    let removed = |spec: &Spec| spec.pod_labels.clone().unwrap_or_default().remove;
    let (ours, theirs) =
        (serde_json::json!(needed.dependent_policy), serde_json::json!(brought.dependent_policy));
    let follows =
        |policy: &serde_json::Value, key: &String| policy[key] == serde_json::json!(DependentAction::Update);
    let held_back = ours
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, _)| key)
        .find(|key| follows(&ours, key) && !follows(&theirs, key));
    let kind_held_back = needed.dependent_policy.kinds.keys().find(|key| {
        follows(&ours["kinds"], key) && !follows(&theirs["kinds"], key) && !follows(&theirs, &"others".into())
    });
    let fields = |spec: &Spec| {
        spec.stateful_set
            .clone()
            .map(|set| (set.service_name, set.pod_management_policy, set.claim_templates))
    };
    Some(if brought.selector != needed.selector {
        "gives it another selector".into()
    } else if brought.final_name() != needed.final_name()
        || brought.targets.len() > 1
        || fields(brought) != fields(needed)
    {
        "gives it another name or other fields".into()
    } else if let Some((key, value)) =
        labels_given(needed).into_iter().find(|(key, value)| given.get(key) != Some(value))
    {
        format!("doesn't give its pods {key}={value}")
    } else if let Some(key) = removed(brought).into_iter().find(|key| !removed(needed).contains(key)) {
        format!("removes the label {key}, which the pods are to keep")
    } else if brought.mode != Mode::Run {
        format!("is in mode {:?}", brought.mode)
    } else if let Some(key) = held_back.or(kind_held_back) {
        format!("lacks Update for {key} in its dependentPolicy")
    } else if let Some(wish) =
        wishes(needed).into_iter().find(|wish| wish.pinned && !wishes(brought).contains(wish))
    {
        format!("would stall on {} {}, which several workloads share", wish.resource, wish.name)
    } else if brought.release.as_ref().is_some_and(|release| usize::try_from(release.size) != Ok(siblings)) {
        "waits for others of its spec.release, which the manifests lack".into()
    } else {
        return None;
    })
}

impl Verdict {
    /// Notes which of its migrations the manifests have. One for which `has_run` holds will not run again.
    pub fn look_for_migrations(
        &mut self,
        manifests: &[Manifest],
        namespace: &str,
        has_run: impl Fn(&str, &str) -> bool,
    ) {
        let all = manifests.iter().filter(|manifest| manifest.is_of(Kind::SelectorMigration));
        let all = Vec::from_iter(all.filter_map(|one| {
            Some((
                one.namespace(namespace),
                one.text("/metadata/name"),
                Spec::deserialize(at(&one.json, "/spec")).ok()?,
            ))
        }));
        for workload in &mut self.workloads {
            let Some(needed) = workload.migration.as_ref().and_then(spec_of) else { continue };
            let here = || all.iter().filter(|(namespace, ..)| *namespace == workload.namespace);
            let id = |spec: &Spec| spec.release.as_ref().map(|release| release.id.clone());
            let candidates = here().filter(|(namespace, name, spec)| {
                spec.workload_ref == needed.workload_ref && !has_run(namespace, name)
            });
            let judged = Vec::from_iter(candidates.map(|(_, name, spec)| {
                (name, shortfall(spec, &needed, here().filter(|(.., other)| id(other) == id(spec)).count()))
            }));
            workload.migrated_by =
                judged.iter().find(|(_, fault)| fault.is_none()).map(|(name, _)| name.to_string());
            let faults =
                judged.iter().filter(|_| workload.migrated_by.is_none()).filter_map(|(name, fault)| {
                    Some(format!(
                        "SelectorMigration {name} is for {}, but {}",
                        workload.reference,
                        fault.as_ref()?
                    ))
                });
            self.warnings.extend(Vec::from_iter(faults));
        }
    }

    /// Whether merging the release as it is would fail or do harm, for lack of a migration.
    pub fn needs_migration(&self) -> bool {
        let is_missing =
            |workload: &super::Workload| workload.migration.is_some() && workload.migrated_by.is_none();
        self.workloads.iter().any(is_missing) || !self.cron_jobs.is_empty()
    }
}

fn spec_of(migration: &Object) -> Option<Spec> {
    Spec::deserialize(migration.at("/spec")).ok()
}
