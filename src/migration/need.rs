//! A migration in Git is applied again for ever, and to other clusters too. This tells when it is not meant for the
//! workload as it is.

use std::time::Duration;

use serde::Deserialize;

use super::state::Input;
use crate::api::{Mode, Reason, Spec, Status};
use crate::engine::{Blocker, Halt, Progress, View, together};
use crate::labels::Selector;
use crate::object::{Kind, Object};

/// For the tool to create the other migrations of the same commit.
const GRACE_SECONDS: i64 = 10;

/// Whether `earlier` leaves what `later` starts from.
fn leads_to(earlier: &Spec, later: &Spec) -> bool {
    let name = &later.workload_ref.name;
    earlier.workload_ref.kind == later.workload_ref.kind
        && (earlier.final_name() == name || earlier.targets.iter().any(|target| target.name == *name))
        && earlier.selector.as_ref().is_none_or(|selector| later.starts_from(selector))
}

/// An unfinished migration that can run, and after which, or after whose successors, this one could.
fn forerunner<'a>(spec: &Spec, view: &'a View) -> Progress<Option<&'a Object>> {
    let all = view.list(Kind::SelectorMigration, Selector::everything())?.iter();
    let unfinished = all.filter(|one| !Status::from(*one).is_finished());
    let mut rest =
        Vec::from_iter(unfinished.filter_map(|one| Some((one, Spec::deserialize(one.at("/spec")).ok()?))));
    let mut line = vec![spec.clone()];
    while let Some(later) = line.pop() {
        for (migration, earlier) in
            Vec::from_iter(rest.extract_if(.., |(_, earlier)| leads_to(earlier, &later)))
        {
            let source = view.get(earlier.workload_ref.kind.into(), &earlier.workload_ref.name)?;
            if Status::from(migration).step.is_some()
                || source.is_some_and(|source| earlier.starts_from(&source.selector()))
            {
                return Ok(Some(migration));
            }
            line.push(earlier);
        }
    }
    Ok(None)
}

/// For one that has not started. One that a person has applied stalls instead, as it may have a mistake.
pub fn is_absent(input: &Input, view: &View, blockers: &[Blocker]) -> Progress<bool> {
    let (spec, kind) = (input.spec, input.spec.workload_ref.kind.into());
    let Some(since) = input.tracked_since.filter(|_| spec.mode == Mode::Run) else { return Ok(false) };
    let is_beside_the_point = match blockers.first().map(|blocker| blocker.reason) {
        Some(Reason::SourceDiffers) => true,
        Some(Reason::WorkloadNotFound) => {
            let is_meant = |other: &Object| spec.from.is_some() && spec.starts_from(&other.selector());
            together(spec.sources().map(|name| view.get(kind, name)))?.iter().all(Option::is_none)
                && !view.outlines(kind)?.iter().any(is_meant)
        }
        _ => false,
    };
    if !is_beside_the_point {
        return Ok(false);
    }
    if let Some(earlier) = forerunner(spec, view)? {
        return Err(Halt::Wait(format!("{earlier}, which comes before it")));
    }
    match u64::try_from(since + GRACE_SECONDS - input.now.as_second()) {
        Ok(left @ 1..) => {
            Err(Halt::Sleep("any migration that comes before it".into(), Duration::from_secs(left)))
        }
        _ => Ok(true),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::WorkloadKind;
    use crate::migration::testing::Story;

    /// `NAME FROM TO`, each of the last two a value of the label `app`.
    fn step(text: &str) -> Spec {
        let [name, from, to] = text.split(' ').collect::<Vec<_>>()[..] else { panic!("{text}") };
        let [from, selector] = [from, to].map(|value| Some(Selector::label("app", value)));
        Spec { from, selector, ..Spec::of(WorkloadKind::Deployment, name) }
    }

    #[test]
    fn it_ends_only_where_nothing_can_bring_the_workload_to_its_start() {
        // The Deployment web has app=web.
        for (own, others, age, expected) in [
            ("web web new", vec![], Some(60), Some(false)),
            ("web old older", vec![], Some(60), Some(true)),
            ("web old older", vec![], Some(3), None),
            ("web old older", vec![], None, Some(false)),
            ("gone a b", vec!["gone b c"], Some(60), Some(true)),
            ("wbe web new", vec![], Some(60), Some(false)),
            ("web b c", vec!["web web b"], Some(60), None),
            ("web c d", vec!["web b c", "web web b"], Some(60), None),
            ("web b c", vec!["web web x"], Some(60), Some(true)),
            ("web b c", vec!["web c b"], Some(60), Some(true)),
        ] {
            let all = others
                .iter()
                .chain([&own])
                .map(|text| step(text).resource(&text.replace(' ', "-"), Some("shop")));
            let story = Story::in_place("app=any").with_spec(json!(step(own))).and(all);
            let input = Input { tracked_since: age.map(|age: i64| -age), ..story.input() };
            let blockers = story.assessment().blockers;
            let answer = story.cluster.run(|view| is_absent(&input, view, &blockers));
            assert_eq!(answer.ok(), expected, "{own} beside {others:?}");
        }
    }
}
