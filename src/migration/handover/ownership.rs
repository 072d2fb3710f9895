//! Giving back the owner references and the field ownership that a migration has disturbed.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::Value;

use super::anchor;
use super::revisioned::UPDATE_STRATEGY;
use crate::engine::{Progress, Write, apply};
use crate::migration::context::Context;
use crate::migration::state::{Recording, end_with};
use crate::object::{Object, SELECTOR, TEMPLATE_LABELS, managed_fields};
use crate::workload::parking::is_anchor;
use crate::workload::{PAUSED, ROLLING_UPDATE};

/// Points what a source owned at its heir, or else at the first target. The orphaning delete stripped those references.
fn reown(cx: &Context) -> Progress {
    let successors = cx.successors()?;
    let owned = cx.view.find_all(cx.snapshot.owned.iter().map(|(identity, _)| identity))?;
    let writes = cx.snapshot.owned.iter().filter_map(|(identity, old)| {
        let heir = cx.snapshot.source_index(&old.uid).and_then(|source| cx.snapshot.heir(source));
        let owner = (*successors.get(heir.unwrap_or_default())?)?;
        let object = owned.iter().find(|o| o.uid() == identity.uid && !o.is_owned_by(owner.uid()))?;
        let controller = old.controller.filter(|_| object.controller().is_none());
        let new =
            OwnerReference { controller, block_owner_deletion: old.block_owner_deletion, ..owner.as_owner() };
        Write::edit(object, |object| object.replace_owners(is_anchor, [new]))
    });
    // Where we may not, the StatefulSet controller restores the claims of the pods that exist.
    let mut allowed = Vec::new();
    for write in writes {
        if anchor::may_change_owners(cx, &write)? {
            allowed.push(write);
        }
    }
    apply(allowed)
}

fn former_managers(cx: &Context, workload: &Object) -> Vec<Value> {
    // With manifests to follow, the deployer asked for the new labels. Its rollback removes only what it owns, and
    // its update may never arrive to take them.
    let targets = cx.snapshot.targets.iter().filter(|_| cx.manifests_follow());
    let new_keys = targets
        .flat_map(|target| target.change.new.keys().filter(|key| !target.change.old.contains_key(*key)));
    let source = cx.snapshot.source_for(workload.name());
    let written =
        managed_fields::extended(source.items(managed_fields::POINTER), SELECTOR, TEMPLATE_LABELS, new_keys);
    // As the deployer's, they go when it applies the strategy Recreate, which the server refuses beside them.
    let budgets = if cx.manifests_follow() { source.defaulted_budgets() } else { Vec::new() };
    managed_fields::extended(&written, SELECTOR, ROLLING_UPDATE, budgets.iter())
}

/// A create owns every field, and until they are back, an apply that is not forced fails on a conflict with us.
/// What holds the successor's rollout back stays ours: that is how we know to undo it.
pub fn return_created_fields(cx: &Context, successors: &[&Object]) -> Progress {
    let created = successors.iter().filter(|successor| managed_fields::is_ours(successor, SELECTOR));
    apply(created.filter_map(|successor| {
        let earlier = former_managers(cx, successor);
        Write::edit(successor, |w| managed_fields::give_back_all_but(w, &earlier, &[PAUSED, UPDATE_STRATEGY]))
    }))
}

/// Whether a successor still has fields of ours that its manifest may set otherwise.
pub fn would_conflict(successor: &Object) -> bool {
    let strategy = format!("{UPDATE_STRATEGY}/type");
    let is_ours = |pointer| managed_fields::is_ours(successor, pointer);
    is_ours(SELECTOR) || is_ours(PAUSED) || is_ours(&strategy) && successor.text(&strategy) == "OnDelete"
}

/// The last write to each object, because any later one would take fields again.
pub fn return_fields(cx: &Context, workloads: &[&Object]) -> Recording {
    let snapshot = cx.snapshot;
    let identities =
        snapshot.dependents.iter().map(|d| &d.identity).chain(snapshot.owned.iter().map(|(i, _)| i));
    let mut others = cx.view.find_all(identities)?;
    others.sort_by_key(|object| object.uid());
    others.dedup_by_key(|object| object.uid());
    let earlier = |object: &Object| {
        let known = snapshot.dependents.iter().find(|d| d.identity.uid == object.uid());
        known.map_or(&[][..], |d| &d.managed_fields)
    };
    let workloads = workloads.iter().map(|workload| (*workload, former_managers(cx, workload)));
    let all = workloads.chain(others.into_iter().map(|object| (object, earlier(object).to_vec())));
    end_with(all.filter_map(|(object, earlier)| {
        Write::edit(object, |object| managed_fields::give_back(object, &earlier))
    }))
}

pub fn restore(cx: &Context) -> Recording {
    reown(cx)?;
    anchor::lift(cx)?;
    return_fields(cx, &cx.successors()?.into_iter().flatten().collect::<Vec<_>>())
}
