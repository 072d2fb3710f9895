//! The gate: whether a release has, among its own manifests, the migrations that it needs and no others.

use std::collections::HashMap;

use serde::Deserialize;

use super::overlay::Manifest;
use super::verdict::{IMMUTABLE, Obstacle, REFUSED, Verdict};
use crate::api::{DependentAction, Mode, Spec};
use crate::labels::{Labels, Selector};
use crate::object::json::at;
use crate::object::{Kind, Object, SELECTOR, TEMPLATE_LABELS};
use crate::workload::WORKLOADS;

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

/// A migration among the manifests that is yet to run.
struct Brought<'a> {
    namespace: &'a str,
    name: &'a str,
    spec: Spec,
}

impl Brought<'_> {
    /// Completes "SelectorMigration NAME ...", if it would leave its workload other than the manifests have it.
    fn contradiction(&self, manifests: &[Manifest], namespace: &str) -> Option<String> {
        let (spec, kind) = (&self.spec, Kind::from(self.spec.workload_ref.kind));
        let is_its = |one: &&Manifest| {
            one.is_of(kind)
                && (one.namespace(namespace), one.text("/metadata/name"))
                    == (self.namespace, spec.final_name())
        };
        let wanted = Object::new(kind, manifests.iter().find(is_its)?.json.clone());
        let is_alike =
            spec.is_met_by(&wanted) && Selector::from(labels_given(spec)).matches(&wanted.template_labels());
        (spec.mode == Mode::Run && spec.targets.len() <= 1 && !is_alike).then(|| {
            format!("would give {wanted} another selector or other pod labels than its manifest has. Correct the one or the other.")
        })
    }
}

impl Verdict {
    /// Notes which of its migrations the manifests have. One for which `has_run` holds will not run again.
    pub fn look_for_migrations(
        &mut self,
        manifests: &[Manifest],
        namespace: &str,
        has_run: impl Fn(&str, &str) -> bool,
    ) {
        self.avoid_used_names(&has_run);
        let mut all = Vec::new();
        for one in manifests.iter().filter(|manifest| manifest.is_of(Kind::SelectorMigration)) {
            let (own, name) = (one.namespace(namespace), one.text("/metadata/name"));
            let fault = match Spec::deserialize(at(&one.json, "/spec")) {
                _ if has_run(own, name) => None,
                _ if name.is_empty()
                    || name.contains(|c: char| !matches!(c, 'a'..='z' | '0'..='9' | '-' | '.')) =>
                {
                    Some("needs a name of lower-case letters, digits, '-' and '.'.".into())
                }
                Err(why) => Some(format!("can't be read: {why}.")),
                Ok(spec) if self.is_out_of_turn(own, &spec) => None,
                Ok(spec) => {
                    all.push(Brought { namespace: own, name, spec });
                    all.last().and_then(|last| last.contradiction(manifests, namespace))
                }
            };
            let title = one.title();
            self.blockers.extend(
                fault.map(|why| Obstacle::of_the_upgrade(own, &title, REFUSED, format!("{title} {why}"))),
            );
        }
        for workload in &mut self.workloads {
            let Some(needed) = workload.migration.as_ref().and_then(spec_of) else { continue };
            let here = || all.iter().filter(|one| one.namespace == workload.namespace);
            let id = |spec: &Spec| spec.release.as_ref().map(|release| release.id.clone());
            let judged = Vec::from_iter(
                here().filter(|one| one.spec.workload_ref == needed.workload_ref).map(|one| {
                    (
                        one.name,
                        shortfall(
                            &one.spec,
                            &needed,
                            here().filter(|other| id(&other.spec) == id(&one.spec)).count(),
                        ),
                    )
                }),
            );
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

    /// Such a one ends as not needed.
    fn is_out_of_turn(&self, namespace: &str, spec: &Spec) -> bool {
        let own = self
            .workloads
            .iter()
            .find(|one| one.namespace == namespace && one.reference == spec.workload_ref);
        own.and_then(|own| own.old_selector.as_ref()?.parse().ok()).is_some_and(|now| !spec.starts_from(&now))
    }

    /// A change that was made and taken back would get the same names again.
    fn avoid_used_names(&mut self, has_run: impl Fn(&str, &str) -> bool) {
        let is_free = |suffix: &String| {
            self.migrations().all(|one| !has_run(one.namespace(), &format!("{}{suffix}", one.name())))
        };
        let suffix = [String::new()]
            .into_iter()
            .chain((2..).map(|n| format!("-{n}")))
            .find(is_free)
            .unwrap_or_default();
        for migration in self.workloads.iter_mut().filter_map(|workload| workload.migration.as_mut()) {
            for pointer in ["/metadata/name", "/spec/release/id", "/spec/release/after"] {
                let renamed = migration.at(pointer).as_str().map(|name| format!("{name}{suffix}"));
                renamed.into_iter().for_each(|name| migration.set(pointer, name));
            }
        }
    }

    /// With no cluster, no dry run tells that these would be refused.
    pub fn block_other_makers(&mut self, old: &[Manifest], new: &[Manifest], namespace: &str) {
        let is_unknown = |one: &&Manifest| {
            one.is_lasting()
                && one.json.pointer(TEMPLATE_LABELS).is_some()
                && !WORKLOADS.into_iter().any(|kind| one.is_of(kind))
        };
        let before = HashMap::<_, _>::from_iter(
            old.iter()
                .filter(is_unknown)
                .map(|one| ((one.namespace(namespace), one.title()), at(&one.json, SELECTOR))),
        );
        for one in new.iter().filter(is_unknown) {
            let (own, title) = (one.namespace(namespace), one.title());
            if before.get(&(own, title.clone())).is_some_and(|earlier| *earlier != at(&one.json, SELECTOR)) {
                let message = format!(
                    "{title} changes its selector, and reselect can't migrate that kind. Keep the selector, or give the object a new name."
                );
                self.blockers.push(Obstacle::of_the_upgrade(own, &title, IMMUTABLE, message));
            }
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
    Spec::read(migration).ok()
}
