//! Works out the whole migration before anything changes, and everything that stands in its way.

mod git;
#[cfg(test)]
mod properties;
mod rehearsal;
mod scheduling;
mod targets;
mod workload;

use self::git::Forecast;
pub use self::workload::Theft;
use super::context::Context;
use super::state::{Input, Snapshot};
use super::{autoscalers, claims, disruption, handover, merge, orphans, protocol, quota, roll, selectors};
use crate::api::{Plan, PlannedBlocker, PlannedOrphan, PlannedTarget};
use crate::dependents::kinds::installed::Unseen;
use crate::dependents::pin::Stranded;
use crate::engine::{Blocker, Halt, Progress, View};

/// Keeps status small whatever the namespace has.
pub const MOST_LISTED: usize = 50;

#[derive(Debug, Default)]
pub struct Assessment {
    /// `None` if not even the targets could be worked out.
    pub snapshot: Option<Snapshot>,
    pub plan: Plan,
    pub blockers: Vec<Blocker>,
    /// What blocks only unless the user accepts it.
    pub acceptable: Vec<Blocker>,
    pub stranded: Vec<Stranded>,
    /// Those of the warnings that are about what running pods and claims keep.
    pub notes: Vec<String>,
    /// Those that are about a GitOps tool.
    pub forecasts: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DryRuns {
    Send,
    /// A dry run takes the right to write.
    Skip,
}

pub fn assess(input: &Input, view: &View, dry_runs: DryRuns) -> Progress<Assessment> {
    let mut assessment = Assessment::default();
    match assessment.fill(input, view, dry_runs) {
        Err(Halt::Block(blocker)) => assessment.blockers.push(blocker),
        other => other?,
    }
    let (plan, blockers) = (&mut assessment.plan, assessment.blockers.iter().take(MOST_LISTED));
    plan.blockers = blockers
        .map(|b| PlannedBlocker { reason: b.reason.as_str().into(), message: b.message.clone() })
        .collect();
    plan.dependents.truncate(MOST_LISTED);
    plan.orphans.truncate(MOST_LISTED);
    plan.warnings.truncate(MOST_LISTED);
    Ok(assessment)
}

impl Assessment {
    fn fill(&mut self, input: &Input, view: &View, dry_runs: DryRuns) -> Progress {
        merge::unlocked(input, view)?;
        let mut snapshot = targets::resolve(input.spec, view)?;
        let bare = snapshot.clone();
        let cx = Context::new(input, view, &bare);
        let loose = orphans::find(&cx)?;
        snapshot.orphans = loose.orphans();
        self.plan.warnings.extend(loose.warnings());
        self.describe(input, &snapshot);
        if snapshot.strategy.is_none() {
            self.plan.warnings.extend(workload::left_undone(&cx)?);
        }

        if snapshot.strategy.is_some() {
            let cx = Context::new(input, view, &snapshot);
            self.blockers.extend(workload::blockers(&cx)?);
            for forecast in git::forecasts(&cx)? {
                match forecast {
                    Forecast::Warning(message) => self.forecasts.push(message),
                    Forecast::Deletion(blocker) => self.blockers.push(blocker),
                }
            }
            self.plan.warnings.extend(self.forecasts.clone());
            for Theft { blocker, can_be_parked } in workload::thieves(&cx)? {
                self.acceptable.extend(can_be_parked.then(|| blocker.clone()));
                self.blockers.extend((!can_be_parked || !cx.parks_pods()).then_some(blocker));
            }
            let uncounted = disruption::blocker(&cx)?;
            self.acceptable.extend(uncounted.clone());
            self.blockers.extend(uncounted.filter(|_| !cx.parks_pods()));
            self.blockers.extend(merge::blocker(&cx)?);
            self.blockers.extend(orphans::blockers(&cx, &loose)?);
            self.plan.warnings.extend(workload::warnings(&cx)?);
            let survey = selectors::survey(&cx)?;
            self.blockers.extend(survey.blockers.clone());
            self.plan.warnings.extend(survey.warnings.clone());
            self.plan.dependents = survey.planned.clone();
            let attached = autoscalers::survey(&cx)?;
            self.plan.dependents.extend(attached.planned);
            self.blockers.extend(attached.blockers);
            self.note_unseen(attached.unseen, dry_runs);
            self.notes = [scheduling::warnings(&cx)?, claims::notes(&cx), autoscalers::notes(&cx)?].concat();
            self.plan.warnings.extend(self.notes.clone());
            let running = match merge::running_sets(&cx) {
                // The migration waits for that, and looks again.
                Err(Halt::Wait(_)) => Vec::new(),
                running => running?,
            };
            snapshot = handover::brought_up_to_date(&cx, &Vec::from_iter(snapshot.sources()), &running);

            // With no new label to look for, only the bridge label can show that a cache is current.
            let unprovable =
                !snapshot.is_deployment() && snapshot.targets.iter().all(|t| t.change.set().is_empty());
            snapshot.bridged = unprovable;
            selectors::take_in(&mut snapshot, &survey);
            self.stranded = survey.stranded;
            self.note_unseen(survey.unseen, dry_runs);
            self.blockers.extend(handover::fit::blocker(&Context::new(input, view, &snapshot))?);
            self.plan.warnings.extend(quota::warning(view)?);
            if dry_runs == DryRuns::Send && self.blockers.is_empty() {
                self.rehearse(input, view, &mut snapshot)?;
            }
        }
        self.plan.steps = protocol::steps(&snapshot)
            .filter(|step| !step.is_ending())
            .map(|step| format!("{}: {}", step.as_str(), step.summary()))
            .collect();
        self.snapshot = Some(snapshot);
        Ok(())
    }

    fn describe(&mut self, input: &Input, snapshot: &Snapshot) {
        let shares = snapshot.shares(snapshot.total());
        let migrating = snapshot.targets.iter().zip(shares).filter(|_| snapshot.strategy.is_some());
        self.plan.targets = migrating
            .map(|(target, replicas)| PlannedTarget {
                name: target.name.clone(),
                selector: target.change.selector.to_string(),
                replicas,
                set_labels: target.change.set(),
                remove_labels: target.change.removed(),
                retired_labels: target.change.retired(),
            })
            .collect();
        self.plan.targets.extend(snapshot.untouched().iter().map(|shard| PlannedTarget {
            name: shard.name.clone(),
            selector: shard.selector.clone(),
            replicas: shard.replicas,
            ..PlannedTarget::default()
        }));
        self.plan
            .targets
            .sort_by_key(|planned| input.spec.targets.iter().position(|t| t.name == planned.name));
        let total: i64 = self.plan.targets.iter().map(|target| target.replicas).sum();
        for empty in self.plan.targets.iter().filter(|t| t.replicas == 0 && input.spec.targets.len() > 1) {
            self.plan.warnings.push(format!("shard {} gets 0 of the {total} replicas", empty.name));
        }
        if snapshot.strategy.is_none() && snapshot.targets.iter().any(|t| !t.change.is_empty()) {
            self.plan.warnings.push(
                "the selector is already the new one, so podLabels is not applied; edit the template instead"
                    .into(),
            );
        }
        let action = input.spec.orphan_policy;
        let orphans = snapshot.orphans.iter();
        self.plan.orphans = orphans
            .map(|o| PlannedOrphan {
                kind: o.kind.to_string(),
                name: o.name.clone(),
                uid: o.uid.clone(),
                action,
            })
            .collect();
        self.plan.orphan_count = snapshot.orphans.len() as i64;
    }

    /// A preview may have fewer rights than the operator, so what it can't see doesn't block.
    fn note_unseen(&mut self, unseen: Unseen, dry_runs: DryRuns) {
        let mut warnings = unseen.warnings;
        match dry_runs {
            DryRuns::Send => self.blockers.extend(unseen.blockers),
            DryRuns::Skip => warnings.extend(unseen.blockers.into_iter().map(|blocker| blocker.message)),
        }
        warnings.retain(|warning| !self.plan.warnings.contains(warning));
        self.plan.warnings.extend(warnings);
    }

    fn rehearse(&mut self, input: &Input, view: &View, snapshot: &mut Snapshot) -> Progress {
        let mut refused = rehearsal::refusals(&Context::new(input, view, snapshot))?;
        if refused.iter().any(|blocker| blocker.message.contains("cannot set blockOwnerDeletion")) {
            snapshot.may_block_owners = false;
            self.plan.warnings.push(format!(
                "{} keeps its owners but not blockOwnerDeletion, which takes the right to update the owner's finalizers",
                snapshot.source
            ));
            refused = rehearsal::refusals(&Context::new(input, view, snapshot))?;
        }
        let cx = Context::new(input, view, snapshot);
        self.blockers.extend(refused.into_iter().chain(claims::blocker(&cx)?));
        self.blockers.extend(handover::mutation::blocker(&cx)?.into_iter().chain(roll::pod_refusal(&cx)?));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::api::Reason;
    use crate::migration::testing::{Story, stored, workload};
    use crate::object::Kind;

    #[test]
    fn what_stands_in_the_way_is_found_before_anything_changes() {
        let (story, stateful) =
            (Story::in_place("app=site"), Story::of(Kind::StatefulSet, "app=site", "InPlace"));
        let renamed = story.with_spec(json!({"targets": [{"name": "site"}]}));
        let refusing = |write| {
            let mut story = story.clone();
            story.cluster.refuses.push(write);
            story
        };
        let mutating = |story: &Story| {
            let mut story = story.clone();
            story.cluster.mutation =
                json!({"spec": {"template": {"spec": {"runtimeClassName": "sandboxed"}}}});
            story
        };
        let mut renaming_service = stateful.with_spec(json!({"statefulSet": {"serviceName": "peers"}}));
        renaming_service.cluster.mutation = json!({"spec": {"serviceName": "theirs"}});
        for (story, expected) in [
            (story.clone(), None),
            (story.and([stored(&story, "other", 1)]), Some(Reason::MigrationInProgress)),
            (story.and([story.source().finalized(&["theirs"])]), Some(Reason::ForeignFinalizer)),
            (story.and([story.source().under(Kind::Service, "operator")]), None),
            (renamed.and([story.source().under(Kind::Service, "operator")]), Some(Reason::WorkloadOwned)),
            (renamed.and([workload(Kind::Deployment, "site", "app=other", 1)]), Some(Reason::NameTaken)),
            (
                stateful.and([workload(Kind::DaemonSet, "thief", "app=site", 1)]),
                Some(Reason::PodsWouldBeStolen),
            ),
            (mutating(&story), Some(Reason::TemplateWouldChange)),
            (mutating(&stateful), Some(Reason::TemplateWouldChange)),
            (renaming_service, Some(Reason::TemplateWouldChange)),
            (mutating(&Story::rolling("app=site")), None),
            (refusing("create Deployment web"), Some(Reason::RequestRefused)),
            (refusing("delete Deployment web"), Some(Reason::RequestRefused)),
            (refusing("patch Pod web-0"), Some(Reason::RequestRefused)),
            (refusing("patch Service web"), Some(Reason::RequestRefused)),
            (refusing("create Service reselect-probe-token"), Some(Reason::RequestRefused)),
        ] {
            assert_eq!(story.assessment().blockers.first().map(|blocker| blocker.reason), expected);
        }
    }
}
