//! The labels that running pods get before a release is applied, so that its selectors find them at once.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::lineup::Member;
use super::passage::{Link, Passage};
use crate::labels::{Change, Cohort, Fate, Labels, Selector, Stage};

/// What the release's selectors ask of one workload's running pods.
#[derive(Default)]
struct Needs {
    selectors: Vec<Selector>,
    /// Without a migration they would drop out of one until the rollout has replaced them.
    is_urgent: bool,
}

fn needs(links: &[Link], cohorts: &[Cohort], members: &[Member]) -> HashMap<String, Needs> {
    let mut all = HashMap::<_, Needs>::new();
    for link in links {
        let Some(wanted) = link.wanted.as_ref().filter(|wanted| wanted.expression.is_none()) else {
            continue;
        };
        let passage = Passage::new(link, cohorts, members);
        let (end, is_empty) =
            (passage.effect(&wanted.selector, Stage::End), link.live.is_some() && passage.had().is_empty());
        for cohort in end.kept.into_iter().chain(end.gained) {
            let has_it_throughout = link.continues(cohort);
            let needs = all.entry(cohort.maker.clone()).or_default();
            // Where the pods are only to join, no label of theirs gets the next version's value for it.
            let is_asked = |key: &String| has_it_throughout || is_empty || !cohort.before.contains_key(key);
            needs.selectors.push(wanted.selector.only(is_asked));
            let is_covered = cohort.is_in(&wanted.selector, Stage::Before)
                || cohort.is_covered(&wanted.alternatives, Stage::Before);
            needs.is_urgent |= has_it_throughout && cohort.pods > 0 && !is_covered;
        }
    }
    all
}

fn apply_changes(cohorts: &mut [Cohort], members: &[Member]) {
    let changes =
        HashMap::<_, _>::from_iter(members.iter().filter_map(|m| Some((&m.title, m.change.as_ref()?))));
    for cohort in cohorts.iter_mut().filter(|cohort| cohort.fate != Fate::Arrives) {
        cohort.after =
            vec![changes.get(&cohort.maker).map_or(cohort.before.clone(), |c| c.apply(&cohort.before))];
    }
}

/// For each CronJob, and each workload that goes, the labels that keep it in the selectors which move on.
fn borrowed_labels(links: &[Link], cohorts: &[Cohort], members: &[Member]) -> BTreeMap<String, Labels> {
    let mut all = BTreeMap::<_, Labels>::new();
    for link in links {
        let passage = Passage::new(link, cohorts, members);
        let Some(live) = &link.live else { continue };
        let successors = link.wanted.as_ref().map(|wanted| passage.effect(&wanted.selector, Stage::End));
        // Where other pods that run already take over, the switch is meant.
        let successors =
            successors.filter(|end| end.gained.is_empty()).map(|end| end.arriving).unwrap_or_default();
        if successors.is_empty() && passage.disturbers().is_empty() {
            continue;
        }
        let [translation, ..] = passage.translations(live);
        let goal = link.wanted.as_ref().map_or(translation, |wanted| wanted.selector.clone());
        let soon = passage.effect(&goal, Stage::Migrated);
        for cohort in soon.lost {
            let lender = match passage.member(&cohort.maker) {
                Some(member) if cohort.fate == Fate::Goes && !member.is_in_doubt => {
                    soon.kept.first().or(successors.first()).and_then(|heir| heir.after.first())
                }
                Some(member) if !member.is_workload() && member.wanted.is_some() => {
                    cohort.labels(Stage::End).first()
                }
                _ => None,
            };
            let Some(lender) = lender.filter(|labels| goal.matches(labels)) else { continue };
            let missing = goal.keys().filter(|key| !goal.admits(key, cohort.before.get(*key)));
            let lent = missing.filter_map(|key| Some((key.clone(), lender.get(key)?.clone())));
            all.entry(cohort.maker.clone()).or_default().extend(lent);
        }
    }
    all
}

/// Those that go, and whose borrowed labels would take them into a selector that never had them.
fn intruders(links: &[Link], cohorts: &[Cohort]) -> HashSet<String> {
    let intrudes = |cohort: &Cohort, link: &Link| {
        let mut sites = link.wanted.iter().chain(&link.live);
        !link.continues(cohort) && link.sees(cohort) && sites.any(|site| cohort.joins(&site.selector))
    };
    let going =
        cohorts.iter().filter(|cohort| cohort.fate == Fate::Goes && cohort.changes_by(Stage::Migrated));
    going.filter(|cohort| links.iter().any(|link| intrudes(cohort, link))).map(|c| c.maker.clone()).collect()
}

/// What decides, besides the selectors, whether a workload is migrated.
pub struct Leave<'a> {
    /// The kinds and names of those whose manifest the server will refuse anyway.
    pub refused: &'a [String],
    /// Whether each difference in the labels is to be migrated, because no deploy follows.
    pub all_labels: bool,
}

/// Gives each member its change, and each cohort the labels that follow from that. `may_migrate` is asked about
/// each one that the upgrade would pass without.
pub fn decide(
    members: &mut [Member],
    cohorts: &mut [Cohort],
    links: &[Link],
    leave: &Leave,
    mut may_migrate: impl FnMut(&str) -> bool,
) {
    let mut needs = needs(links, cohorts, members);
    for member in members.iter_mut().filter(|m| m.is_workload() && !leave.refused.contains(&m.title)) {
        let Some(update) = member.update() else { continue };
        let Needs { selectors, is_urgent } = needs.remove(&member.title).unwrap_or_default();
        let mut change = update.label_change(&selectors);
        if member.is_renamed() {
            // Helm 3 removes no label from an object that it takes over.
            let wanted = update.new.template_labels();
            change.new.retain(|key, _| wanted.contains_key(key));
        }
        let is_needed = update.must_recreate() || member.is_renamed();
        let is_useful = !change.is_empty() && (is_urgent || leave.all_labels);
        member.change = (is_needed || is_useful && may_migrate(&member.title)).then_some(change);
    }
    apply_changes(cohorts, members);

    let borrowed = borrowed_labels(links, cohorts, members);
    for member in members.iter_mut() {
        let (Some(live), Some(lent)) = (member.live, borrowed.get(&member.title)) else { continue };
        let (old, own) = (live.template_labels(), live.selector());
        let changed = lent.iter().filter(|(key, value)| !own.admits(key, Some(value)));
        let selector = Selector::from(Labels::from_iter(changed.map(|(k, v)| (k.clone(), v.clone()))))
            .completed_by(&own);
        let change = Change { new: old.clone().into_iter().chain(lent.clone()).collect(), old, selector };
        member.change = (!change.is_empty() && may_migrate(&member.title)).then_some(change);
    }
    apply_changes(cohorts, members);
    let intruders = intruders(links, cohorts);
    members
        .iter_mut()
        .filter(|member| intruders.contains(&member.title))
        .for_each(|member| member.change = None);
    apply_changes(cohorts, members);
}
