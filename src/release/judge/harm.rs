//! What the upgrade itself would do to a dependent, however well the migrations go.

use super::outage::Serving;
use crate::dependents::kinds::Site;
use crate::labels::{Cohort, Labels, Operator, Selector, Stage, effect};
use crate::object::{Kind, json};
use crate::release::passage::{Passage, Place, listed, makers};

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
        let has_a_predecessor = passage.link.replaced.iter().any(|old| {
            passage
                .cohorts
                .iter()
                .any(|cohort| cohort.is_in(old, Stage::Before) && !cohort.labels(Stage::End).is_empty())
        });
        return (has_a_predecessor || is_about_a_migration(passage, selector))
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
        after.get(key) == Some(value) && cohort.before.get(key) != Some(value)
    };
    let mut cohorts = passage.cohorts.iter();
    cohorts.any(|c| c.after.iter().any(|after| asked(selector).any(|label| brings(c, after, label))))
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
pub fn find(passage: &Passage, last: Option<&Site>, serving: &Serving) -> Option<String> {
    let Some(last) = last else { return vanished(passage) };
    let (object, field) = (&passage.link.object, json::field(&last.pointer));
    if last.expression.is_some() {
        return None;
    }
    match mistake(passage, last) {
        Some(fault) if passage.link.live.is_none() => {
            Some(format!("{object} would select no pod: {field} {fault}. Correct that selector."))
        }
        Some(fault) => {
            Some(format!("{object} would stop selecting its pods: {field} {fault}. Correct that selector."))
        }
        None => (object.kind == Kind::Service).then(|| serving.outage(passage, &last.selector))?,
    }
}
