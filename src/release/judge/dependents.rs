//! What a release does to each selector, and what the migrations are to make of it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Judge, harm};
use crate::api::{DependentAction, Reason, Wish, keys};
use crate::dependents::kinds::Site;
use crate::labels::{Cohort, Selector, Stage};
use crate::object::{Kind, json};
use crate::release::Named;
use crate::release::passage::{Link, Passage, Place, listed, makers};
use crate::release::verdict::{Dependent, HARMED, Leeway, Obstacle, Pods};

fn terms(site: &Site) -> String {
    site.expression.clone().unwrap_or(site.selector.to_string())
}

fn pods(passage: &Passage, site: Option<&Site>, stage: Stage) -> Vec<Pods> {
    let mut counts = BTreeMap::<_, i64>::new();
    for cohort in
        passage.cohorts.iter().filter(|cohort| site.is_some_and(|site| cohort.is_in(&site.selector, stage)))
    {
        let renamed =
            passage.member(&cohort.maker).and_then(|m| m.wanted.as_ref()).filter(|_| stage == Stage::End);
        *counts.entry(renamed.map_or(cohort.maker.clone(), ToString::to_string)).or_default() += cohort.pods;
    }
    counts.into_iter().map(|(of, count)| Pods { of, count }).collect()
}

/// For one whose selector stays while its pods change.
fn warnings(passage: &Passage, site: &Site) -> Vec<String> {
    let end = passage.effect(&site.selector, Stage::End);
    if passage.link.object.kind == Kind::Service && passage.had().is_empty() && !end.gained.is_empty() {
        let is_by_migration = !passage.effect(&site.selector, Stage::Migrated).gained.is_empty();
        return vec![format!(
            "{} selects no pod now, so it is down. It gets the pods of {} {}",
            passage.link.object,
            listed(&makers(end.gained)),
            if is_by_migration {
                "as soon as their migration begins"
            } else {
                "once the upgrade has started them"
            }
        )];
    }
    let lost = end.lost.into_iter().filter(|_| site.alternatives.len() < 2).collect();
    let changes =
        [(lost, "stop"), (end.gained, "begin")].into_iter().filter(|(cohorts, _)| !cohorts.is_empty());
    let warning = |(cohorts, verb): (Vec<&Cohort>, _)| {
        let (object, makers) = (&passage.link.object, listed(&makers(cohorts)));
        format!("{object} keeps its selector, and will {verb} selecting the pods of {makers}")
    };
    changes.map(warning).filter(|_| site.expression.is_none() && !site.selector.is_empty()).collect()
}

/// What the migrations do with one selector.
#[derive(Default)]
struct Meanwhile<'a> {
    wish: Option<(Wish, BTreeSet<&'a str>)>,
    to: Option<Selector>,
    blocker: Option<Obstacle>,
}

impl<'a> Judge<'a> {
    fn is_ignored(&self, link: &Link) -> bool {
        link.place == Place::Outside
            && link.kind.asked(&self.options.base.dependent_policy) == DependentAction::Ignore
    }

    /// The cure, if the migrations may not edit it.
    fn prohibition(&self, link: &Link, site: &Site) -> Option<String> {
        let kind = link.kind;
        if !kind.can_follow() || site.shared || link.object.namespace() != self.manifests.namespace {
            return Some("It is never edited, so make it select the old and the new labels first".into());
        }
        let flag = if kind.kind == Kind::NetworkPolicy { "network-policies" } else { "others" };
        (link.place == Place::Outside
            && kind.asked(&self.options.base.dependent_policy) == DependentAction::Block)
            .then(|| format!("It is not in the release: add it, or pass --{flag} Update"))
    }

    fn stranding(&self, link: &Link, stranded: &BTreeSet<&str>) -> String {
        let (object, makers) = (&link.object, listed(stranded));
        let outside = stranded
            .iter()
            .find(|maker| self.members.iter().all(|member| member.title != **maker || member.is_in_doubt));
        let cure = match outside {
            _ if self.manifests.are_whole => {
                "Name their migrations too, or pass --release, or use `reselect migrate -f` with the manifests that you want"
                    .into()
            }
            Some(maker) => format!(
                "Give those pods the new labels first. If your deploy prunes {maker}, pass --removed {}",
                Named::argument(maker)
            ),
            None => "Remove that in a release of its own first".into(),
        };
        format!("{object} would lose the pods of {makers} as soon as the others are migrated. {cure}.")
    }

    fn meanwhile(&self, passage: &Passage<'a>) -> Meanwhile<'a> {
        let (link, disturbers) = (passage.link, passage.disturbers());
        let Some(site) = link.live.as_ref().filter(|_| !disturbers.is_empty() && !self.is_ignored(link))
        else {
            return Meanwhile::default();
        };
        let (object, namespace) = (&link.object, &self.manifests.namespace);
        let stall = |reason: Reason, cure: &str| {
            let (terms, field, makers) = (terms(site), json::field(&site.pointer), listed(&disturbers));
            let message =
                format!("{object} selects by {terms} in {field}, and the labels of {makers} change. {cure}.");
            // Left alone, one that the release has would be without its pods until the upgrade.
            let leeway = if link.place == Place::Outside { Leeway::Offered } else { Leeway::Allowed };
            let stalls = disturbers.iter().map(ToString::to_string).collect();
            let obstacle = Obstacle::of_the_upgrade(namespace, &object.to_string(), reason.as_str(), message);
            Meanwhile { blocker: Some(Obstacle { stalls, leeway, ..obstacle }), ..Meanwhile::default() }
        };
        if let Some(cure) = self.prohibition(link, site) {
            return stall(link.kind.blocked(), &cure);
        }
        let Some(following) = passage.following(site) else {
            let cure = "No selector would have exactly its pods afterwards, so give it one in the release, or give them a label in common";
            return stall(Reason::DependentAmbiguous, cure);
        };
        if following.pinned && object.is_opted_out() {
            let cure =
                format!("It would have to be pinned meanwhile, so remove its annotation {}", keys::AUTOMATIC);
            return stall(link.kind.blocked(), &cure);
        }
        let wish = Wish {
            resource: object.kind.resource(),
            name: object.name().into(),
            pointer: site.pointer.clone(),
            from: site.selector.to_string(),
            to: following.to.to_string(),
            pinned: following.pinned,
            narrows: following.narrows,
        };
        let blocker = (!following.stranded.is_empty()).then(|| {
            Obstacle::of_the_upgrade(
                namespace,
                &object.to_string(),
                HARMED,
                self.stranding(link, &following.stranded),
            )
        });
        Meanwhile { wish: Some((wish, following.movers)), to: Some(following.to), blocker }
    }

    /// Whether a mistake that is already reported may be the cause of whatever else happens to it.
    fn has_a_cause(&self, passage: &Passage) -> bool {
        let mut suspects = makers(passage.had());
        let own = passage.link.object.to_string();
        suspects.insert(&own);
        suspects.into_iter().any(|title| self.mistaken.contains(title) && !self.options.accepts(title))
    }

    pub(super) fn dependent(&mut self, link: &'a Link<'a>) {
        let passage = Passage::new(link, self.cohorts, self.members);
        let Some(site) = link.live.as_ref().or(link.wanted.as_ref()) else { return };
        let (object, title) = (&link.object, link.object.to_string());
        let Meanwhile { wish, to, blocker } = self.meanwhile(&passage);
        if let Some((wish, movers)) = wish {
            movers
                .into_iter()
                .for_each(|mover| self.wishes.entry(mover).or_default().push((link.kind, wish.clone())));
        }
        if let Some(stall) = blocker.as_ref().filter(|_| self.options.accepts(&title)) {
            stall
                .stalls
                .iter()
                .for_each(|mover| self.ignored.entry(mover.clone()).or_default().push(object.reference()));
        }
        let mut last = if link.place == Place::Outside { link.live.clone() } else { link.wanted.clone() };
        if let (Place::Outside, Some(last), Some(to)) = (link.place, &mut last, to) {
            last.selector = to;
        }
        let harm = harm::find(&passage, last.as_ref(), &self.serving)
            .filter(|_| !self.is_ignored(link) && (blocker.is_none() || link.place == Place::Kept))
            .map(|message| Obstacle::of_the_upgrade(&self.manifests.namespace, &title, HARMED, message));
        // A mistake in the release is the cause of whatever else blocks.
        let blocker = match harm.or(blocker) {
            Some(blocker)
                if [HARMED, Reason::DependentAmbiguous.as_str()].contains(&blocker.reason)
                    && self.has_a_cause(&passage) =>
            {
                self.verdict.explained.push(title);
                None
            }
            blocker => blocker,
        };

        let [old_selector, new_selector] = [&link.live, &last].map(|site| site.as_ref().map(terms));
        let is_unchanged = old_selector == new_selector;
        if is_unchanged && blocker.is_none() {
            self.verdict.warnings.extend(warnings(&passage, site));
        }
        let is_its = |cohort: &Cohort| {
            let has = |site: &Option<Site>, stage| {
                site.as_ref().is_some_and(|site| cohort.is_in(&site.selector, stage))
            };
            has(&link.live, Stage::Before) || has(&last, Stage::End)
        };
        let is_touched = passage.cohorts.iter().any(|cohort| cohort.changes_by(Stage::End) && is_its(cohort));
        if is_touched || blocker.is_some() || !is_unchanged && link.live.is_some() {
            self.verdict.dependents.push(Dependent {
                namespace: object.namespace().into(),
                kind: object.kind.name(),
                name: object.name().into(),
                field: json::field(&site.pointer),
                in_release: matches!(link.place, Place::Kept | Place::Added),
                old_selector,
                new_selector,
                before: pods(&passage, link.live.as_ref(), Stage::Before),
                after: pods(&passage, last.as_ref(), Stage::End),
            });
        }
        self.verdict.blockers.extend(blocker);
    }
}
