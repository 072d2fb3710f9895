//! The release, or for shards the one migration, that takes finished migrations back.

use std::collections::BTreeSet;

use super::overlay::Manifests;
use crate::api::{
    Before, Phase, PlannedTarget, PodLabels, Reason, Spec, Status, Strategy, StrategyType, TargetSpec,
    WorkloadKind,
};
use crate::dependents::kinds::{installed, site_at, write_selector};
use crate::engine::{Blocker, Progress, View, together};
use crate::labels::{self, Change, Selector};
use crate::object::{Kind, Object};
use crate::workload::Relabeller;

fn impossible(migration: &Object, why: &str) -> Blocker {
    Reason::InvalidSpec.because(format!("{migration} can't be undone: {why}."))
}

/// What the migration made, and what it has recorded of the time before.
pub fn record(migration: &Object) -> Result<(Spec, PlannedTarget, Before), Blocker> {
    let (status, by_hand) =
        (Status::from(migration), "Go back with `reselect migrate -f` and the old manifests");
    let spec = Spec::read(migration).map_err(|why| impossible(migration, &why.to_string()))?;
    let why = match (
        status.phase,
        status.plan.map(|plan| plan.targets).unwrap_or_default().as_slice(),
        status.before,
    ) {
        (Some(Phase::Complete), _, Some(before)) if !before.shards.is_empty() => {
            "it changed shards, so it has to be named alone".into()
        }
        (Some(Phase::Complete), [target], Some(before)) => return Ok((spec, target.clone(), before)),
        (Some(Phase::Complete), [], _) => "it changed nothing".into(),
        (Some(Phase::Complete), [_], None) => {
            format!("the reselect that ran it did not record what was there before. {by_hand}")
        }
        (Some(Phase::Complete), ..) => "the reselect that ran it did not record what was there before. Merge the shards with `reselect migrate --merge-from`".into(),
        (Some(Phase::Aborted), ..) => "it was aborted".into(),
        _ => format!("it has not finished. Run `reselect abort {}`", migration.name()),
    };
    Err(impossible(migration, &why))
}

/// The migration that takes a split or a merge back. `None` if it was neither.
pub fn regrouping(view: &View, migration: &Object) -> Progress<Option<Spec>> {
    let status = Status::from(migration);
    let shards = status.before.map(|before| before.shards).unwrap_or_default();
    let targets = status.plan.map(|plan| plan.targets).unwrap_or_default();
    let (Ok(spec), Some((first, others))) = (Spec::read(migration), targets.split_first()) else {
        return Ok(None);
    };
    if shards.is_empty() || status.phase != Some(Phase::Complete) {
        return Ok(None);
    }
    let live = together(targets.iter().map(|target| view.get(Kind::Deployment, &target.name)))?;
    let is_changed = |(target, live): &(&PlannedTarget, Option<&Object>)| {
        live.is_none_or(|live| live.selector().to_string() != target.selector)
    };
    if let Some((target, _)) = targets.iter().zip(live).find(is_changed) {
        return Err(impossible(
            migration,
            &format!("Deployment {} is gone, or no longer has the selector {}", target.name, target.selector),
        )
        .into());
    }
    let selectors: Option<Vec<_>> = shards.iter().map(|shard| Selector::printed(&shard.selector)).collect();
    let selectors = selectors.ok_or_else(|| impossible(migration, "its status is damaged"))?;
    let expressions =
        selectors.first().map(|selector| selector.match_expressions.clone()).unwrap_or_default();
    if selectors.iter().any(|selector| selector.match_expressions != expressions) {
        return Err(impossible(
            migration,
            "the Deployments had different matchExpressions, which shards can't have",
        )
        .into());
    }
    let shared = Selector {
        match_labels: labels::common(selectors.iter().map(|s| &s.match_labels)),
        match_expressions: expressions,
    };

    // With no selector of its own, a migration would build on the present one.
    let has_same_keys = selectors.windows(2).all(|pair| pair[0].keys().eq(pair[1].keys()));
    let base =
        Some(&shared).filter(|shared| !shared.is_empty()).or(selectors.first().filter(|_| has_same_keys));
    let base = base
        .cloned()
        .ok_or_else(|| impossible(migration, "the Deployments' selectors had no key in common"))?;

    let changed =
        BTreeSet::from_iter(targets.iter().flat_map(|t| t.set_labels.keys().chain(&t.remove_labels)));
    let mut set = labels::common(shards.iter().map(|shard| &shard.labels));
    set.retain(|key, _| changed.contains(key));
    let is_new = |key: &&String| shards.iter().all(|shard| !shard.labels.contains_key(*key));
    let pod_labels = PodLabels {
        set,
        remove: changed.iter().copied().filter(is_new).cloned().collect(),
        ..PodLabels::default()
    };
    // A weight can't be 0, so that of an empty shard is made too small to count.
    let scale = if shards.iter().any(|shard| shard.replicas == 0) { 10_000 } else { 1 };
    let back = shards.iter().zip(selectors).map(|(shard, selector)| TargetSpec {
        name: shard.name.clone(),
        match_labels: selector.only(|key| !shared.match_labels.contains_key(key)).match_labels,
        weight: i32::try_from(shard.replicas * scale).unwrap_or(i32::MAX).max(1),
    });
    Ok(Some(Spec {
        merge_from: others.iter().map(|target| target.name.clone()).collect(),
        targets: back.collect(),
        selector: Some(base),
        pod_labels: Some(pod_labels).filter(|labels| *labels != PodLabels::default()),
        strategy: Some(Strategy { kind: Some(StrategyType::InPlace), rolling_update: None }),
        dependent_policy: spec.dependent_policy,
        temporary_labels: spec.temporary_labels,
        ..Spec::of(WorkloadKind::Deployment, &first.name)
    }))
}

fn workload_before(view: &View, migration: &Object) -> Progress<Object> {
    let (spec, target, before) = record(migration)?;
    let kind = spec.workload_ref.kind.into();
    let live = view
        .unfolded(kind)?
        .iter()
        .find(|workload| workload.name() == target.name)
        .ok_or_else(|| impossible(migration, &format!("{kind} {} is gone", target.name)))?;
    let labels = live.template_labels();
    let has_its_labels = Selector::from(target.set_labels.clone()).matches(&labels)
        && !target.remove_labels.iter().any(|key| labels.contains_key(key));
    let has_its_fields = spec.stateful_set.iter().all(|change| change.is_met_by(live));
    if !has_its_fields || live.selector().to_string() != target.selector || !has_its_labels {
        let now = format!("the selector {} and the labels {}", live.selector(), Selector::from(labels));
        return Err(impossible(migration, &format!("{live} has changed since, and now has {now}")).into());
    }
    let mut old = labels.clone();
    old.retain(|key, _| !target.set_labels.contains_key(key));
    old.extend(target.retired_labels);
    let selector =
        Selector::printed(&before.selector).ok_or_else(|| impossible(migration, "its status is damaged"))?;
    let (change, mut workload) = (
        Change { old: labels, new: old, selector },
        before.stateful_set.map_or(live.fresh(), |back| back.applied_to(&live.fresh())),
    );
    Relabeller { namespace: live.namespace(), changes: vec![change.clone()], kept_terms: &[] }
        .relabel(&mut workload, &change);
    workload.set_selector(&change.selector);
    Ok(workload)
}

/// A selector that someone has changed since is left out, and so follows like any other.
pub fn manifests(view: &View, namespace: &str, migrations: &[Object]) -> Progress<Manifests> {
    let (kinds, mut objects) = (installed::kinds(view.directory()?), Vec::<Object>::new());
    for migration in migrations {
        objects.push(workload_before(view, migration)?);
        for wish in record(migration)?.2.dependents {
            let Some(kind) = kinds.iter().find(|kind| kind.kind.resource() == wish.resource) else {
                continue;
            };
            let Some(live) = view.get(kind.kind, &wish.name)? else { continue };
            let [from, to] = [&wish.from, &wish.to].map(|text| Selector::printed(text));
            let Some(from) = from.filter(|_| {
                site_at(live, &wish.pointer).map(|site| site.selector.as_labels())
                    == to.map(|to| to.as_labels())
            }) else {
                continue;
            };
            let known = objects.iter().position(|object| wish.is_for(object, &wish.pointer));
            let mut object = known.map_or(live.fresh(), |place| objects.remove(place));
            write_selector(&mut object, &wish.pointer, &from, None);
            objects.push(object);
        }
    }
    Ok(Manifests {
        namespace: namespace.into(),
        new: objects.into_iter().map(|object| object.into_json()).collect(),
        are_whole: true,
        ..Manifests::default()
    })
}
