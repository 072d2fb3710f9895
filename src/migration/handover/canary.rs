//! A ControllerRevision that the first source owns, and that shows what the garbage collector does.
//!
//! It begins with a second owner that doesn't exist. Only a working collector removes that, and without one
//! a hand-over would never end. Later it tells our delete, which orphans it, from a user's, which takes it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;

use crate::api::{Reason, keys};
use crate::engine::{Progress, Propagation, Write, apply, until, until_time};
use crate::migration::context::Context;
use crate::migration::state::{Recording, end_with};
use crate::object::Object;

const PATIENCE_SECONDS: i64 = 30;
/// The finalizer of a deletion in the foreground. It stays until the canary has gone.
const CASCADING: &str = "foregroundDeletion";

pub(super) fn missing_owner(cx: &Context) -> OwnerReference {
    OwnerReference { uid: format!("00000000-0000-0000-0000-00{}", cx.token), ..cx.snapshot.source.as_owner() }
}

fn wanted(cx: &Context) -> Object {
    let source = OwnerReference { block_owner_deletion: Some(true), ..cx.snapshot.source.as_owner() };
    let mut canary = Object::named(cx.view.records(), &format!("reselect-canary-{}", cx.token));
    canary.set("/revision", 1);
    canary.set("/data", serde_json::Map::new());
    canary.set_label(keys::MIGRATION, Some(cx.token));
    canary.set_owners(vec![source, missing_owner(cx)]);
    canary
}

pub fn find<'a>(cx: &Context<'a>) -> Progress<Option<&'a Object>> {
    cx.view.get(cx.view.records(), wanted(cx).name())
}

pub fn has_proved(cx: &Context) -> Progress<bool> {
    Ok(!cx.snapshot.anchored || find(cx)?.is_some_and(|canary| !canary.is_owned_by(&missing_owner(cx).uid)))
}

/// Passes once the garbage collector has shown that it works.
pub fn prove(cx: &Context) -> Progress {
    cx.live_sources()?;
    if has_proved(cx)? {
        return Ok(());
    }
    let Some(canary) = find(cx)? else {
        return apply([Write::create(wanted(cx))]);
    };
    let began = canary.text("/metadata/creationTimestamp").parse::<Timestamp>().unwrap_or(cx.now);
    let end = (began.as_second() + PATIENCE_SECONDS).saturating_mul(1000);
    let what = || "the garbage collector to show that it works".into();
    // The collector mostly acts within a second, and the driver lingers only in a wait that has no time.
    until(cx.now.as_second() > began.as_second() + 1, what)?;
    until_time(end, cx.now, what)?;
    Err(Reason::GarbageCollectorStuck
        .because(format!(
            "the garbage collector has not acted on {canary}, and the hand-over would wait for it too. See the log of kube-controller-manager; a common cause is a CRD whose conversion webhook is down."
        ))
        .into())
}

fn deletion(cx: &Context) -> Progress<Option<Write>> {
    Ok(find(cx)?.map(|canary| Write::delete(canary, Propagation::Background)))
}

/// Even an abort of a roll needs the collector. The proof is not kept, because a roll may take hours.
pub fn prove_for_roll(cx: &Context) -> Recording {
    prove(cx)?;
    end_with(deletion(cx)?)
}

/// Before a wait that the proof might not outlast. The source must not have our finalizer.
pub fn discard(cx: &Context) -> Progress {
    apply(deletion(cx)?)
}

/// Whether the deletion of a source that has our finalizer was meant to take its children along.
pub fn has_cascaded(cx: &Context, source: &Object) -> Progress<bool> {
    let has_canary = source.uid() == cx.snapshot.source.uid();
    Ok(cx.snapshot.anchored
        && source.is_deleting()
        && (source.finalizers().contains(&CASCADING) || has_canary && find(cx)?.is_none()))
}
