//! From the spec and the live workloads to each target's selector and labels, and the strategy.

use std::collections::BTreeSet;

use crate::api::{Reason, Shard, Spec, StrategyType, TargetSpec};
use crate::engine::{Blocker, Halt, Progress, View, together};
use crate::labels::{Change, Labels};
use crate::migration::state::{Merge, Snapshot, Target};
use crate::object::{Kind, Object};

fn entries(spec: &Spec) -> Vec<TargetSpec> {
    let same_name =
        TargetSpec { name: spec.workload_ref.name.clone(), match_labels: Labels::new(), weight: 1 };
    if spec.targets.is_empty() { vec![same_name] } else { spec.targets.clone() }
}

fn target(spec: &Spec, entry: &TargetSpec, base: &Object) -> Target {
    let mut selector = spec.selector.clone().unwrap_or_else(|| base.selector());
    selector.match_labels.extend(entry.match_labels.clone());
    let (old, asked) = (base.template_labels(), spec.pod_labels.clone().unwrap_or_default());
    let mut new = old.clone();
    new.retain(|key, _| !asked.remove.contains(key));
    new.extend(asked.set);
    new.extend(selector.match_labels.clone());
    Target {
        name: entry.name.clone(),
        weight: entry.weight.into(),
        change: Change { old, new, selector },
        base: 0,
    }
}

/// The CRD refuses these too, but there may be none.
fn check_names(spec: &Spec) -> Result<(), Blocker> {
    let is_regrouped = !spec.targets.is_empty() || !spec.merge_from.is_empty();
    let fault = if is_regrouped && Kind::from(spec.workload_ref.kind) != Kind::Deployment {
        "only a Deployment can be renamed, split or merged"
    } else if BTreeSet::from_iter(spec.sources()).len() < spec.sources().count() {
        "a Deployment is named twice among those to merge"
    } else {
        return Ok(());
    };
    Err(Reason::InvalidSpec.because(format!("{fault}. Abort this migration, and make another.")))
}

/// The start of a snapshot. It has no strategy if the migration has already been done.
pub fn resolve(spec: &Spec, view: &View) -> Progress<Snapshot> {
    let (kind, entries) = (spec.workload_ref.kind.into(), entries(spec));
    check_names(spec)?;
    let names = spec.sources().chain(entries.iter().map(|entry| &entry.name));
    let mut found = together(names.map(|name| view.get(kind, name)))?;
    let present = found.split_off(spec.sources().count());

    let is_target = |name: &str| entries.iter().any(|entry| entry.name == name);
    let left_behind = found.iter().flatten().any(|source| !is_target(source.name()));
    let done = entries.iter().zip(&present).map(|(entry, object)| {
        let object = object.filter(|object| !object.is_deleting() && !left_behind)?;
        let is_met = spec.stateful_set.iter().all(|change| change.is_met_by(object))
            && (!spec.only_relabels() || spec.is_met_by(object));
        Some(target(spec, entry, object))
            .filter(|target| is_met && target.change.selector == object.selector())
    });
    if let (Some(targets), Some(Some(first))) = (done.collect(), present.first()) {
        let done = Snapshot {
            stateful_set: spec.stateful_set.clone(),
            ..Snapshot::new((*first).clone(), None, targets)
        };
        // Only where the sources are the targets can nothing but the sizes tell. Otherwise they have drifted since.
        let only_reweights = entries.len() == found.len() && spec.sources().all(|name| is_target(name));
        let sizes = Vec::from_iter(present.iter().flatten().map(|object| object.replicas()));
        if !only_reweights || done.shares(sizes.iter().sum()) == sizes {
            return Ok(done);
        }
    }

    let sources = spec.sources().zip(found).map(|(name, source)| {
        source.filter(|source| !source.is_deleting()).ok_or_else(|| {
            let state =
                if source.is_some() { "is being deleted" } else { "does not exist in this namespace" };
            let field = if *name == spec.workload_ref.name { "workloadRef" } else { "mergeFrom" };
            Reason::WorkloadNotFound.because(format!(
                "{kind} {name} {state}. Create it, or delete this migration and correct spec.{field}."
            ))
        })
    });
    let sources: Vec<_> = sources.collect::<Result<_, _>>()?;
    let Some(&source) = sources.first() else { return Err(Halt::Wait(spec.workload_ref.to_string())) };
    if let Some(from) = spec.from.as_ref().filter(|_| !spec.starts_from(&source.selector())) {
        let message = format!(
            "{source} has the selector {}, and spec.from says {from}. Correct that, or delete this migration.",
            source.selector()
        );
        return Err(Reason::SourceDiffers.because(message).into());
    }
    let namesake = |entry: &TargetSpec| sources.iter().copied().find(|source| source.name() == entry.name);
    let targets: Vec<_> =
        entries.iter().map(|entry| target(spec, entry, namesake(entry).unwrap_or(source))).collect();
    check(&targets)?;
    let mut snapshot = Snapshot::new(source.clone(), None, targets);
    snapshot.kept_terms = spec.pod_labels.clone().unwrap_or_default().keep_terms;
    snapshot.is_named_by_release = spec.release.is_some();
    if sources.len() > 1 {
        take_as_merge(&mut snapshot, sources);
    }
    if let Some(change) = &spec.stateful_set {
        change.is_due(source).map_err(|why| Reason::ClaimChangeUnsupported.because(why))?;
        snapshot.stateful_set = Some(change.clone());
    }
    snapshot.strategy = Some(strategy(spec, &snapshot)?);
    Ok(snapshot)
}

/// Leaves out the shards that stay as they are, and gives each other target its base.
fn take_as_merge(snapshot: &mut Snapshot, mut sources: Vec<&Object>) {
    let shares = snapshot.shares(sources.iter().map(|source| source.replicas()).sum());
    let mut targets = Vec::from_iter(snapshot.targets.drain(..).zip(shares));
    let stays = |source: &&Object| {
        targets.iter().any(|(Target { name, change, .. }, share)| {
            name == source.name()
                && change.is_empty()
                && change.selector == source.selector()
                && *share == source.replicas()
        })
    };
    let mut untouched = Vec::from_iter(sources.iter().copied().filter(stays).map(Shard::from));
    // An empty shard that comes or goes still takes one source and one target.
    if untouched.len() == sources.len().min(targets.len()) {
        untouched.pop();
    }
    sources.retain(|source| untouched.iter().all(|shard| shard.name != source.name()));
    targets.retain(|(target, _)| untouched.iter().all(|shard| shard.name != target.name));

    // The same weights may round differently for a part of the pods.
    let by_share = !untouched.is_empty() && targets.iter().any(|(_, share)| *share > 0);
    let labels = Vec::from_iter(sources.iter().map(|source| source.template_labels()));
    for (mut target, share) in targets {
        let by_name = sources.iter().position(|source| source.name() == target.name);
        let by_selector = || sources.iter().position(|source| source.selector() == target.change.selector);
        target.base = by_name.or_else(by_selector).unwrap_or_default();
        target.change.old = labels.get(target.base).cloned().unwrap_or_default();
        target.weight = if by_share { share } else { target.weight };
        snapshot.targets.push(target);
    }
    let mut others = sources.into_iter().cloned();
    snapshot.source = others.next().unwrap_or_else(|| snapshot.source.clone());
    snapshot.merge = Some(Merge { others: others.collect(), labels, running_sets: Vec::new(), untouched });
}

fn check(targets: &[Target]) -> Result<(), Blocker> {
    for (index, target) in targets.iter().enumerate() {
        let Change { new, selector, .. } = &target.change;
        if let Some(key) = selector.keys().find(|key| !selector.admits(key, new.get(*key))) {
            let has = new.get(key).map_or(format!("no label {key}"), |value| format!("{key}={value}"));
            return Err(Reason::SelectorMismatch.because(format!(
                "the pods of {} would have {has}, which the selector {selector} does not match. Delete this migration and create it with {key} in podLabels.set or podLabels.remove.",
                target.name
            )));
        }
        if let Some(other) = targets.iter().take(index).find(|other| other.change.selector.overlaps(selector))
        {
            return Err(Reason::TargetsOverlap.because(format!(
                "targets {} ({}) and {} ({selector}) could select the same pod. Delete this migration and create it with a label whose value differs in each target.",
                other.name, other.change.selector, target.name
            )));
        }
    }
    Ok(())
}

fn strategy(spec: &Spec, snapshot: &Snapshot) -> Result<StrategyType, Blocker> {
    let recreates = |source: &Object| source.text("/spec/strategy/type") == "Recreate";
    let source = snapshot.sources().find(|source| recreates(source)).unwrap_or(&snapshot.source);
    let no_extra_pods = match source.kind {
        Kind::StatefulSet => Some("a StatefulSet's pods have fixed names and volumes"),
        Kind::DaemonSet => Some("a DaemonSet runs one pod a node"),
        _ => recreates(source).then_some("its strategy is Recreate"),
    };
    let stays = |(target, share): (&Target, i64)| {
        let base = snapshot.source_at(target.base);
        snapshot.merges() && share == 0
            || target.name == base.name() && share == base.replicas() && target.change.is_empty()
    };
    let same_pods = snapshot.targets.iter().zip(snapshot.shares(snapshot.total())).all(stays);
    match (spec.strategy.as_ref().and_then(|s| s.kind), no_extra_pods) {
        (Some(StrategyType::RollingUpdate), Some(why)) => Err(Reason::StrategyUnsupported.because(format!(
            "RollingUpdate runs extra pods, which {source} must not: {why}. Set spec.strategy.type to InPlace, or remove it."
        ))),
        (Some(chosen), _) => Ok(chosen),
        (None, None) if !same_pods => Ok(StrategyType::RollingUpdate),
        (None, _) => Ok(StrategyType::InPlace),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::engine::memory::Memory;
    use crate::labels::parse;

    fn deployment(name: &str, labels: &str, strategy: &str) -> Object {
        let labels = parse(labels);
        let spec = json!({"strategy": {"type": strategy}, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": crate::labels::with(&labels, "tier", "ui")}}});
        Object::new(Kind::Deployment, json!({"metadata": {"name": name, "namespace": "shop"}, "spec": spec}))
    }

    fn resolved(mut spec: Value, cluster: &[Object]) -> Result<Snapshot, Reason> {
        spec["workloadRef"] = json!({"name": "web"});
        let spec = serde_json::from_value(spec).unwrap();
        Memory::of(cluster.to_vec()).run(|view| resolve(&spec, view)).map_err(|halt| match halt {
            Halt::Block(blocker) => blocker.reason,
            other => panic!("{other:?}"),
        })
    }

    #[test]
    fn resolves_the_strategy_or_says_why_not() {
        use StrategyType::{InPlace, RollingUpdate};
        let to = |labels: &str| json!({"selector": {"matchLabels": parse(labels)}});
        let rolling =
            json!({"selector": {"matchLabels": {"app": "site"}}, "strategy": {"type": "RollingUpdate"}});
        let unmet = json!({"selector": {"matchExpressions": [{"key": "x", "operator": "Exists"}]}});
        let overlapping = json!({"targets": [{"name": "a", "matchLabels": {"x": "1"}}, {"name": "b", "matchLabels": {"y": "1"}}]});
        for (spec, own_strategy, expected) in [
            (to("app=site"), "RollingUpdate", Ok(Some(RollingUpdate))),
            (to("app=web,tier=ui"), "RollingUpdate", Ok(Some(InPlace))),
            (to("app=site"), "Recreate", Ok(Some(InPlace))),
            (json!({"targets": [{"name": "a"}]}), "RollingUpdate", Ok(Some(RollingUpdate))),
            (to("app=web"), "RollingUpdate", Ok(None)),
            (rolling, "Recreate", Err(Reason::StrategyUnsupported)),
            (unmet, "RollingUpdate", Err(Reason::SelectorMismatch)),
            (overlapping, "RollingUpdate", Err(Reason::TargetsOverlap)),
        ] {
            let result = resolved(spec.clone(), &[deployment("web", "app=web", own_strategy)]);
            assert_eq!(result.map(|s| s.strategy), expected, "{spec}");
        }
    }

    #[test]
    fn later_labels_win_and_old_keys_stay() {
        let spec = json!({
            "selector": {"matchLabels": {"name": "web", "shard": "0"}},
            "podLabels": {"set": {"name": "lost", "team": "blue"}, "remove": ["app"]},
            "targets": [{"name": "a", "matchLabels": {"shard": "1"}}],
        });
        let snapshot = resolved(spec, &[deployment("web", "app=web", "RollingUpdate")]).unwrap();
        assert_eq!(snapshot.targets[0].change.new, parse("name=web,shard=1,team=blue,tier=ui"));
    }

    #[test]
    fn a_finished_split_is_recognised_without_its_source() {
        let spec = json!({"targets": [{"name": "a", "matchLabels": {"s": "1"}}, {"name": "b", "matchLabels": {"s": "2"}}]});
        let shards = [deployment("a", "app=web,s=1", ""), deployment("b", "app=web,s=2", "")];
        assert_eq!(resolved(spec.clone(), &shards).map(|s| s.strategy), Ok(None));
        assert_eq!(resolved(spec, &shards[..1]).map(|s| s.strategy), Err(Reason::WorkloadNotFound));
    }
}
