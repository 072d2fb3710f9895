//! From a release and what is there to a verdict, with the migrations that make it pass.

mod dependents;
mod harm;
mod links;
mod outage;
mod workloads;

use std::collections::{BTreeSet, HashMap};

use self::outage::Serving;
use super::lineup::{self, Member};
use super::overlay::{Dropped, Manifests, Pruning};
use super::reading::{self, Mended};
use super::relabelling::{self, Leave};
use super::verdict::{LEFT_ALONE, Leeway, Obstacle, Verdict, Workload};
use super::{Named, cohorts, fixed};
use crate::api::{DependentAction, ExistingClaims, Spec, Status, Wish};
use crate::dependents::kinds::DependentKind;
use crate::dependents::kinds::installed::{self, Found};
use crate::engine::{Progress, Query, View};
use crate::labels::{Cohort, Selector};
use crate::migration::preflight::{Assessment, DryRuns, assess};
use crate::migration::state::Input;
use crate::object::Kind;
use crate::workload::WORKLOADS;

pub struct Options {
    /// What each migration starts from. Its policy is for the dependents outside the release.
    pub base: Spec,
    pub max_parallel: usize,
    pub existing_claims: ExistingClaims,
    /// Objects whose blockers the user lets pass.
    pub accepted: Vec<Named>,
    /// Objects that the deploy removes, though they have no mark of a tool that says so.
    pub removed: Vec<Named>,
    /// All that Helm will remove, if that is known from its last revision. Marks then count for nothing.
    pub dropped: Option<Dropped>,
    /// Whether the caller removes the fields that Helm 3 leaves on a Deployment which it takes over.
    pub mends_take_overs: bool,
}

impl Options {
    pub fn new(base: Spec, max_parallel: usize, existing_claims: ExistingClaims) -> Self {
        Self {
            base,
            max_parallel,
            existing_claims,
            accepted: Vec::new(),
            removed: Vec::new(),
            dropped: None,
            mends_take_overs: false,
        }
    }

    pub fn accepts(&self, title: &str) -> bool {
        self.accepted.iter().any(|named| named.is(title))
    }
}

struct Judge<'a> {
    options: &'a Options,
    manifests: &'a Manifests,
    members: &'a [Member<'a>],
    cohorts: &'a [Cohort],
    /// The kinds and names of the manifests that can't be used as they are.
    mistaken: BTreeSet<String>,
    serving: Serving<'a>,
    /// For each migrating workload.
    wishes: HashMap<&'a str, Vec<(&'a DependentKind, Wish)>>,
    /// For each migrating workload, the dependents that the user has accepted to leave as they are.
    ignored: HashMap<String, Vec<String>>,
    verdict: Verdict,
}

/// The dependents that have selectors. All else is read with them, so that the judging is done once.
fn read<'a>(view: &'a View, manifests: &Manifests, options: &Options) -> Progress<Found<'a>> {
    let outlined =
        WORKLOADS.into_iter().chain([Kind::ReplicaSet, Kind::CronJob, Kind::Job]).map(Query::Outlines);
    let whole =
        [Kind::CronJob].into_iter().chain(fixed::READ).map(|kind| Query::List(kind, Selector::everything()));
    let rest = [
        Query::Pods(Selector::everything()),
        Query::Directory,
        Query::Get(Kind::Namespace, manifests.namespace.clone()),
    ];
    view.prefetch(outlined.chain(WORKLOADS.map(Query::Unfolded)).chain(whole).chain(rest))?;
    installed::find(view, &options.base.dependent_policy, |rule| !rule.selectors.is_empty())
}

/// All but what the migrations' own [`preflight`] finds.
pub fn judge(view: &View, manifests: &Manifests, options: &Options) -> Progress<Verdict> {
    let Found { kinds, .. } = read(view, manifests, options)?;
    let mended = reading::mend(manifests.clone(), &Vec::from_iter(kinds.iter().map(|(kind, _)| kind)));
    judge_mended(view, &mended, options)
}

pub fn judge_mended(view: &View, mended: &Mended, options: &Options) -> Progress<Verdict> {
    let Mended { manifests, obstacles, refused } = mended;
    let Found { kinds, unseen } = read(view, manifests, options)?;
    let namespace = view.if_allowed(Query::Get(Kind::Namespace, manifests.namespace.clone()))?;
    let namespace = namespace.and_then(<[_]>::first).cloned().unwrap_or_else(|| manifests.bare_namespace());

    let present = lineup::present(view)?;
    let everything = present.iter().copied().chain(kinds.iter().flat_map(|(_, objects)| *objects));
    let own = manifests.among(everything);
    let pruning = Pruning::new(manifests, &own, &options.removed, options.dropped.as_ref());
    let links = links::all(&kinds, manifests, &namespace, &pruning);
    let services = links.iter().filter(|link| link.kind.kind == Kind::Service);
    let switches = Vec::from_iter(services.filter_map(|link| {
        Some((link.live.clone()?.selector, link.wanted.as_ref().or(link.live.as_ref())?.selector.clone()))
    }));

    let mut left_alone = BTreeSet::new();
    let mut may_migrate = |title: &str| {
        left_alone.extend(options.accepts(title).then(|| title.to_string()));
        !options.accepts(title)
    };
    let mut members =
        lineup::members(&present, manifests, &pruning, &switches, options.mends_take_overs, |old| {
            may_migrate(&old.to_string())
        });
    let mut cohorts = cohorts::all(view, manifests, &members)?;
    let leave = Leave { refused, all_labels: manifests.are_whole };
    relabelling::decide(&mut members, &mut cohorts, &links, &leave, &mut may_migrate);

    let mut verdict = Verdict::of(&manifests.namespace);
    let has_judged_kinds =
        members.iter().any(|m| m.wanted.is_some()) || links.iter().any(|link| link.wanted.is_some());
    let is_installed = !own.is_empty() || members.iter().any(|member| member.live.is_some());
    verdict.not_installed.extend((has_judged_kinds && !is_installed).then(|| manifests.namespace.clone()));
    verdict.blockers.extend(obstacles.iter().cloned().chain(fixed::obstacles(view, manifests)?));
    verdict.unknown.extend(unseen.warnings.into_iter().chain(unseen.blockers.into_iter().map(|b| b.message)));
    verdict.accepted.extend(left_alone.iter().map(|title| {
        let message = format!("{title} is not migrated, and is left to the upgrade.");
        Obstacle::of_the_upgrade(&manifests.namespace, title, LEFT_ALONE, message)
    }));
    let mut judge = Judge {
        options,
        manifests,
        members: &members,
        cohorts: &cohorts,
        mistaken: obstacles.iter().map(|obstacle| obstacle.object.clone()).collect(),
        serving: Serving::read(view, manifests, &present)?,
        wishes: HashMap::new(),
        ignored: HashMap::new(),
        verdict,
    };
    links.iter().for_each(|link| judge.dependent(link));
    judge.check_workloads(&present);
    judge.add_workloads();
    let edited = judge.wishes.values().flatten().map(|(kind, _)| kind);
    let overruled =
        edited.filter(|kind| kind.asked(&options.base.dependent_policy) == DependentAction::Ignore);
    judge.verdict.warnings.extend(BTreeSet::from_iter(overruled.map(|kind| {
        format!("the release has {} that follow, so those outside it that select the same pods follow too, despite Ignore", kind.kind.plural())
    })));
    Ok(judge.verdict)
}

/// The operator's own, for one workload of a verdict.
pub fn preflight(view: &View, workload: &Workload) -> Progress<Assessment> {
    let Some(spec) = workload.migration.as_ref().and_then(|m| Spec::read(m).ok()) else {
        return Ok(Assessment::default());
    };
    let status = Status::default();
    let input = Input::preview(&workload.namespace, &spec, &status);
    assess(&input, view, DryRuns::Skip)
}

impl Verdict {
    /// Adds what the preflight of each workload has found, in their order.
    pub fn take_in(&mut self, assessments: Vec<Assessment>) {
        for (workload, assessment) in self.workloads.iter_mut().zip(assessments) {
            let title = workload.reference.to_string();
            workload.steps = assessment.plan.steps;
            workload.notes.extend(assessment.notes);
            self.warnings.extend(assessment.forecasts);
            let usual = if workload.is_optional { Leeway::Offered } else { Leeway::None };
            let firm = assessment.blockers.iter().filter(|blocker| !assessment.acceptable.contains(blocker));
            let acceptable = assessment.acceptable.iter().map(|blocker| (blocker, Leeway::Offered));
            for (blocker, leeway) in firm.map(|blocker| (blocker, usual)).chain(acceptable) {
                // It sees one workload, and would only say again of a dependent what has been said.
                let is_about =
                    |object: &String| blocker.message.starts_with(&format!("{object} ")) && *object != title;
                let is_known = |known: &Obstacle| known.message == blocker.message || is_about(&known.object);
                if !self.blockers.iter().any(is_known) && !self.explained.iter().any(is_about) {
                    let obstacle = Obstacle::of_a_migration(&workload.namespace, &title, blocker);
                    self.blockers.push(Obstacle { leeway, ..obstacle });
                }
            }
        }
    }
}
