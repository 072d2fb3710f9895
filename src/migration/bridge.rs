//! The bridge label on pods and on the templates that make them.

use super::context::{Context, until_observed};
use super::selectors;
use super::state::Recording;
use crate::api::keys::BRIDGE;
use crate::dependents::evidence;
use crate::engine::{Progress, Write, apply, together};
use crate::labels::Selector;
use crate::object::{Kind, Object};
use crate::workload::PAUSED;

fn is_bridged(object: &Object) -> bool {
    object.template_labels().contains_key(BRIDGE)
}

fn set_on_sets(cx: &Context, sets: &[&Object], on: bool) -> Progress {
    apply(sets.iter().filter_map(|set| {
        Write::edit(set, |set| {
            set.set_template_label(BRIDGE, on.then_some(cx.token));
            set.set_label(BRIDGE, None);
        })
    }))?;
    until_observed(sets.iter().copied())
}

/// Changes a live Deployment's template without a roll: paused, it makes no ReplicaSet, and by the
/// time it resumes the ones it has match again.
pub fn set_on_source(cx: &Context, source: &Object, on: bool) -> Progress {
    let sets = cx.sets_of(source)?;
    if is_bridged(source) != on || sets.iter().any(|set| is_bridged(set) != on) {
        apply(Write::edit(source, |source| {
            source.set(PAUSED, true);
            source.set_template_label(BRIDGE, on.then_some(cx.token));
        }))?;
        until_observed([source])?;
    }
    set_on_sets(cx, &sets, on)?;
    apply(Write::edit(source, |source| source.remove(PAUSED)).filter(|_| cx.paused_by_us(source)))
}

/// Lifts our pause, whichever step was cut short by it.
pub fn resume_source(cx: &Context, source: &Object) -> Progress {
    set_on_source(cx, source, is_bridged(source))
}

/// So that a pod that is replaced while the operator is down still gets traffic.
pub fn label_source_template(cx: &Context) -> Progress {
    together(cx.live_sources()?.into_iter().map(|source| set_on_source(cx, source, true))).map(drop)
}

pub fn label_set_templates(cx: &Context) -> Progress {
    set_on_sets(cx, &cx.marked_sets()?, true)
}

pub fn unlabel_set_templates(cx: &Context) -> Progress {
    set_on_sets(cx, &cx.marked_sets()?, false)
}

/// For the ReplicaSets that have outlived the source or a replacement, which a user deleted.
pub fn unlabel_surviving_sets(cx: &Context) -> Progress {
    for selector in [cx.any_target(), cx.snapshot.any_source()] {
        let mut survivors = Vec::new();
        for set in cx.view.list(Kind::ReplicaSet, selector)? {
            let is_ours = set.template_labels().get(BRIDGE).is_some_and(|token| token == cx.token);
            if is_ours && !set.is_deleting() && !would_roll_its_owner(cx, set)? {
                survivors.push(set);
            }
        }
        set_on_sets(cx, &survivors, false)?;
    }
    Ok(())
}

/// A Deployment runs the oldest ReplicaSet with its template, and the label decides whether this has it.
fn would_roll_its_owner(cx: &Context, set: &Object) -> Progress<bool> {
    let Some(owner) = set.controller() else {
        return Ok(false);
    };
    let owner = cx.view.get_same(Kind::Deployment, &owner.name, &owner.uid)?;
    Ok(owner.is_some_and(|d| !d.is_deleting() && d.plain_template() == set.plain_template()))
}

fn label_pods(cx: &Context) -> Progress {
    let pods = cx.source_pods()?.into_iter();
    evidence::patch_pods(pods.map(|pod| (pod, Write::pod_label(pod, BRIDGE, Some(cx.token)))))
}

/// Keeps old and new pods selected for as long as a roll runs, waits or is paused.
pub fn maintain(cx: &Context) -> Recording {
    if !cx.snapshot.bridged {
        return Ok(());
    }
    // Someone may have replaced a source by force, and the dependents have to reach those pods too.
    let namesakes = together(cx.snapshot.sources().map(|source| cx.view.get(source.kind, source.name())))?;
    let strangers = namesakes.into_iter().flatten().filter(|o| cx.snapshot.source_index(o.uid()).is_none());
    let labelled = together(strangers.map(|stranger| {
        let sets = cx.view.list(Kind::ReplicaSet, stranger.selector())?.iter();
        let pods =
            cx.pods_of(&sets.filter(|set| set.is_controlled_by(stranger.uid())).collect::<Vec<_>>())?;
        apply(pods.iter().filter_map(|pod| Write::pod_label(pod, BRIDGE, Some(cx.token))))
    }))?;
    if !labelled.is_empty() {
        return Ok(());
    }
    label_pods(cx)?;
    // A survey is too costly for every pass.
    if cx.bridge().is_intact()? { Ok(()) } else { selectors::keep_bridged(cx) }
}

/// A Service that switched before the pod cache had the label would find no pods.
pub fn label_pods_and_wait(cx: &Context) -> Progress {
    label_pods(cx)?;
    evidence::until_pods_seen(cx.view, cx.prober(), &cx.source_pods()?)
}

pub fn unlabel_pods_unless_needed(cx: &Context) -> Progress {
    if selectors::is_any_refused(cx)? { Ok(()) } else { unlabel_pods(cx) }
}

pub fn unlabel_pods(cx: &Context) -> Progress {
    let pods = cx.view.pods(Selector::label(BRIDGE, cx.token))?;
    apply(pods.iter().filter_map(|pod| Write::pod_label(pod, BRIDGE, None)))
}
