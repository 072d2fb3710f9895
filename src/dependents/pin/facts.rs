//! What the cluster shows of one pinned site.

use std::collections::BTreeMap;

use super::activity::{is_awaited, until_quiet};
use super::entry::{Carrier, Clock, Goal, Stay};
use super::expiry::reason_to_stay;
use super::next::Facts;
use super::record::Record;
use super::state::{Pin, Pinned, live};
use crate::api::keys;
use crate::dependents::kinds::{DependentKind, scope};
use crate::dependents::makers::{self, workloads};
use crate::engine::{Progress, View, has_passed, migration_of, together, until_time};
use crate::labels::{self, Cohort, Operator, Requirement, Selector, Stage, effect};
use crate::object::{Kind, Object, Pod};

/// One pinned site, as it was just read.
pub(super) struct Tending<'a> {
    pub view: &'a View,
    pub record: &'a Record,
    pub dependent: &'a Object,
    pub pin: &'a Pin,
    pub pinned: &'a Pinned<'a>,
    pub clock: Clock,
}

/// How a selector would do in place of the one in force.
struct Fit {
    is_exact: bool,
    loses_pods: bool,
    keeps_some: bool,
}

impl Tending<'_> {
    fn is_relied_on(&self) -> Progress<bool> {
        if self.pin.migrations.is_empty() {
            return Ok(false);
        }
        let tokens = Requirement::new(keys::MIGRATION, Operator::In, self.pin.migrations.clone());
        let theirs = Selector { match_expressions: vec![tokens], ..Selector::default() };
        let snapshots = self.view.list(self.view.records(), theirs)?.iter();
        Ok(together(snapshots.map(|snapshot| migration_of(self.view, snapshot)))?.iter().any(Option::is_some))
    }

    /// Asks the judge, with the site's own pods marked, and with the templates that have no pod now.
    fn fit(&self, selector: &Selector, own: &[&Pod]) -> Progress<Fit> {
        let (view, entry) = (self.view, self.pinned.entry);
        let cohort = |labels, is_own, pods| {
            let mark = if is_own { "own" } else { "" };
            Cohort { pods, ..Cohort::of("", labels::with(labels, keys::PIN, mark)) }
        };
        let mut pods = BTreeMap::from_iter(live(view, selector)?.into_iter().map(|pod| (&pod.labels, false)));
        pods.extend(own.iter().map(|pod| (&pod.labels, true)));
        let mut cohorts = Vec::from_iter(pods.into_iter().map(|(labels, is_own)| cohort(labels, is_own, 1)));
        together([view.outlines(Kind::ReplicaSet).map(drop), makers::all(view).map(drop)])?;
        let sets = view.outlines(Kind::ReplicaSet)?.iter().filter(|set| set.replicas() > 0);
        let makers =
            Vec::from_iter(makers::all(view)?.into_iter().chain(sets).map(|m| (m, m.template_labels())));
        for (maker, template) in &makers {
            let is_batch = matches!(maker.kind, Kind::CronJob | Kind::Job);
            let its_pods = if is_batch { template.clone().into() } else { maker.selector() };
            if its_pods.is_empty() || !own.iter().any(|pod| its_pods.matches(&pod.labels)) {
                let is_own = entry.has_member(template) || entry.plan.iter().any(|plan| plan.has(maker));
                cohorts.push(cohort(template, is_own, makers::is_running(maker).into()));
            }
        }
        let scope = scope(view, self.pinned.site.within.as_deref())?;
        let in_scope = cohorts.iter().filter(|cohort| cohort.is_in(&scope, Stage::Before));
        let effect = effect(in_scope, &Selector::label(keys::PIN, "own"), selector, Stage::Before);
        Ok(Fit {
            is_exact: effect.is_exact(),
            loses_pods: effect.lost.iter().any(|cohort| cohort.pods > 0),
            keeps_some: !effect.kept.is_empty() || effect.lost.is_empty(),
        })
    }

    fn wish_fits(&self, pods: &[&Pod]) -> Progress<bool> {
        let (Some(wish), plan) = (self.pinned.entry.wish(), &self.pinned.entry.plan) else {
            return Ok(false);
        };
        let narrows = plan.iter().any(|plan| plan.narrows);
        // Most pins wait in this state. Reading the workloads would have each one's change wake them all.
        if !narrows && pods.iter().any(|pod| !wish.matches(&pod.labels)) {
            return Ok(false);
        }
        let fit = self.fit(wish, pods)?;
        Ok(fit.keeps_some && (narrows || !fit.loses_pods) || plan.is_some() && pods.is_empty())
    }

    /// A stranger that came with a wish's or a migration's labels, and serves nobody, is no reason to stay.
    fn without_idle_strangers<'p>(&self, mut pods: Vec<&'p Pod>) -> Progress<Vec<&'p Pod>> {
        let counts = |pod: &&Pod| pod.is_ready || self.pinned.entry.had.matches(&pod.labels);
        if !pods.iter().all(counts) {
            let selectors = Vec::from_iter(workloads(self.view)?.into_iter().map(Object::selector));
            pods.retain(|pod| counts(pod) || selectors.iter().any(|s| s.matches(&pod.labels)));
        }
        Ok(pods)
    }

    /// What still holds of the old selector, and what the workloads' selectors share.
    fn translation(&self, pods: &[&Pod]) -> Progress<Option<Selector>> {
        let mut selectors: Vec<_> = workloads(self.view)?.into_iter().map(Object::selector).collect();
        selectors.retain(|selector| pods.iter().any(|pod| selector.matches(&pod.labels)));
        let (had, shared) =
            (&self.pinned.entry.had, labels::common(selectors.iter().map(|s| &s.match_labels)));
        let lasting = had.only(|key| pods.iter().all(|pod| had.admits(key, pod.labels.get(key))));
        let translation = lasting.completed_by(&shared.into());
        Ok((!translation.is_empty() && self.fit(&translation, pods)?.is_exact).then_some(translation))
    }

    fn until_expired(&self) -> Progress {
        let end = self.pinned.entry.expires.saturating_add(1).saturating_mul(1000);
        until_time(end, self.clock.now, || format!("the pods of {} to get the new labels", self.dependent))
    }

    pub fn until_overdue(&self) -> Progress {
        self.until_expired()?;
        let seconds = self.pinned.entry.expires.saturating_sub(self.pinned.entry.since).clamp(0, 3600);
        until_quiet(self.view, self.dependent.kind, seconds, self.clock)
    }

    pub fn facts(&self) -> Progress<Facts> {
        let (view, pinned, entry, kind) = (self.view, self.pinned, self.pinned.entry, self.dependent.kind);
        let (is_relied_on, has_expired) = (self.is_relied_on()?, has_passed(self.until_expired())?);
        let mut facts = Facts {
            is_opted_out: self.dependent.is_opted_out()
                && (entry.wish().is_some() || entry.had != Selector::nothing()),
            is_policy: DependentKind::is_policy(kind),
            is_migrating: is_relied_on,
            is_short: entry.carrier == Carrier::Label && !pinned.is_labelled,
            ..Facts::default()
        };
        // Nothing else would count yet, and reading the pods would have each of their changes wake us.
        if is_relied_on && !has_expired {
            return Ok(facts);
        }
        let pods = pinned.pods(view)?;
        let is_unwished = |pod: &&Pod| entry.wish().is_some_and(|wish| !wish.matches(&pod.labels));
        facts.is_policy =
            facts.is_policy && pods.iter().chain(&live(view, &pinned.selector)?).any(is_unwished);
        facts.is_migrating |= (entry.plan.is_some() || pods.is_empty()) && is_awaited(view, self.dependent)?;
        // During a migration the bridge has them, and the two reads may just disagree.
        facts.is_short |= !is_relied_on
            && (pods.iter().any(|pod| !pinned.selector.matches(&pod.labels))
                || !pinned.is_labelled && !pinned.strays(view)?.is_empty());
        let straggler = entry.plan.as_ref().map(|plan| plan.straggler(view)).transpose()?.flatten();
        let own = self.without_idle_strangers(pods.clone())?;
        (facts.wish_fits, facts.is_early) = (self.wish_fits(&own)?, straggler.is_some());
        let may_go_back =
            facts.is_early || entry.wish().is_none() || entry.stay.iter().any(|stay| stay.for_good);
        facts.old_fits = may_go_back && self.fit(&entry.had, &own)?.is_exact;
        if has_expired {
            let for_good = entry.stay.clone().filter(|stay| stay.for_good);
            facts.reason = match &entry.goal {
                Goal::Written(wish) => reason_to_stay(view, kind, pinned, wish, &pods)?,
                Goal::Planned(_) => straggler.map(|awaits| Stay { awaits, for_good: false }),
                Goal::Rescued(_) | Goal::Follow => None,
            }
            .filter(|reason| reason.for_good || for_good.is_none())
            .or(for_good);
            facts.is_overdue = has_passed(self.until_overdue())?;
            facts.is_migrating |= matches!(entry.goal, Goal::Rescued(_)) && is_awaited(view, self.dependent)?;
            facts.translation = if entry.wish().is_none() { self.translation(&pods)? } else { None };
        }
        Ok(facts)
    }
}
