//! A migration in Git is applied again for ever, and to other clusters too. This tells when it is not meant for the
//! workload as it is.

use std::time::Duration;

use super::state::Input;
use crate::api::{Mode, Phase, Reason, Spec, Status};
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

/// Every migration that `is_linked` leads to from this one, by any number of steps.
fn line<'a>(
    spec: &Spec,
    all: &[&'a Object],
    is_linked: impl Fn(&Spec, &Spec) -> bool,
) -> Vec<(&'a Object, Spec)> {
    let mut rest = Vec::from_iter(all.iter().filter_map(|one| Some((*one, Spec::read(one).ok()?))));
    let mut found = Vec::from_iter(rest.extract_if(.., |(_, next)| is_linked(spec, next)));
    let mut visited = 0;
    while let Some((_, last)) = found.get(visited).cloned() {
        found.extend(rest.extract_if(.., |(_, next)| is_linked(&last, next)));
        visited += 1;
    }
    found
}

/// One that has yet to bring the workload towards this one's start. An aborted one may be tried again.
fn forerunner<'a>(spec: &Spec, all: &[&'a Object], view: &View) -> Progress<Option<&'a Object>> {
    let open =
        Vec::from_iter(all.iter().copied().filter(|one| Status::from(*one).phase != Some(Phase::Complete)));
    for (migration, earlier) in
        line(spec, &open, |later, earlier| earlier != spec && leads_to(earlier, later))
    {
        let source = view.get(earlier.workload_ref.kind.into(), &earlier.workload_ref.name)?;
        if Status::from(migration).step.is_some()
            || source.is_some_and(|source| earlier.starts_from(&source.selector()))
        {
            return Ok(Some(migration));
        }
    }
    Ok(None)
}

/// Whether later migrations lead from this one's result to a workload as it is now.
fn is_superseded(spec: &Spec, all: &[&Object], view: &View) -> Progress<bool> {
    let later = line(spec, all, |earlier, later| later.from.is_some() && leads_to(earlier, later));
    let results = together(
        later.iter().map(|(_, later)| view.get(later.workload_ref.kind.into(), later.final_name())),
    )?;
    let is_present = |((_, later), result): (&(&Object, Spec), Option<&Object>)| {
        result.is_some_and(|result| {
            later.selector.as_ref().is_none_or(|selector| *selector == result.selector())
        })
    };
    Ok(later.iter().zip(results).any(is_present))
}

/// Whether nothing of the workload is here, not even under a name that the migration has misspelt.
fn is_not_installed(spec: &Spec, view: &View) -> Progress<bool> {
    let kind = spec.workload_ref.kind.into();
    let is_meant = |other: &Object| spec.from.is_some() && spec.starts_from(&other.selector());
    Ok(together(spec.sources().map(|name| view.get(kind, name)))?.iter().all(Option::is_none)
        && !view.outlines(kind)?.iter().any(is_meant))
}

/// For one that has not started. One that a person has applied stalls instead, as it may have a mistake.
pub fn is_absent(input: &Input, view: &View, blockers: &[Blocker]) -> Progress<bool> {
    use Reason::{MigrationInProgress, SourceDiffers, WorkloadNotFound};
    let (spec, reason) = (input.spec, blockers.first().map(|blocker| blocker.reason));
    let is_out_of_turn = matches!(reason, Some(MigrationInProgress | SourceDiffers | WorkloadNotFound));
    let Some(since) = input.tracked_since.filter(|_| spec.mode == Mode::Run && is_out_of_turn) else {
        return Ok(false);
    };
    let all = Vec::from_iter(view.list(Kind::SelectorMigration, Selector::everything())?);
    if let Some(earlier) = forerunner(spec, &all, view)? {
        return Err(Halt::Wait(format!("{earlier}, which comes before it")));
    }
    if reason == Some(MigrationInProgress) {
        return Ok(false);
    }
    let is_moot = is_superseded(spec, &all, view)? || is_not_installed(spec, view)?;
    match u64::try_from(since + GRACE_SECONDS - input.now.as_second()) {
        Ok(left @ 1..) => {
            Err(Halt::Sleep("the other migrations of its commit".into(), Duration::from_secs(left)))
        }
        _ => Ok(is_moot),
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
    fn it_ends_only_where_the_workload_is_absent_or_known_to_be_further_on() {
        // The Deployment web has app=web.
        for (own, others, age, expected) in [
            ("web web new", vec![], Some(60), Some(false)),
            ("web a b", vec!["web b c", "web c web"], Some(60), Some(true)),
            ("web a b", vec!["web b web"], Some(3), None),
            ("web a b", vec!["web b web"], None, Some(false)),
            ("web wbe new", vec![], Some(60), Some(false)),
            ("gone a b", vec!["gone b c"], Some(60), Some(true)),
            ("wbe web new", vec![], Some(60), Some(false)),
            ("web b c", vec!["web web b"], Some(60), None),
            ("web c d", vec!["web b c", "web web b"], Some(60), None),
            ("web b c", vec!["web web x"], Some(60), Some(false)),
            ("web b c", vec!["web c b"], Some(60), Some(false)),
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
