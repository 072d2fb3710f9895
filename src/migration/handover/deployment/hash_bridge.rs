//! Bridging on `pod-template-hash`, which a Deployment's pods keep in place. It saves two of three
//! patches to each pod. At any doubt the steps that follow add the bridge label instead.

use crate::api::keys::POD_TEMPLATE_HASH;
use crate::engine::Progress;
use crate::labels::Selector;
use crate::migration::context::Context;
use crate::migration::selectors;
use crate::migration::state::{Recording, Snapshot};

/// The hash that all of the workload's pods have and keep, and no other pod has.
fn exclusive_hash(cx: &Context) -> Progress<Option<String>> {
    let mut running = cx.marked_sets()?;
    running.retain(|set| set.replicas() > 0 || set.counted_replicas() > 0 || !set.is_observed());
    // In a merge a pod takes the hash of the ReplicaSet that it joins, even of an empty one.
    let ([set], false) = (running.as_slice(), cx.snapshot.merges()) else {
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
    let survey = selectors::survey(hashed)?;
    // Cilium leaves the hash out of a pod's identity, so such a policy would select nothing.
    if !survey.blockers.is_empty() || survey.edits.iter().any(|d| d.is_seen_by_the_network()) {
        return Ok(false);
    }
    // Only the label was rehearsed before the hold.
    for write in hashed.bridge().entries(&survey.edits)? {
        if hashed.view.dry_run(&write.unguarded())?.is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Runs once the source is held, when no rollout can bring another hash.
pub fn attempt(cx: &Context) -> Recording {
    let snapshot = Snapshot { bridge_hash: exclusive_hash(cx)?, ..cx.snapshot.clone() };
    let hashed = Context { snapshot: &snapshot, ..*cx };
    if snapshot.bridge_hash.is_none() || !suits_the_dependents(&hashed)? {
        return cx.amend(|snapshot| snapshot.bridge_hash = None);
    }
    selectors::recheck(&hashed)?;
    cx.amend(|stored| stored.clone_from(&snapshot))?;
    selectors::bridge(cx)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::memory::object;
    use crate::migration::testing::{Story, TOKEN, pod, workload};
    use crate::object::Kind;

    #[test]
    fn the_hash_is_the_bridge_only_if_it_is_the_pods_alone_and_suits_every_dependent() {
        let story =
            Story::in_place("app=site").with_spec(json!({"dependentPolicy": {"networkPolicies": "Update"}}));
        let story = story.and([story.set().marked(TOKEN)]);
        let second = |replicas| {
            workload(Kind::ReplicaSet, "web-2", "app=web,pod-template-hash=2", replicas).marked(TOKEN)
        };
        let policy = object(
            Kind::NetworkPolicy,
            "web",
            "",
            json!({"spec": {"podSelector": {"matchLabels": {"app": "web"}}}}),
        );
        let mut refused = story.clone();
        refused.cluster.refuses.push("patch Service web");
        for (name, story, hash) in [
            ("plain", story.clone(), Some("1")),
            ("history", story.and([second(0)]), Some("1")),
            ("rollout", story.and([second(1)]), None),
            ("debugged pod", story.and([pod("debugged", "pod-template-hash=1")]), None),
            ("policy", story.and([policy]), None),
            ("refused", refused, None),
        ] {
            assert_eq!(story.after(attempt).snapshot.bridge_hash.as_deref(), hash, "{name}");
        }
    }
}
