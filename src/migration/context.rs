//! What a step works with, and how it finds the migration's objects in the cluster.

use std::ops::Deref;

use super::state::{Input, Note, Recording, Snapshot, Target};
use crate::api::{Reason, keys};
use crate::dependents::bridge::Bridge;
use crate::engine::{Blocker, Halt, Progress, Query, View, until};
use crate::labels::{self, Selector};
use crate::object::managed_fields::{self, MANAGER};
use crate::object::{Identity, Kind, Object, Pod, derived_name, digest};
use crate::workload::parking::is_parking;
use crate::workload::{PAUSED, REPLICAS};

/// The manager under which the HorizontalPodAutoscaler controller writes.
const CONTROLLER_MANAGER: &str = "kube-controller-manager";

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub input: Input<'a>,
    pub view: &'a View,
    pub snapshot: &'a Snapshot,
}

impl<'a> Deref for Context<'a> {
    type Target = Input<'a>;

    fn deref(&self) -> &Input<'a> {
        &self.input
    }
}

impl<'a> Context<'a> {
    pub fn new(input: &Input<'a>, view: &'a View, snapshot: &'a Snapshot) -> Self {
        Self { input: *input, view, snapshot }
    }

    pub fn ours(&self) -> Selector {
        Selector::label(keys::MIGRATION, self.token)
    }

    /// Selects at least what each target does, so that one list serves them all.
    pub fn any_target(&self) -> Selector {
        labels::common(self.snapshot.targets.iter().map(|t| &t.change.selector.match_labels)).into()
    }

    /// A name that is the same on every pass and differs between migrations.
    pub fn name_for(&self, stem: &str, purpose: &str) -> String {
        derived_name(stem, &digest(&format!("{}/{stem}/{purpose}", self.token), 5))
    }

    /// Whether the user has accepted that a DaemonSet selects the new labels, so that the pods must be parked.
    pub fn parks_pods(&self) -> bool {
        self.spec.accepted().contains(&self.snapshot.source.reference())
    }

    pub fn namespace_object(&self) -> Progress<&'a Object> {
        self.view.namespace(self.namespace)
    }

    pub fn bridge(&self) -> Bridge<'a> {
        Bridge {
            view: self.view,
            namespace: self.namespace,
            token: self.token,
            hash: self.snapshot.bridge_hash.as_deref(),
            dependents: &self.snapshot.dependents,
            manifests_follow: self.manifests_follow(),
        }
    }

    /// The first source, for as long as it exists, held or not.
    pub fn source(&self) -> Progress<Option<&'a Object>> {
        self.view.find(&(&self.snapshot.source).into())
    }

    /// The sources that exist, held or not.
    pub fn sources(&self) -> Progress<Vec<&'a Object>> {
        self.view.find_all(Vec::from_iter(self.snapshot.sources().map(Identity::from)).iter())
    }

    /// Those of them that nobody has deleted.
    pub fn standing_sources(&self) -> Progress<Vec<&'a Object>> {
        Ok(self.sources()?.into_iter().filter(|source| !source.is_deleting()).collect())
    }

    /// Every source, in order, at a point where we have not deleted any.
    pub fn live_sources(&self) -> Progress<Vec<&'a Object>> {
        let standing = self.standing_sources()?;
        let gone = self.snapshot.sources().find(|source| standing.iter().all(|s| s.uid() != source.uid()));
        gone.map_or(Ok(standing), |gone| Err(source_deleted(gone).into()))
    }

    pub fn replacement_name(&self, target: &Target) -> String {
        self.name_for(&target.name, "replacement")
    }

    /// The temporary Deployment of each target, in the targets' order.
    pub fn replacements(&self) -> Progress<Vec<Option<&'a Object>>> {
        if !self.snapshot.is_rolling() {
            return Ok(Vec::new());
        }
        let all = self.view.list(Kind::Deployment, self.ours())?;
        let names = self.snapshot.targets.iter().map(|target| self.replacement_name(target));
        Ok(names.map(|name| all.iter().find(|d| d.name() == name)).collect())
    }

    /// Whatever has each target's name now, unless that is still a source.
    pub fn namesakes(&self) -> Progress<Vec<Option<&'a Object>>> {
        let (source, targets) = (&self.snapshot.source, &self.snapshot.targets);
        self.view.prefetch(targets.iter().map(|t| Query::Get(source.kind, t.name.clone())))?;
        let is_new =
            |o: &&Object| self.snapshot.source_index(o.uid()).is_none() || self.snapshot.strategy.is_none();
        targets.iter().map(|t| Ok(self.view.get(source.kind, &t.name)?.filter(is_new))).collect()
    }

    /// Each target under its own name and with its own selector, whoever created it.
    pub fn successors(&self) -> Progress<Vec<Option<&'a Object>>> {
        let namesakes = self.namesakes()?.into_iter().zip(&self.snapshot.targets);
        Ok(namesakes.map(|(o, t)| o.filter(|o| !o.is_deleting() && self.snapshot.is_met_by(t, o))).collect())
    }

    /// The ReplicaSets that a source or a replacement controls.
    pub fn sets_of(&self, deployment: &Object) -> Progress<Vec<&'a Object>> {
        let selector = if self.snapshot.source_index(deployment.uid()).is_some() {
            self.snapshot.any_source()
        } else {
            self.any_target()
        };
        let sets = self.view.list(Kind::ReplicaSet, selector)?.iter();
        Ok(sets.filter(|set| set.is_controlled_by(deployment.uid())).collect())
    }

    /// The ReplicaSets marked for the hand-over, less any that another controller has taken.
    pub fn marked_sets(&self) -> Progress<Vec<&'a Object>> {
        Ok(self.view.list(Kind::ReplicaSet, self.ours())?.iter().filter(|set| self.is_marked(set)).collect())
    }

    fn is_marked(&self, set: &Object) -> bool {
        let ours = |name: &str| {
            self.snapshot.sources().any(|source| source.name() == name)
                || self.snapshot.targets.iter().any(|t| t.name == name || self.replacement_name(t) == name)
        };
        let is_untaken = set.is_parked() || set.controller().is_none_or(|owner| ours(&owner.name));
        set.label(keys::MIGRATION) == Some(self.token) && !set.is_deleting() && is_untaken
    }

    /// The target that a marked ReplicaSet belongs to. `None` while it has the source's labels.
    pub fn target_of(&self, set: &Object) -> Option<(usize, &'a Target)> {
        let index = set.label(keys::TARGET)?.parse().ok()?;
        Some((index, self.snapshot.targets.get(index)?))
    }

    /// The index of the source that a ReplicaSet comes from.
    pub fn source_of(&self, set: &Object) -> usize {
        let marked = set.label(keys::SOURCE).and_then(|index| index.parse().ok());
        marked.or_else(|| self.snapshot.source_index(&set.controller()?.uid)).unwrap_or_default()
    }

    /// The marked ReplicaSets that still have the source's labels, and those that have a target's.
    pub fn old_and_new_sets(&self) -> Progress<(Vec<&'a Object>, Vec<&'a Object>)> {
        Ok(self.marked_sets()?.into_iter().partition(|set| self.target_of(set).is_none()))
    }

    /// The marked ReplicaSets of the target with this index.
    pub fn target_sets(&self, index: usize) -> Progress<Vec<&'a Object>> {
        let mut sets = self.marked_sets()?;
        sets.retain(|set| self.target_of(set).is_some_and(|(i, _)| i == index));
        Ok(sets)
    }

    pub fn pods_of(&self, sets: &[&Object]) -> Progress<Vec<&'a Pod>> {
        if sets.is_empty() {
            return Ok(Vec::new());
        }
        let selectors: Vec<_> = sets.iter().map(|set| set.selector().match_labels).collect();
        let pods = self.view.pods(labels::common(&selectors).into())?.iter();
        let uids: Vec<_> = sets.iter().map(|set| set.uid()).collect();
        Ok(pods.filter(|pod| pod.controller().is_some_and(|c| uids.contains(&c.uid.as_str()))).collect())
    }

    /// The pods that the successors control, whichever rollout made them.
    pub fn successor_pods(&self) -> Progress<Vec<&'a Pod>> {
        if !self.snapshot.is_deployment() {
            return self.direct_pods();
        }
        let sets: Vec<_> =
            self.successors()?.into_iter().flatten().map(|d| self.sets_of(d)).collect::<Progress<_>>()?;
        self.pods_of(&sets.concat())
    }

    /// The sources' ReplicaSets: those they control, and those marked that still have their labels.
    pub fn source_sets(&self) -> Progress<Vec<&'a Object>> {
        let is_theirs = |set: &&Object| {
            set.controller().is_some_and(|owner| self.snapshot.source_index(&owner.uid).is_some())
                || self.is_marked(set) && set.label(keys::TARGET).is_none()
        };
        Ok(self.view.list(Kind::ReplicaSet, self.snapshot.any_source())?.iter().filter(is_theirs).collect())
    }

    /// The same for one source.
    pub fn sets_from(&self, source: usize) -> Progress<Vec<&'a Object>> {
        Ok(self.source_sets()?.into_iter().filter(|set| self.source_of(set) == source).collect())
    }

    /// The pods that have not gone over to a target's ReplicaSet.
    pub fn source_pods(&self) -> Progress<Vec<&'a Pod>> {
        if self.snapshot.is_deployment() { self.pods_of(&self.source_sets()?) } else { self.direct_pods() }
    }

    /// The pods in the targets' hands.
    pub fn target_pods(&self) -> Progress<Vec<&'a Pod>> {
        if !self.snapshot.is_deployment() {
            return self.direct_pods();
        }
        let (_, new) = self.old_and_new_sets()?;
        self.pods_of(&new)
    }

    /// A StatefulSet's or DaemonSet's pods. While no controller owns them, their names tell.
    fn direct_pods(&self) -> Progress<Vec<&'a Pod>> {
        let source = &self.snapshot.source;
        let selectors = self.snapshot.targets.iter().map(|t| &t.change.selector.match_labels);
        let shared = labels::common(selectors.chain([&source.selector().match_labels]));
        let prefix = format!("{}-", source.name());
        let belongs = |pod: &&Pod| match pod.controller().filter(|owner| !is_parking(owner)) {
            Some(owner) => owner.kind == source.kind.name() && owner.name == source.name(),
            None if self.snapshot.orphans.iter().any(|orphan| orphan.uid == pod.uid) => false,
            // The user has taken it out of the workload by changing its labels.
            None if !source.selector().matches(&pod.labels)
                && !self.snapshot.targets.iter().any(|t| t.change.selector.matches(&pod.labels)) =>
            {
                false
            }
            None => {
                self.snapshot.adopted_pods.contains(&pod.uid)
                    || pod.generate_name == prefix && pod.label(keys::REVISION_HASH).is_some()
            }
        };
        Ok(self.view.pods(shared.into())?.iter().filter(belongs).collect())
    }

    /// The replicas that the user wants. While we own the field, its value is ours and status has theirs.
    pub fn wanted_replicas(&self, source: &Object) -> i64 {
        let remembered = match self.snapshot.merges() {
            true => self.status.source_replicas.get(source.name()).copied(),
            false => self.status.replicas,
        };
        let Some(remembered) = remembered.filter(|_| self.snapshot.is_rolling()) else {
            return source.replicas();
        };
        let managers = managed_fields::managers(source, REPLICAS);
        // An autoscaler that has not yet seen its freeze must not shrink the total.
        let is_autoscaler = |manager: &&str| {
            let may_be = !self.snapshot.autoscaler_bounds.is_empty() && *manager != "kubectl";
            *manager == CONTROLLER_MANAGER
                || may_be && managed_fields::scalers(source, REPLICAS).contains(manager)
        };
        let is_theirs = !managers.contains(&MANAGER) && !managers.iter().all(is_autoscaler);
        // The scale subresource leaves out a 0, and so takes the field from everyone.
        let from_user = is_theirs || managers.is_empty() && !source.items(managed_fields::POINTER).is_empty();
        if from_user { source.replicas() } else { remembered.max(source.replicas()) }
    }

    /// Whether the pause is ours to lift. Who owns the field survives a crash and the user's edits.
    pub fn paused_by_us(&self, deployment: &Object) -> bool {
        let untracked = deployment.items(managed_fields::POINTER).is_empty();
        deployment.is_paused()
            && (managed_fields::is_ours(deployment, PAUSED)
                || untracked && !self.snapshot.source_for(deployment.name()).is_paused())
    }

    /// Stores the snapshot again if this changes it.
    pub fn amend(&self, change: impl FnOnce(&mut Snapshot)) -> Recording {
        let mut amended = self.snapshot.clone();
        change(&mut amended);
        if amended == *self.snapshot { Ok(()) } else { Err(Halt::Record(Note::Snapshot(amended.into()))) }
    }
}

fn source_deleted(source: &Object) -> Blocker {
    Reason::WorkloadDeleted.because(format!(
        "{source} was deleted by someone else during the migration, and is not brought back. Any new pods keep \
         running until you set mode to Abort or delete this migration, which also restores the Services, budgets and policies."
    ))
}

/// Passes once the controllers have acted on the latest spec of each.
pub fn until_observed<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Progress {
    objects
        .into_iter()
        .try_for_each(|o| until(o.is_observed(), || format!("Kubernetes to act on the last change to {o}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::migration::testing::{Story, TOKEN};

    #[test]
    fn a_replica_set_is_the_sources_while_they_control_it_or_it_is_marked_and_not_relabelled() {
        let story = Story::in_place("app=web,tier=ui");
        let (set, loose) = (story.set(), story.set().unowned());
        for (name, set, is_theirs) in [
            ("controlled", set.clone(), true),
            ("orphaned by us", loose.clone().marked(TOKEN), true),
            ("orphaned by another migration", loose.clone().marked("theirs"), false),
            ("an orphan", loose.clone(), false),
            ("taken", set.marked(TOKEN).under(Kind::Deployment, "other"), false),
            (
                "with other labels",
                loose.clone().marked(TOKEN).with(json!({"metadata": {"labels": {"app": null}}})),
                false,
            ),
            ("deleted", loose.clone().marked(TOKEN).deleted(), false),
            (
                "relabelled",
                loose.marked(TOKEN).with(json!({"metadata": {"labels": {keys::TARGET: "0"}}})),
                false,
            ),
        ] {
            let outcome = story.and([set]).outcome(|cx| until(cx.source_sets()?.len() == 1, String::new));
            assert_eq!(outcome == "done", is_theirs, "{name}");
        }
    }
}
