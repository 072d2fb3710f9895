//! Migrations that could disturb each other go one at a time, in the order of their locks. Those of one
//! release start together or not at all.

use super::context::Context;
use super::state::{Input, Snapshot, stored};
use super::{quota, selectors};
use crate::api::{Phase, Reason, Release, Status, keys};
use crate::engine::{Progress, View, migration_of, until};
use crate::labels::Selector;
use crate::object::{Kind, Object};

/// Whether a successor of one could adopt what the other has let go of.
fn could_adopt(one: &Snapshot, other: &Snapshot) -> bool {
    let stages = other.targets.iter().flat_map(|target| [&target.change.old, &target.change.new]);
    let mut labels = stages.chain(other.merge.iter().flat_map(|merge| &merge.labels));
    (other.is_deployment() == one.is_deployment() || !other.is_deployment())
        && labels.any(|labels| one.targets.iter().any(|target| target.change.selector.matches(labels)))
}

/// Completes "which ...".
fn clash(ours: &Snapshot, theirs: &Snapshot) -> Option<String> {
    let mut edited = ours.dependents.iter().map(|dependent| &dependent.identity);
    match edited.find(|identity| theirs.dependents.iter().any(|other| other.identity == **identity)) {
        Some(shared) => Some(format!("edits {} {} too", shared.kind, shared.name)),
        None => (could_adopt(ours, theirs) || could_adopt(theirs, ours))
            .then(|| "has an overlapping selector".into()),
    }
}

pub fn await_earlier(cx: &Context) -> Progress {
    for (revision, theirs) in stored::of_earlier(cx.view, cx.token)? {
        // Both would count on the same room, and one would give up history for the lack of it.
        let shared = quota::tight_on_history(cx.view)?.map(|quota| format!("needs room in {quota} too"));
        let (Some(clash), Some(name)) =
            (clash(cx.snapshot, &theirs).or(shared), revision.annotation(keys::MIGRATION_NAME))
        else {
            continue;
        };
        let is_theirs = migration_of(cx.view, revision)?.is_some();
        if is_theirs {
            selectors::rescue(cx)?;
        }
        until(!is_theirs, || format!("SelectorMigration {name}, which {clash}, to end"))?;
    }
    Ok(())
}

pub fn members<'a>(view: &'a View, release: &Release) -> Progress<Vec<&'a Object>> {
    let all = view.list(Kind::SelectorMigration, Selector::everything())?.iter();
    Ok(all.filter(|migration| migration.text("/spec/release/id") == release.id).collect())
}

/// Whether it has a plan that nothing blocks, and has so told the pins to wait for it.
pub fn is_cleared(status: &Status) -> bool {
    let is_unblocked = status.plan.as_ref().is_some_and(|plan| plan.blockers.is_empty());
    status.phase == Some(Phase::Complete) || is_unblocked && status.phase != Some(Phase::Aborted)
}

/// The rest of a release does not start once a part of it has been aborted.
pub fn check_release(input: &Input, view: &View) -> Progress {
    let members = input.spec.release.as_ref().map(|release| members(view, release)).transpose()?;
    let aborted = members.into_iter().flatten().find(|member| member.text("/status/phase") == "Aborted");
    aborted.map_or(Ok(()), |aborted| {
        let message = format!("{aborted}, of the same release, was aborted. Run `reselect migrate -f` again, or delete this migration.");
        Err(Reason::ReleaseInterrupted.because(message).into())
    })
}

/// Passes once a member of a release may start. All but the first few wait on one migration only.
pub fn await_turn(input: &Input, view: &View) -> Progress {
    let Some(release) = &input.spec.release else { return Ok(()) };
    let earlier =
        release.after.as_ref().map(|name| view.get(Kind::SelectorMigration, name)).transpose()?.flatten();
    if let Some(earlier) = earlier {
        let phase = Status::from(earlier).phase;
        // Reading them all would have each woken by every step of the others. An abort comes down the line.
        if phase != Some(Phase::Migrating) {
            check_release(input, view)?;
        }
        return until(phase == Some(Phase::Complete), || format!("{earlier} to be complete"));
    }
    check_release(input, view)?;
    let members = members(view, release)?;
    let missing = i64::from(release.size) - members.len() as i64;
    until(missing <= 0, || {
        format!(
            "{missing} more migrations of its release to be created; run `reselect migrate -f` again, or delete this one"
        )
    })?;
    members.iter().try_for_each(|m| {
        until(is_cleared(&Status::from(*m)), || format!("{m}, of the same release, to be able to start"))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::memory::object;
    use crate::migration::testing::Story;

    #[test]
    fn a_member_follows_the_one_before_it_and_never_starts_after_an_abort() {
        let member = |name, phase| {
            let rest = json!({"spec": {"release": {"id": "r"}}, "status": {"phase": phase}});
            object(Kind::SelectorMigration, name, "", rest)
        };
        let story =
            Story::in_place("app=site").with_spec(json!({"release": {"id": "r", "size": 3, "after": "a"}}));
        let waits = "wait for SelectorMigration a to be complete";
        for (before, beside, expected) in [
            ("Complete", "Migrating", "done"),
            ("Migrating", "Complete", waits),
            ("Blocked", "Complete", waits),
            ("Migrating", "Aborted", waits),
            ("Complete", "Aborted", "ReleaseInterrupted"),
            ("Blocked", "Aborted", "ReleaseInterrupted"),
            ("Aborted", "Complete", "ReleaseInterrupted"),
        ] {
            let story = story.and([member("a", before), member("b", beside)]);
            assert_eq!(story.outcome(|cx| await_turn(cx, cx.view)), expected, "{before}, {beside}");
        }
    }
}
