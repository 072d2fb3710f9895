//! Undoing a migration whose source has not been deleted. Each step passes at once if the
//! migration never came as far as what it undoes.

use super::bridge;
use super::context::Context;
use super::handover::deployment::park;
use super::handover::{canary, hold, ownership};
use super::state::Recording;
use crate::engine::{Progress, Propagation, Write, apply, together, until};
use crate::object::Kind;
use crate::workload::PAUSED;

pub fn unpark_and_resume(cx: &Context) -> Progress {
    park::unpark(cx)?;
    let replacements = cx.replacements()?.into_iter().flatten();
    apply(replacements.filter_map(|d| Write::edit(d, |d| d.remove(PAUSED))))?;
    together(cx.standing_sources()?.into_iter().map(|source| bridge::resume_source(cx, source))).map(drop)
}

/// A paused migration leaves an ordinary workload, which can be scaled, rolled and deleted.
pub fn step_back(cx: &Context) -> Recording {
    hold::unreserve_name(cx)?;
    canary::discard(cx)?;
    if cx.snapshot.is_deployment() {
        unpark_and_resume(cx)?;
    }
    Ok(())
}

pub fn delete_replacements(cx: &Context) -> Progress {
    let replacements = cx.replacements()?.into_iter().flatten();
    apply(
        replacements
            .filter(|d| !d.is_deleting())
            .map(|d| Write::delete(d, Propagation::Background).unguarded()),
    )?;
    let names: Vec<_> = cx.snapshot.targets.iter().map(|target| cx.replacement_name(target)).collect();
    let mut sets = cx.view.outlines(Kind::ReplicaSet)?.iter();
    let left = sets.find(|set| set.controller().is_some_and(|owner| names.contains(&owner.name)));
    left.map_or(Ok(()), |set| until(false, || format!("the garbage collector to remove {set}")))
}

pub fn unbridge(cx: &Context) -> Progress {
    if cx.snapshot.is_rolling() {
        together(cx.standing_sources()?.into_iter().map(|source| bridge::set_on_source(cx, source, false)))?;
    }
    bridge::unlabel_surviving_sets(cx)?;
    bridge::unlabel_pods(cx)
}

pub fn restore_ownership(cx: &Context) -> Recording {
    ownership::return_fields(cx, &cx.standing_sources()?)
}
