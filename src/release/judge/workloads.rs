//! What a release does to each workload, and the migration that prepares for it.

use std::collections::HashSet;

use serde_json::json;

use super::Judge;
use crate::api::{DependentAction, Reason, Release, Spec, StatefulSetChange, StrategyType};
use crate::labels::{Cohort, Selector, Volatile};
use crate::migration::manifest::Update;
use crate::migration::preflight::Theft;
use crate::migration::shards;
use crate::object::{Kind, Object, derived_name, digest, managed_fields};
use crate::release::cron_jobs;
use crate::release::lineup::Member;
use crate::release::verdict::{Leeway, Obstacle, REFUSED, SHARDS_LEFT, Workload};
use crate::workload::{ROLLING_UPDATE, TEMPLATE, is_equivalent};

fn recreates(workload: &Object) -> bool {
    workload.text("/spec/strategy/type") == "Recreate"
}

/// Whether a server-side apply of the manifest would leave `rollingUpdate` beside the strategy Recreate.
fn keeps_its_budgets(member: &Member) -> Option<bool> {
    let (live, manifest) = (member.live?, member.manifest.as_ref()?);
    let applier = managed_fields::applier(live)?;
    // A migration gives the defaults to the deployer.
    let given = if member.migrates() { live.defaulted_budgets() } else { Vec::new() };
    let goes = |key: &String| {
        given.contains(key) || managed_fields::managers(live, &format!("{ROLLING_UPDATE}/{key}")) == [applier]
    };
    let leaves_them_out = recreates(manifest) && manifest.json().pointer(ROLLING_UPDATE).is_none();
    Some(leaves_them_out && !live.at(ROLLING_UPDATE).as_object()?.keys().all(goes))
}

impl Judge<'_> {
    /// A migration's own preflight sees only the selectors that the DaemonSets have now.
    fn thefts(&self, member: &Member) -> Vec<Theft> {
        let Some(source) = member.live.filter(|live| member.migrates() && live.kind != Kind::Deployment)
        else {
            return Vec::new();
        };
        let pods = Vec::from_iter(
            self.cohorts.iter().filter(|cohort| cohort.maker == member.title && cohort.pods > 0),
        );
        let theft = |other: &Member| {
            let thief =
                other.live.filter(|live| live.kind == Kind::DaemonSet && other.title != member.title)?;
            Theft::of(thief, &other.change.as_ref()?.selector, source, &pods)
        };
        self.members.iter().filter_map(theft).collect()
    }

    pub(super) fn check_workloads(&mut self, present: &[&Object]) {
        let namespace = &self.manifests.namespace;
        let own = HashSet::<_>::from_iter(self.members.iter().filter_map(|member| Some(member.live?.uid())));
        let is_outside = |other: &&Object| other.kind == Kind::Deployment && !own.contains(other.uid());
        let outside = Vec::from_iter(present.iter().copied().filter(is_outside));
        for member in self.members {
            let (title, thefts) = (&member.title, self.thefts(member));
            let blockers = &mut self.verdict.blockers;
            if let Some(Err(why)) =
                member.update().map(|Update { old, new }| StatefulSetChange::between(old, new))
            {
                blockers.push(Obstacle::of_a_migration(
                    namespace,
                    title,
                    &Reason::ClaimChangeUnsupported.because(why),
                ));
            }
            blockers.extend(thefts.into_iter().map(|Theft { blocker, can_be_parked }| Obstacle {
                leeway: if can_be_parked { Leeway::Offered } else { Leeway::None },
                ..Obstacle::of_a_migration(namespace, title, &blocker)
            }));
            let deployment =
                member.manifest.as_ref().filter(|m| m.kind == Kind::Deployment && !self.manifests.are_whole);
            let left = deployment.and_then(|m| {
                shards::left_behind((m.name(), &m.selector()), member.live, outside.iter().copied())
            });
            blockers
                .extend(left.map(|message| Obstacle::of_the_upgrade(namespace, title, SHARDS_LEFT, message)));
            if keeps_its_budgets(member) == Some(true) {
                let message = format!(
                    "{title} changes its strategy to Recreate, and a server-side apply would leave rollingUpdate beside that, which the API server refuses. Write `rollingUpdate: null` in the manifest, or first run `kubectl patch -n {namespace} deploy/{} -p '{}'`.",
                    member.live.map_or("", Object::name),
                    r#"{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}"#
                );
                blockers.push(Obstacle::of_the_upgrade(namespace, title, REFUSED, message));
            }
        }
    }

    fn spec(&self, member: &Member) -> Option<Spec> {
        let (live, change) = (member.live?, member.change.as_ref()?);
        let mut spec = Update { old: live, new: member.wanted.as_ref().unwrap_or(live) }
            .spec(&self.options.base, change);
        spec.stateful_set.iter_mut().for_each(|fields| fields.existing_claims = self.options.existing_claims);
        let release = spec.release.insert(Release::default());
        release.accepted = self.ignored.get(&member.title).cloned().unwrap_or_default();
        release.accepted.extend(
            (live.kind != Kind::Deployment && self.options.accepts(&member.title)).then(|| live.reference()),
        );
        for (kind, wish) in self.wishes.get(member.title.as_str()).into_iter().flatten() {
            kind.set_action(&mut spec.dependent_policy, DependentAction::Update);
            release.wishes.push(wish.clone());
        }
        Some(spec)
    }

    fn row(&self, member: &Member, spec: Option<&Spec>) -> Option<Workload> {
        let (first, wanted) = (member.live.or(member.wanted.as_ref())?, member.wanted.as_ref());
        let update = Update { old: first, new: wanted.unwrap_or(first) };
        let (whole, is_kept) = (update.whole_change(), member.update().is_some());
        let restarts = is_kept
            && if member.migrates() {
                update.replaces_pods()
            } else {
                !is_equivalent(first.at(TEMPLATE), update.new.at(TEMPLATE))
            };
        let stops_first = (restarts && recreates(update.new)).then(|| {
            "its strategy is Recreate, so the upgrade stops its pods before it starts the new ones".into()
        });
        Some(Workload {
            namespace: self.manifests.namespace.clone(),
            reference: update.spec(&self.options.base, &whole).workload_ref,
            new_name: member.is_renamed().then(|| update.new.name().into()),
            old_selector: member.live.map(|live| live.selector().to_string()),
            new_selector: wanted.map(|wanted| wanted.selector().to_string()),
            set_labels: whole.set(),
            remove_labels: whole.removed(),
            stateful_set: spec.and_then(|spec| spec.stateful_set.clone()),
            strategy: spec.map(|_| StrategyType::InPlace),
            restarts,
            notes: stops_first.into_iter().chain(member.note.clone()).collect(),
            is_optional: member.is_renamed() || !update.must_recreate(),
            ..Workload::default()
        })
    }

    fn add_cron_jobs_and_labels(&mut self) {
        for member in self.members {
            let namespace = self.manifests.namespace.clone();
            if let Some(update) = member.update().filter(|update| !update.whole_change().is_empty()) {
                let change = update.whole_change();
                self.verdict
                    .relabelled
                    .push((namespace.clone(), Cohort::relabelled(change.old, vec![change.new])));
            }
            if let Some((live, change)) =
                member.live.zip(member.change.clone()).filter(|_| !member.is_workload())
            {
                self.verdict.notes.push(format!(
                    "{live}: `reselect migrate -f` gives its pods {} ahead of the upgrade, so that they stay selected",
                    Selector::from(change.set())
                ));
                self.verdict.cron_jobs.push(cron_jobs::Relabelling {
                    namespace,
                    name: live.name().into(),
                    change,
                });
            }
        }
    }

    /// The same change of the same objects always gets the same names, so that a second run follows on.
    pub(super) fn add_workloads(&mut self) {
        self.add_cron_jobs_and_labels();
        let judged =
            Vec::from_iter(self.members.iter().filter(|m| m.is_workload()).map(|m| (m, self.spec(m))));
        let moving = Vec::from_iter(judged.iter().filter_map(|(member, spec)| {
            let (live, spec) = (member.live?, spec.as_ref()?);
            Some(json!([live.uid(), spec.workload_ref, spec.selector, spec.stateful_set]))
        }));
        let id = digest(&json!(moving).to_string(), 10);
        let (size, mut names) = (moving.len().try_into().unwrap_or(i32::MAX), Vec::new());
        for (member, spec) in judged {
            let Some(mut workload) = self.row(member, spec.as_ref()) else { continue };
            let changed = member.wanted.as_ref().filter(|_| workload.old_selector != workload.new_selector);
            self.verdict.warnings.extend(
                changed
                    .into_iter()
                    .flat_map(|new| Volatile::warnings(new.kind.name(), new.name(), &new.selector())),
            );
            if let Some(mut spec) = spec {
                let name =
                    derived_name(&spec.workload_ref.name, &digest(&format!("{id}/{}", spec.workload_ref), 5));
                let after = names
                    .len()
                    .checked_sub(self.options.max_parallel)
                    .and_then(|place| names.get(place))
                    .cloned();
                spec.release = spec.release.map(|release| Release { id: id.clone(), size, after, ..release });
                workload.migration = Some(spec.resource(&name, Some(&self.manifests.namespace)));
                names.push(name);
            }
            self.verdict.workloads.push(workload);
        }
    }
}
