//! Keeps one ReplicaSet for each template. Of two that are equal, a Deployment runs the older, so a
//! leftover twin would start a second roll.

use super::replica_sets::is_pooled;
use crate::api::keys;
use crate::engine::{Progress, Propagation, Write, apply, together};
use crate::migration::context::Context;
use crate::object::{Object, digest};
use crate::workload::REPLICAS;

/// What `rollout history` shows of a revision.
const RECORD: [&str; 3] =
    [keys::REVISION, "deployment.kubernetes.io/revision-history", "kubernetes.io/change-cause"];

pub fn merge(cx: &Context) -> Progress {
    // A source whose pause was lifted while its ReplicaSet was parked has started a second set of pods.
    let has_pool = cx.snapshot.merges() && !cx.snapshot.is_rolling();
    let surplus = cx.old_and_new_sets()?.0.into_iter().filter(|set| has_pool && !is_pooled(cx, set));
    apply(surplus.filter_map(|set| Write::edit(set, |set| set.set(REPLICAS, 0))))?;
    together((0..cx.snapshot.sources().count()).map(|source| merge_from(cx, source))).map(drop)
}

fn merge_from(cx: &Context, source: usize) -> Progress {
    let Some((heir, target)) =
        cx.snapshot.heir(source).and_then(|heir| Some((heir, cx.snapshot.targets.get(heir)?)))
    else {
        return Ok(());
    };
    let is_old = |set: &Object| cx.target_of(set).is_none();
    let mut sets = cx.marked_sets()?;
    sets.retain(|set| cx.target_of(set).map_or(cx.source_of(set) == source, |(index, _)| index == heir));
    // The best of each template comes first.
    sets.sort_by_key(|set| (!is_pooled(cx, set), set.replicas() == 0, is_old(set), -set.revision()));
    let mut by_template: Vec<(String, Vec<&Object>)> = Vec::new();
    for set in sets {
        let mut relabelled = set.clone();
        if is_old(set) {
            cx.snapshot.relabel(&mut relabelled, source, target);
        }
        let template = digest(&relabelled.plain_template().to_string(), 64);
        match by_template.iter_mut().find(|(known, _)| *known == template) {
            Some((_, twins)) => twins.push(set),
            None => by_template.push((template, vec![set])),
        }
    }
    let groups = || by_template.iter().filter_map(|(_, sets)| sets.split_first());
    apply(groups().filter(|(keeper, _)| !is_old(keeper)).filter_map(|(keeper, twins)| {
        let superseded = twins.iter().filter(|twin| is_old(twin)).max_by_key(|twin| twin.revision())?;
        Write::edit(keeper, |keeper| {
            RECORD.iter().for_each(|key| keeper.set_annotation(key, superseded.annotation(key)))
        })
    }))?;
    // All of a template's twins can't go in one write, so the one whose record was kept goes last.
    // Status may still count pods that are gone, and any that are left were to go anyway.
    let spare = groups().filter_map(|(_, twins)| twins.iter().rfind(|twin| twin.replicas() == 0));
    apply(spare.map(|twin| Write::delete(twin, Propagation::Background)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::migration::testing::{Story, TOKEN, workload};
    use crate::object::Kind;

    #[test]
    fn of_two_with_one_template_the_idle_one_goes() {
        let story = Story::rolling("app=site");
        let set = |name, labels, replicas, image: &str| {
            let template = json!({"spec": {"template": {"spec": {"containers": [{"image": image}]}}}});
            workload(Kind::ReplicaSet, name, labels, replicas).with(template).marked(TOKEN)
        };
        let new = |image| {
            set("new", "app=site", 2, image).with(json!({"metadata": {"labels": {keys::TARGET: "0"}}}))
        };
        let old = |replicas| set("web-1", "app=web", replicas, "app:1");
        let numbered = old(0).with(json!({"metadata": {"annotations": {keys::REVISION: "7"}}}));
        for (sets, expected) in [
            ([old(0), new("app:1")], "delete ReplicaSet web-1"),
            ([old(0), new("app:2")], "done"),
            ([old(1), new("app:1")], "done"),
            ([numbered.clone(), new("app:1")], "patch ReplicaSet new"),
        ] {
            assert_eq!(story.and(sets).outcome(merge), expected);
        }
        assert_eq!(
            story.and([numbered, new("app:1")]).after(merge).cluster.get(Kind::ReplicaSet, "new").revision(),
            7
        );
    }
}
