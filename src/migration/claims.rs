//! Gives a StatefulSet's claims what a new one would get from its changed template. None is ever deleted.

use super::context::Context;
use super::quota;
use super::state::Recording;
use crate::api::{ExistingClaims, Reason, StatefulSetChange};
use crate::engine::{Blocker, Progress, View, Write, apply};
use crate::labels::Selector;
use crate::migration::handover::successor;
use crate::object::json::at;
use crate::object::{ANNOTATIONS, Kind, LABELS, Object};
use crate::workload::quantity;
use crate::workload::stateful::{CLAIM_TEMPLATES, STORAGE, map_at, name_of};

const MOST_LISTED: usize = 50;
/// Past this, a number in a name is more likely the date of a copy.
const MOST_SCALED_AWAY: i64 = 10_000;

/// Those of every ordinal, whether or not it has a pod.
fn claims_of<'a>(view: &'a View, set: &Object, template: &str) -> Progress<Vec<&'a Object>> {
    let prefix = format!("{template}-{}-", set.name());
    let plausible =
        set.count("/spec/ordinals/start").saturating_add(set.replicas()).saturating_add(MOST_SCALED_AWAY);
    let is_its = |claim: &&Object| {
        let ordinal = claim
            .name()
            .strip_prefix(&prefix)
            .and_then(|text| text.parse::<u32>().ok().filter(|n| n.to_string() == text));
        ordinal.is_some_and(|n| i64::from(n) < plausible) && !claim.is_deleting()
    };
    Ok(view.list(Kind::PersistentVolumeClaim, Selector::everything())?.iter().filter(is_its).collect())
}

/// What is still to do to the claims of `old` for them to fit `new`, and whether it makes one larger.
pub fn edits(
    view: &View,
    old: &Object,
    new: &Object,
    change: &StatefulSetChange,
) -> Progress<Vec<(Write, bool)>> {
    let mut writes = Vec::new();
    for (before, after) in old.items(CLAIM_TEMPLATES).iter().zip(new.items(CLAIM_TEMPLATES)) {
        let [had, has] = [(before, old), (after, new)].map(|(template, set)| {
            let mut labels = map_at(template, LABELS);
            labels.extend(set.selector().match_labels);
            (labels, map_at(template, ANNOTATIONS))
        });
        let is_resized =
            change.claim_templates.iter().any(|one| one.name == name_of(after) && one.storage.is_some());
        for claim in claims_of(view, old, name_of(before))? {
            let grows = is_resized && quantity(claim.at(STORAGE)) < quantity(at(after, STORAGE));
            let write = Write::edit(claim, |claim| {
                had.0
                    .keys()
                    .chain(has.0.keys())
                    .for_each(|key| claim.set_label(key, has.0.get(key).map(String::as_str)));
                let changed =
                    had.1.keys().chain(has.1.keys()).filter(|key| had.1.get(*key) != has.1.get(*key));
                changed.for_each(|key| claim.set_annotation(key, has.1.get(key).map(String::as_str)));
                if grows {
                    claim.set(STORAGE, at(after, STORAGE).clone());
                }
            });
            writes.extend(write.map(|write| (write, grows)));
        }
    }
    Ok(writes)
}

fn pending(cx: &Context) -> Progress<Vec<(Write, bool)>> {
    match cx
        .snapshot
        .targets
        .first()
        .zip(cx.snapshot.stateful_set.as_ref())
        .filter(|_| cx.snapshot.updates_claims())
    {
        Some((target, change)) => {
            edits(cx.view, &cx.snapshot.source, &successor(cx.snapshot, 0, target), change)
        }
        None => Ok(Vec::new()),
    }
}

/// The first of these that the server refuses.
pub fn refusal(view: &View, edits: &[(Write, bool)]) -> Progress<Option<Blocker>> {
    let part = |growing: bool| {
        Vec::from_iter(
            edits.iter().filter(|(_, grows)| *grows == growing).map(|(write, _)| write.clone().unguarded()),
        )
    };
    let cannot_grow = |refused: Blocker| {
        if refused.reason == Reason::QuotaExceeded {
            return refused;
        }
        let said =
            refused.message.lines().next().and_then(|line| line.split(". ").next()).unwrap_or_default();
        Reason::ClaimCannotGrow.because(format!(
            "{said}. A claim grows only if it is bound and its storage class has allowVolumeExpansion. See to that, or delete this migration and make it with existingClaims: Keep."
        ))
    };
    let mut growth = Vec::new();
    for write in part(true) {
        let mut claims = view.list(Kind::PersistentVolumeClaim, Selector::everything())?.iter();
        growth.extend(claims.find(|claim| claim.name() == write.name).and_then(|claim| {
            let more = quantity(write.at(STORAGE))?.checked_sub(quantity(claim.at(STORAGE))?)?;
            Some((claim.text("/spec/storageClassName"), more))
        }));
    }
    let (together, alone) = (quota::storage_blocker(view, &growth)?, view.objections(&part(true))?);
    Ok(together
        .into_iter()
        .chain(alone.into_iter().map(cannot_grow))
        .chain(view.objections(&part(false))?)
        .next())
}

pub fn blocker(cx: &Context) -> Progress<Option<Blocker>> {
    refusal(cx.view, &pending(cx)?)
}

/// What the change leaves as it is.
pub fn notes(cx: &Context) -> Vec<String> {
    let (source, Some(change)) = (&cx.snapshot.source, &cx.snapshot.stateful_set) else { return Vec::new() };
    let claims = match change.existing_claims {
        ExistingClaims::Keep => "the claims that exist keep their size, and only new ones get the template's",
        ExistingClaims::Update => "the claims that exist grow too, which their storage class must allow",
    };
    let grows = change.claim_templates.iter().any(|one| one.storage.is_some());
    change.subdomain_note(source).into_iter().chain(grows.then(|| claims.into())).collect()
}

pub fn update(cx: &Context) -> Recording {
    // Growth can't be taken back, so it is only for the StatefulSet that was asked for.
    if cx.successors()?.contains(&None) {
        return Ok(());
    }
    let mut edits = pending(cx)?;
    if let Some(blocker) = refusal(cx.view, &edits)? {
        if !cx.wants_out() && !cx.automatic {
            return Err(blocker.into());
        }
        // The template has changed, so neither an abort nor the client's upgrade may wait for a claim.
        edits.clear();
    }
    apply(edits.into_iter().map(|(write, _)| write))?;
    let (source, mut growing) = (&cx.snapshot.source, Vec::new());
    for template in source.items(CLAIM_TEMPLATES) {
        let is_short = |claim: &&Object| {
            quantity(claim.at("/status/capacity/storage"))
                .is_some_and(|has| Some(has) < quantity(claim.at(STORAGE)))
        };
        growing.extend(
            claims_of(cx.view, source, name_of(template))?
                .into_iter()
                .filter(is_short)
                .map(|claim| claim.name().to_string()),
        );
    }
    growing.truncate(MOST_LISTED);
    cx.amend(|snapshot| snapshot.growing_claims = growing)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::memory::{Memory, object};
    use crate::migration::testing::Story;

    #[test]
    fn no_claim_grows_for_a_successor_that_is_gone_and_a_late_refusal_holds_up_no_abort() {
        let sized = |size| json!({"spec": {"resources": {"requests": {"storage": size}}}});
        let claim = |name, size| object(Kind::PersistentVolumeClaim, name, "app=web", sized(size));
        let templates = |size| json!({"spec": {"volumeClaimTemplates": [claim("data", size).into_json()]}});
        let growth = json!({"statefulSet": {"claimTemplates": [{"name": "data", "storage": "2Gi"}], "existingClaims": "Update"}});
        let story = Story::of(Kind::StatefulSet, "app=web", "InPlace");
        let old = story.source().with(templates("1Gi"));
        let story = story.and([old.clone(), claim("data-web-0", "1Gi")]).with_spec(growth).started();
        let swapped =
            |size| story.and([old.clone().with(templates(size)).with(json!({"metadata": {"uid": "new"}}))]);
        let mut refused = swapped("2Gi");
        refused.cluster.refuses.push("patch PersistentVolumeClaim data-web-0");
        for (story, expected) in [
            (swapped("2Gi"), "patch PersistentVolumeClaim data-web-0"),
            (swapped("1Gi"), "done"),
            (refused.with_spec(json!({"mode": "Abort"})), "done"),
            (refused, "ClaimCannotGrow"),
        ] {
            assert_eq!(story.outcome(update), expected);
        }
    }

    #[test]
    fn each_ordinals_claim_gets_what_a_new_one_would_and_none_shrinks() {
        let sized = |size| json!({"spec": {"resources": {"requests": {"storage": size}}}});
        let set = |selector: &str, labels, size| {
            let template = object(Kind::PersistentVolumeClaim, "data", labels, sized(size)).into_json();
            let spec = json!({"selector": {"matchLabels": crate::labels::parse(selector)}, "volumeClaimTemplates": [template]});
            object(Kind::StatefulSet, "db", "", json!({"spec": spec}))
        };
        let (old, new) = (set("app=db", "v=1,old=yes", "1Gi"), set("name=db", "v=2", "2Gi"));
        let change = StatefulSetChange::between(&old, &new).unwrap().unwrap();
        let (before, after) = ("app=db,mine=too,old=yes,v=1", "mine=too,name=db,v=2");
        for (name, size, expected) in [
            ("data-db-0", "1Gi", (after, "2Gi")),
            ("data-db-17", "5Gi", (after, "5Gi")),
            ("data-db-replica-0", "1Gi", (before, "1Gi")),
            ("data-db-01", "1Gi", (before, "1Gi")),
            ("data-db-20260115", "1Gi", (before, "1Gi")),
        ] {
            let cluster = Memory::of([object(Kind::PersistentVolumeClaim, name, before, sized(size))]);
            let step = |view: &View| -> Progress {
                apply(edits(view, &old, &new, &change)?.into_iter().map(|(write, _)| write))
            };
            let cluster = if cluster.run(step).is_ok() { cluster } else { cluster.patched(step) };
            let claim = cluster.get(Kind::PersistentVolumeClaim, name);
            assert_eq!((Selector::from(claim.labels()).to_string().as_str(), claim.text(STORAGE)), expected);
            assert!(cluster.run(step).is_ok());
        }
    }
}
