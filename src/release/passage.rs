//! One selector through a release: the pods that it has at each stage, and what it is to be meanwhile.

use std::collections::BTreeSet;

use super::lineup::Member;
use crate::dependents::kinds::{DependentKind, Site};
use crate::labels::{self, Cohort, Effect, Fate, Selector, Stage, effect, exact, translate};
use crate::object::{Kind, Object};

/// One selector field of a dependent, as it is and as the release has it.
pub struct Link<'a> {
    pub kind: &'a DependentKind,
    /// The live one, unless it is new.
    pub object: Object,
    pub place: Place,
    pub live: Option<Site>,
    pub wanted: Option<Site>,
    /// The selectors, now and after the release, of the Service among whose pods it picks.
    pub within: Option<[Selector; 2]>,
    /// For a new dependent, the same selector of those of its kind that the release removes.
    pub replaced: Vec<Selector>,
}

/// Where a dependent stands to the release.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Kept,
    Added,
    /// An earlier version had it, so the upgrade will delete it.
    Removed,
    Outside,
}

impl Link<'_> {
    /// Whether the pods were its own before the release. A budget or policy under a new name goes on where the
    /// one that is removed leaves off, but a Service's name is what its clients know.
    pub fn continues(&self, cohort: &Cohort) -> bool {
        let inherited = self.replaced.iter().filter(|_| self.kind.kind != Kind::Service);
        self.live
            .iter()
            .map(|live| &live.selector)
            .chain(inherited)
            .any(|old| cohort.is_in(old, Stage::Before))
    }

    pub fn sees(&self, cohort: &Cohort) -> bool {
        let is_behind =
            |[now, then]: &[Selector; 2]| cohort.is_in(now, Stage::Before) || cohort.is_in(then, Stage::End);
        self.within.as_ref().is_none_or(is_behind)
    }
}

pub struct Passage<'a> {
    pub link: &'a Link<'a>,
    /// Those among which it picks.
    pub cohorts: Vec<&'a Cohort>,
    members: &'a [Member<'a>],
    from: Selector,
}

/// What the migrations are to make of a selector.
pub struct Following<'a> {
    pub to: Selector,
    pub pinned: bool,
    pub narrows: bool,
    /// The migrating workloads that it concerns.
    pub movers: BTreeSet<&'a str>,
    /// What it would lose before the release is applied, though no manifest of theirs asks for that.
    pub stranded: BTreeSet<&'a str>,
}

pub fn makers<'a>(cohorts: impl IntoIterator<Item = &'a Cohort>) -> BTreeSet<&'a str> {
    cohorts.into_iter().map(|cohort| cohort.maker.as_str()).collect()
}

pub fn listed(makers: &BTreeSet<&str>) -> String {
    Vec::from_iter(makers.iter().copied()).join(" and ")
}

impl<'a> Passage<'a> {
    pub fn new(link: &'a Link<'a>, cohorts: &'a [Cohort], members: &'a [Member<'a>]) -> Self {
        let from = link.live.as_ref().map_or(Selector::nothing(), |live| live.selector.clone());
        Self { link, cohorts: cohorts.iter().filter(|cohort| link.sees(cohort)).collect(), members, from }
    }

    pub fn member(&self, maker: &str) -> Option<&'a Member<'a>> {
        self.members.iter().find(|member| member.title == maker)
    }

    pub fn had(&self) -> Vec<&'a Cohort> {
        self.effect(&self.from, Stage::Before).kept
    }

    /// Of replacing the live selector by this one.
    pub fn effect(&self, to: &Selector, stage: Stage) -> Effect<'a> {
        effect(self.cohorts.iter().copied(), &self.from, to, stage)
    }

    fn is_migrated(&self, cohort: &Cohort) -> bool {
        cohort.changes_by(Stage::Migrated) && self.member(&cohort.maker).is_some_and(Member::migrates)
    }

    /// The migrating workloads that would leave it as it stands, or join it against the release's will.
    pub fn disturbers(&self) -> BTreeSet<&'a str> {
        let Some(live) = &self.link.live else { return BTreeSet::new() };
        let disturbs = |cohort: &&Cohort| match &self.link.wanted {
            _ if live.expression.is_some() => {
                cohort.after.iter().any(|after| live.names_a_change(&cohort.before, after))
            }
            Some(wanted) if cohort.joins(&live.selector) => !cohort.is_in(&wanted.selector, Stage::End),
            _ => cohort.leaves(&live.selector) && !cohort.is_covered(&live.alternatives, Stage::Migrated),
        };
        makers(self.cohorts.iter().copied().filter(disturbs).filter(|cohort| self.is_migrated(cohort)))
    }

    /// The live selector in the migrating pods' new labels, and then the terms that narrow it.
    pub fn translations(&self, live: &Site) -> [Selector; 3] {
        let moving = Vec::from_iter(self.had().into_iter().filter(|cohort| self.is_migrated(cohort)));
        // One that goes has only borrowed its labels from the others.
        let staying = makers(moving.iter().copied().filter(|cohort| cohort.fate != Fate::Goes));
        let changes =
            Vec::from_iter(staying.into_iter().filter_map(|maker| self.member(maker)?.change.as_ref()));
        let selectors =
            Selector::from(labels::common(changes.iter().map(|change| &change.selector.match_labels)));
        let shared = labels::common(changes.iter().map(|change| &change.new));
        [translate(&live.selector, live.form, moving, &selectors).last, selectors, shared.into()]
    }

    /// What the release has written, if the pods have its labels once they are migrated, and whom it strands.
    fn as_written(&self) -> Option<(Selector, BTreeSet<&'a str>)> {
        let site = self.link.wanted.as_ref()?;
        let (wanted, soon) = (&site.selector, self.effect(&site.selector, Stage::Migrated));
        // Until the upgrade, a pod that it takes in would get the ports that the release closes.
        if self.link.live.as_ref()?.grants_more_than(site)
            && !(soon.gained.is_empty() && self.effect(wanted, Stage::End).gained.is_empty())
        {
            return None;
        }
        let is_wanted = |cohort: &&Cohort| cohort.is_in(wanted, Stage::End);
        let is_in_order =
            !soon.kept.is_empty() && !soon.lost.iter().any(is_wanted) && soon.gained.iter().all(is_wanted);
        let mut stranded = makers(soon.lost);
        // A single pod or a Job's ends by itself, and no release would name it.
        stranded.retain(|maker| {
            let is_lasting = !maker.starts_with("Pod ") && !maker.starts_with("Job ");
            is_lasting && self.member(maker).is_none_or(|member| member.wanted.is_none())
        });
        is_in_order.then(|| (wanted.clone(), stranded))
    }

    /// `None` if no selector has exactly its pods afterwards.
    pub fn following(&self, live: &Site) -> Option<Following<'a>> {
        let translated = || {
            let terms = self.translations(live);
            Some((
                exact(self.cohorts.iter().copied(), &self.from, (live.form, Stage::Migrated), terms)?,
                BTreeSet::new(),
            ))
        };
        let (to, stranded) = match self.as_written() {
            Some((wanted, stranded)) if stranded.is_empty() => (wanted, stranded),
            written => translated().or(written)?,
        };
        let concerns = |cohort: &&Cohort| {
            let stages = [Stage::Before, Stage::Migrated];
            [&self.from, &to].iter().any(|selector| stages.iter().any(|stage| cohort.is_in(selector, *stage)))
        };
        let movers = makers(self.cohorts.iter().copied().filter(concerns).filter(|c| self.is_migrated(c)));
        let soon = self.effect(&to, Stage::Migrated);
        // One migration's bridge carries only its own pods.
        let is_one_workloads = movers.len() == 1 && makers(self.had()) == movers && soon.is_exact();
        Some(Following { pinned: !is_one_workloads, narrows: !soon.lost.is_empty(), to, movers, stranded })
    }
}
