//! What the upgrade itself would do to a dependent, however well the migrations go.

use std::collections::HashMap;

use crate::dependents::kinds::Site;
use crate::labels::{Cohort, Fate, Labels, Operator, Selector, Stage, effect};
use crate::object::json::{self, items};
use crate::object::{Kind, Object};
use crate::release::Named;
use crate::release::passage::{Passage, Place, listed, makers};
use crate::workload::POD_SPEC;

fn asked(selector: &Selector) -> impl Iterator<Item = (&String, &String)> {
    let lists = selector.match_expressions.iter().filter(|term| term.operator == Operator::In);
    let listed = lists.flat_map(|term| term.values.iter().map(move |value| (&term.key, value)));
    selector.match_labels.iter().chain(listed)
}

/// Whether some pod has this label at that stage.
fn is_in_use(passage: &Passage, (key, value): (&String, &String), stage: Stage) -> bool {
    passage
        .cohorts
        .iter()
        .flat_map(|cohort| cohort.labels(stage))
        .any(|labels| labels.get(key) == Some(value))
}

/// How the selector that it ends on fails pods that stay. It completes "the selector ...".
fn mistake(passage: &Passage, last: &Site) -> Option<String> {
    let (selector, live) = (&last.selector, passage.link.live.as_ref());
    // A new one is held against the pods that it would have today.
    let from = live.map_or(selector, |live| &live.selector);
    let mut end = effect(passage.cohorts.iter().copied(), from, selector, Stage::End);
    end.lost.retain(|cohort| !cohort.is_covered(&last.alternatives, Stage::End));
    let is_empty = end.kept.is_empty() && end.gained.is_empty() && end.arriving.is_empty();
    let unused = Vec::from_iter(asked(selector).filter(|label| !is_in_use(passage, *label, Stage::End)));
    let Some(first) = end.lost.iter().min_by_key(|cohort| (&cohort.maker, cohort.before.len())) else {
        let (key, value) =
            unused.first().filter(|_| live.is_none() && is_empty && last.alternatives.is_empty())?;
        return is_about_a_migration(passage, selector)
            .then(|| format!("asks for {key}={value}, which no pod will have"));
    };
    let is_new = |label: &&(&String, &String)| live.is_some() && !asked(from).any(|known| known == **label);
    let fault = match (
        unused.iter().find(|label| is_in_use(passage, **label, Stage::Before)),
        unused.iter().find(is_new),
    ) {
        (Some((key, value)), _) => {
            format!("still asks for {key}={value}, which the release takes off the pods")
        }
        (_, Some((key, value))) => format!("asks for {key}={value}, which no pod will have"),
        _ if is_empty => "will match no pods".into(),
        _ => return None,
    };
    // A peer that moves to pods which this release doesn't have is a revocation.
    let is_revoked =
        !last.alternatives.is_empty() && end.lost.iter().all(|cohort| !cohort.changes_by(Stage::End));
    let labels = Selector::from(first.labels(Stage::End).first()?.clone());
    (!is_revoked).then(|| format!("{fault}, so it would lose {}. Those pods will have {labels}", first.maker))
}

/// Whether it asks for some of the labels that a migration brings.
fn is_about_a_migration(passage: &Passage, selector: &Selector) -> bool {
    let brings = |cohort: &Cohort, after: &Labels, (key, value): (&String, &String)| {
        let (old, new) = (cohort.before.get(key), after.get(key));
        new != old && (new == Some(value) || new.is_some() && old.is_none())
    };
    let mut cohorts = passage.cohorts.iter();
    cohorts.any(|c| c.after.iter().any(|after| asked(selector).any(|label| brings(c, after, label))))
}

/// No pod is ready before its probes begin.
fn probe_delay(workload: &Object) -> Option<i64> {
    let probes = items(workload.at(POD_SPEC), "/containers")
        .iter()
        .flat_map(|c| [&c["startupProbe"], &c["readinessProbe"]]);
    probes.filter_map(|probe| probe["initialDelaySeconds"].as_i64()).max().filter(|seconds| *seconds > 0)
}

/// Completes "likely for ...".
fn likely_gap(passage: &Passage, starting: &[&Cohort], start_seconds: &HashMap<String, i64>) -> String {
    let seen = passage.had().into_iter().filter_map(|cohort| start_seconds.get(&cohort.maker)).min();
    let delays = starting.iter().map(|cohort| probe_delay(passage.member(&cohort.maker)?.wanted.as_ref()?));
    match (seen.map(|seconds| (*seconds).max(1)), delays.min().flatten()) {
        (Some(seen), delay) if Some(seen) >= delay => {
            format!("about {seen} s, which is what its present pods took to start")
        }
        (_, Some(delay)) => format!("at least {delay} s, which is the delay of the new pods' probes"),
        _ => "5 to 30 s, as long as a pod takes to pull its image and start".into(),
    }
}

/// A Service that serves now, and for a while or for good would not.
fn outage(passage: &Passage, last: &Site, start_seconds: &HashMap<String, i64>) -> Option<String> {
    let (service, had, end) =
        (&passage.link.object, passage.had(), passage.effect(&last.selector, Stage::End));
    let at_last = [end.kept.as_slice(), &end.gained, &end.arriving].concat();
    if at_last.iter().all(|cohort| cohort.pods == 0) && end.gone.iter().any(|cohort| cohort.pods > 0) {
        let gone = listed(&makers(end.gone));
        return Some(format!(
            "{service} would be left with no pods, because the release removes {gone}. Remove the Service too, or keep {gone}."
        ));
    }
    let serves_throughout =
        |cohort: &&Cohort| cohort.ready > 0 && cohort.is_in(&last.selector, Stage::Migrated);
    if at_last.is_empty()
        || had.iter().all(|cohort| cohort.ready == 0)
        || at_last.iter().any(serves_throughout)
    {
        return None;
    }
    let (new, gap) = (listed(&makers(at_last.iter().copied())), likely_gap(passage, &at_last, start_seconds));
    let is_replaced = |c: &&&Cohort| {
        c.fate == Fate::Stays && c.maker.starts_with("Deployment ") && new.starts_with("Deployment ")
    };
    let rename = had.iter().find(is_replaced).map_or(String::new(), |old| {
        format!(
            " If the release only renames {} and your deploy prunes it, pass --removed {}.",
            old.maker,
            Named::argument(&old.maker)
        )
    });
    Some(format!(
        "{service} would have no ready pod until {new} has started one, likely for {gap}. Start those pods in one release, and let the Service leave {} in the next.{rename}",
        listed(&makers(had))
    ))
}

/// A dependent's only selector, which its manifest no longer has.
fn vanished(passage: &Passage) -> Option<String> {
    let (link, had) = (passage.link, passage.had());
    let live = link
        .live
        .as_ref()
        .filter(|live| !live.selector.is_empty() && !json::field(&live.pointer).contains('['))?;
    (link.place == Place::Kept && link.wanted.is_none() && !had.is_empty()).then(|| {
        format!(
            "{} selects the pods of {} by {}, and the release has no selector there. Put it back.",
            link.object,
            listed(&makers(had)),
            json::field(&live.pointer)
        )
    })
}

/// With its cure. `last` is the selector that the dependent ends on.
pub fn find(passage: &Passage, last: Option<&Site>, start_seconds: &HashMap<String, i64>) -> Option<String> {
    let Some(last) = last else { return vanished(passage) };
    let (object, field) = (&passage.link.object, json::field(&last.pointer));
    if last.expression.is_some() {
        return None;
    }
    match mistake(passage, last) {
        Some(fault) => {
            Some(format!("{object} would stop selecting its pods: {field} {fault}. Correct that selector."))
        }
        None => outage(passage, last, start_seconds).filter(|_| object.kind == Kind::Service),
    }
}
