//! Bridging on `pod-template-hash`, which a Deployment's pods keep in place. It saves two of three
//! patches to each pod. At any doubt the steps that follow add the bridge label instead.

use super::context::Context;
use super::snapshot::Snapshot;
use super::{Progress, dependents};
use crate::api::keys::POD_TEMPLATE_HASH;
use crate::labels::Selector;
use crate::object::Kind;

/// The hash that all of the workload's pods have and keep, and no other pod has.
fn exclusive_hash(cx: &Context) -> Progress<Option<String>> {
    let mut running = cx.marked_sets()?;
    running.retain(|set| set.replicas() > 0 || set.counted_replicas() > 0 || !set.is_observed());
    let [set] = running.as_slice() else {
        return Ok(None);
    };
    let Some(hash) = set.selector().match_labels.remove(POD_TEMPLATE_HASH) else {
        return Ok(None);
    };
    let by_hash = Selector::label(POD_TEMPLATE_HASH, &hash);
    let kept = cx.snapshot.targets.iter().all(|t| by_hash.matches(&t.change.apply(&set.template_labels())));
    // A pod taken out of service for debugging usually keeps its hash.
    let alone = cx.view.pods(by_hash)?.iter().all(|pod| !pod.is_live || pod.is_controlled_by(set.uid()));
    Ok((kept && alone).then_some(hash))
}

fn suits_the_dependents(hashed: &Context) -> Progress<bool> {
    let survey = dependents::survey(hashed)?;
    // Cilium leaves the hash out of a pod's identity, so such a policy would select nothing.
    if !survey.blockers.is_empty() || survey.edits.iter().any(|d| d.identity.kind == Kind::NetworkPolicy) {
        return Ok(false);
    }
    // Only the label was rehearsed before the hold.
    for dependent in &survey.edits {
        if let Some(write) = dependents::bridge_write(hashed, dependent)?
            && hashed.view.dry_run(&write.unguarded())?.is_some()
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Runs once the source is frozen, when no rollout can bring another hash.
pub fn attempt(cx: &Context) -> Progress {
    let snapshot = Snapshot { bridge_hash: exclusive_hash(cx)?, ..cx.snapshot.clone() };
    let hashed = Context { snapshot: &snapshot, ..*cx };
    if snapshot.bridge_hash.is_none() || !suits_the_dependents(&hashed)? {
        return cx.amend(|snapshot| snapshot.bridge_hash = None);
    }
    dependents::recheck(&hashed)?;
    cx.amend(|stored| stored.clone_from(&snapshot))?;
    dependents::bridge(cx)
}
