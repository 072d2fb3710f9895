//! Moves the dependents onto the bridge, and off it on either side.

use serde_json::Value;

use super::{DependentKind, edits_of, survey, unbridged};
use crate::api::{Reason, keys};
use crate::labels::Selector;
use crate::object::{Kind, Object, json};
use crate::plan::context::Context;
use crate::plan::halt::apply_then;
use crate::plan::snapshot::{Dependent, Edit};
use crate::plan::{Note, Progress, Write, apply, caches};

/// Surveys again, because dependents come and go during a migration, and records what is new.
/// Returns those that would lose the pods as they stand.
pub fn recheck(cx: &Context) -> Progress<Vec<Dependent>> {
    let survey = survey(cx)?;
    if let Some(blocker) = survey.blockers.into_iter().next() {
        return Err(blocker.into());
    }
    if let Some(late) = survey.edits.first().filter(|_| cx.snapshot.is_rolling() && !cx.snapshot.bridged) {
        return Err(Reason::DependentBlocked
            .because(format!(
                "{} {} began to select only the old pods after the migration started. Give it a selector that holds for old and new pods, or abort and start again.",
                late.identity.kind, late.identity.name
            ))
            .into());
    }
    cx.amend(|snapshot| {
        for found in &survey.edits {
            snapshot.bridged = true;
            match snapshot.dependents.iter_mut().find(|known| known.identity == found.identity) {
                None => snapshot.dependents.push(found.clone()),
                Some(known) if found.edits.iter().all(|edit| known.edits.contains(edit)) => {}
                Some(known) => {
                    known.edits.retain(|edit| found.edits.iter().all(|new| new.pointer != edit.pointer));
                    known.edits.extend(found.edits.clone());
                }
            }
        }
    })?;
    Ok(survey.edits)
}

/// The marker goes in the same write as the selector, so the slices can vouch for both.
pub fn bridge_write(cx: &Context, dependent: &Dependent) -> Progress<Option<Write>> {
    let (Some(object), Some(kind)) =
        (cx.find(&dependent.identity)?, DependentKind::of(dependent.identity.kind))
    else {
        return Ok(None);
    };
    let marker = format!("{}-{}", cx.token, object.text("/metadata/resourceVersion"));
    Ok(Write::edit(object, |object| {
        for edit in &dependent.edits {
            object.set(&edit.pointer, kind.written(&edit.interim));
        }
        if object.kind == Kind::Service {
            object.set_label(keys::MARKER, Some(&marker));
        }
    }))
}

fn edited<'a>(cx: &Context<'a>) -> Progress<Vec<&'a Object>> {
    cx.find_all(cx.snapshot.dependents.iter().filter(|d| !d.edits.is_empty()).map(|d| &d.identity))
}

fn until_services_seen(cx: &Context) -> Progress {
    let mut services =
        edited(cx)?.into_iter().filter(|o| o.kind == Kind::Service && !o.at("/spec/selector").is_null());
    services.try_for_each(|service| caches::until_service_seen(cx.view, service))
}

fn bridge_then(cx: &Context, found: &[Dependent], note: Option<Note>) -> Progress {
    let writes: Vec<_> =
        found.iter().map(|dependent| bridge_write(cx, dependent)).collect::<Progress<_>>()?;
    apply_then(writes.into_iter().flatten(), note)?;
    until_services_seen(cx)
}

pub fn bridge(cx: &Context) -> Progress {
    bridge_then(cx, &recheck(cx)?, None)
}

/// Puts back on the bridge whatever another writer has taken off it.
pub fn keep_bridged(cx: &Context) -> Progress {
    let found = recheck(cx)?;
    for dependent in &found {
        if let (Some(object), Some(edit)) = (cx.find(&dependent.identity)?, dependent.edits.first()) {
            cx.may_take_over(object, &edit.pointer)?;
        }
    }
    bridge_then(cx, &found, Some(Note::Contended))
}

/// [`keep_bridged`] for every pass of a roll: it surveys only if a selector is no longer ours.
pub fn guard_bridge(cx: &Context) -> Progress {
    let is_bridged = |object: &&Object| {
        let holds = |edit: &Edit| {
            DependentKind::of(object.kind)
                .is_some_and(|kind| *object.at(&edit.pointer) == kind.written(&edit.interim))
        };
        edits_of(cx, object).into_iter().all(holds)
    };
    if edited(cx)?.iter().all(is_bridged) { Ok(()) } else { keep_bridged(cx) }
}

/// A selector that the user has rewritten stays theirs, unless they only put the original back.
fn leave_bridge(cx: &Context, destination: fn(&Edit) -> &Selector) -> Progress {
    let namespace = cx.namespace()?;
    let mut writes = Vec::new();
    for live in edited(cx)? {
        let Some(kind) = DependentKind::of(live.kind) else { continue };
        let edits = edits_of(cx, live);
        writes.extend(Write::edit(live, |object| {
            for site in (kind.sites)(live, namespace) {
                let theirs = unbridged(cx, live, &site);
                let bridged = theirs != site.selector;
                // The user may have reordered a list, or merged terms into our selector.
                let is_known = |e: &Edit| {
                    e.interim == site.selector || e.pointer == site.pointer && e.original == theirs
                };
                let candidates = edits.iter().filter(|edit| bridged || is_known(edit));
                let Some(edit) = candidates.max_by_key(|e| (is_known(e), e.pointer == site.pointer)) else {
                    continue;
                };
                let selector = match is_known(edit) {
                    true => destination(edit).clone(),
                    false => theirs.completed_by(destination(edit)),
                };
                object.set(&site.pointer, kind.written(&selector));
                if cx.automatic && selector != edit.original {
                    record_as_applied(object, &site.pointer, kind.written(&selector));
                }
            }
            object.set_label(keys::MARKER, None);
        }));
    }
    apply(writes)?;
    until_services_seen(cx)
}

/// kubectl removes only the keys that it believes it wrote. With this, the manifest that follows
/// the workload's in the same apply replaces our translation whole.
fn record_as_applied(object: &mut Object, pointer: &str, selector: Value) {
    if let Some(mut applied) =
        object.annotation(keys::LAST_APPLIED).and_then(|text| text.parse::<Value>().ok())
    {
        json::set(&mut applied, pointer, selector);
        object.set_annotation(keys::LAST_APPLIED, Some(&format!("{applied}\n")));
    }
}

/// Gives each dependent its final selector, once the pod cache has the pods that it will select.
pub fn release(cx: &Context) -> Progress {
    caches::until_pods_seen(cx.view, cx.token, &cx.target_pods()?)?;
    leave_bridge(cx, |edit| &edit.last)
}

pub fn restore(cx: &Context) -> Progress {
    leave_bridge(cx, |edit| &edit.original)
}
