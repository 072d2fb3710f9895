//! What a migration with several sources needs before their pods can be taken as one pool.

use std::collections::BTreeSet;

use serde_json::Value;

use super::context::{Context, until_observed};
use super::rivals;
use super::state::{Input, Recording, Turn, stored};
use crate::api::{Reason, WorkloadRef, keys};
use crate::engine::{Blocker, Halt, Progress, Query, View, Write, apply, together, until};
use crate::object::{Object, folded, json};

const MOST_SHOWN: usize = 5;
const LONGEST_VALUE: usize = 80;

fn named(input: &Input, name: &str) -> WorkloadRef {
    WorkloadRef { name: name.into(), ..input.spec.workload_ref.clone() }
}

/// The sources that nobody has locked. Blocks if another migration has one.
pub fn unlocked(input: &Input, view: &View) -> Progress<Vec<WorkloadRef>> {
    let workloads = Vec::from_iter(input.spec.sources().map(|name| named(input, name)));
    let query = |workload| Query::Get(view.records(), stored::lock_name(workload));
    view.prefetch(workloads.iter().map(query))?;
    together(workloads.iter().map(|workload| rivals::check(view, workload)))?;
    let mut free = Vec::new();
    for workload in &workloads {
        match view.if_allowed(query(workload))?.and_then(<[_]>::first) {
            None => free.push(workload.clone()),
            Some(lock) if lock.label(keys::MIGRATION) == Some(input.token) => {}
            Some(lock) => {
                let owner = lock.annotation(keys::MIGRATION_NAME).unwrap_or("(unknown)");
                return Err(Reason::MigrationInProgress.because(format!(
                    "SelectorMigration {owner} is already migrating {workload}. Wait for it, or abort it. If it was removed by force, check the workload and then delete {lock}."
                )).into());
            }
        }
    }
    Ok(free)
}

pub fn lock(cx: &Context) -> Progress {
    let free = unlocked(cx, cx.view)?;
    let name = cx.status.snapshot.as_ref().map_or("", |snapshot| &snapshot.name);
    let held = cx.view.get(cx.view.records(), name)?;
    let held = held.ok_or_else(|| Halt::Wait(format!("{} {name}", cx.view.records())))?;
    apply(free.iter().map(|workload| Write::create(stored::lock_like(held, workload))))
}

/// Compares pod templates, but for the labels that tell shards apart or that the migration changes.
struct Likeness(BTreeSet<String>);

impl Likeness {
    fn of(cx: &Context) -> Self {
        let asked = cx.spec.pod_labels.clone().unwrap_or_default();
        let targets = cx.snapshot.targets.iter().map(|target| target.change.selector.clone());
        let selectors = cx.snapshot.sources().map(Object::selector).chain(targets);
        let selected = selectors.flat_map(|selector| Vec::from_iter(selector.keys().cloned()));
        Self(selected.chain(asked.set.into_keys()).chain(asked.remove).collect())
    }

    fn template(&self, object: &Object) -> Value {
        let mut template = object.plain_template();
        json::retain_keys(&mut template, "/metadata/labels", |key| !self.0.contains(key));
        template
    }

    fn difference(&self, one: &Object, other: &Object) -> Option<String> {
        let templates = [one, other].map(|object| self.template(object));
        if templates[0] == templates[1] {
            return None;
        }
        let templates = templates.each_ref().map(folded::unfolded);
        let changes = json_patch::diff(&templates[0], &templates[1]);
        let shown = changes.iter().take(MOST_SHOWN).map(|change| {
            let [ours, theirs] =
                templates.each_ref().map(|template| match json::at(template, change.path().as_str()) {
                    Value::Null => "nothing".into(),
                    value => value.to_string().chars().take(LONGEST_VALUE).collect::<String>(),
                });
            format!("{} is {ours} and {theirs}", json::field(change.path().as_str()))
        });
        Some(Vec::from_iter(shown).join("; "))
    }
}

fn differ(one: &Object, other: &Object, difference: &str) -> Blocker {
    Reason::TemplatesDiffer.because(format!(
        "the pods of {one} and {other} differ in more than the shard labels: {difference}. Give them one template, and let it roll out."
    ))
}

/// For preflight: at the start, every source has the template of the first.
pub fn blocker(cx: &Context) -> Progress<Option<Blocker>> {
    let (likeness, first) = (Likeness::of(cx), &cx.snapshot.source);
    let untouched =
        together(cx.snapshot.untouched().iter().map(|shard| cx.view.get(first.kind, &shard.name)))?;
    let mut all = cx.snapshot.sources().chain(untouched.into_iter().flatten());
    Ok(all.find_map(|other| Some(differ(first, other, &likeness.difference(first, other)?))))
}

/// For a merge in place, the ReplicaSet that has each source's pods, or would have if it had any.
pub fn running_sets<'a>(cx: &Context<'a>) -> Progress<Vec<&'a Object>> {
    let mut running = Vec::new();
    if !cx.snapshot.merges() || cx.snapshot.is_rolling() {
        return Ok(running);
    }
    for (index, source) in cx.live_sources()?.into_iter().enumerate() {
        let sets = cx.sets_from(index)?;
        until(sets.iter().filter(|set| set.replicas() > 0).count() <= 1, || {
            format!("the rollout of {source} to finish or be undone before its pods are dealt out")
        })?;
        let rank = |set: &&Object| {
            (set.replicas() > 0, set.plain_template() == source.plain_template(), set.revision())
        };
        let set = sets.into_iter().max_by_key(rank);
        running.push(set.ok_or_else(|| {
            Halt::Wait(format!("{source} to have a ReplicaSet; if it is paused, resume it"))
        })?);
    }
    Ok(running)
}

/// Passes unless a deploy would be lost, or would put pods under a template that they don't have.
pub fn await_likeness(cx: &Context) -> Progress {
    if !cx.snapshot.merges() {
        return Ok(());
    }
    let (likeness, sources) = (Likeness::of(cx), cx.live_sources()?);
    let model = sources.get(cx.snapshot.targets.first().map_or(0, |target| target.base));
    for (index, (live, stored)) in sources.iter().zip(cx.snapshot.sources()).enumerate() {
        let is_deploy_lost = cx.snapshot.heir(index).is_none() && likeness.difference(live, stored).is_some();
        if let Some(model) = model.filter(|_| is_deploy_lost)
            && let Some(difference) = likeness.difference(model, live)
        {
            return Err(differ(model, live, &difference).into());
        }
    }
    if cx.snapshot.is_rolling() {
        return Ok(());
    }
    until_observed(sources.iter().copied())?;
    let running = Vec::from_iter(sources.into_iter().zip(running_sets(cx)?));
    let Some(((first, model), others)) = running.split_first() else { return Ok(()) };
    let unlike =
        others.iter().find_map(|(other, set)| Some(differ(first, other, &likeness.difference(model, set)?)));
    unlike.map_or(Ok(()), |blocker| Err(blocker.into()))
}

/// The cure is a rollout, which the sources can't make while we have them paused.
pub fn turn_back_unless_alike(cx: &Context) -> Recording {
    if cx.snapshot.merges() {
        until_observed(cx.standing_sources()?)?;
    }
    match await_likeness(cx) {
        Err(Halt::Wait(_) | Halt::Block(_)) => Turn::Pause.take(),
        checked => Ok(checked?),
    }
}

#[cfg(test)]
mod tests {
    use crate::object::Kind;
    use serde_json::json;

    use super::*;
    use crate::dependents::kinds::tests::with_custom;
    use crate::engine::memory::object;
    use crate::labels::parse;
    use crate::migration::handover::deployment::hash_bridge;
    use crate::migration::testing::{Story, TOKEN, assessed, pod, service, stored, workload};

    fn shard(number: usize, replicas: i64) -> Vec<Object> {
        let name = if number == 1 { "web".into() } else { format!("web-{number}") };
        let (labels, set) = (format!("app=web,s={number}"), format!("set-{number}"));
        let hashed = format!("{labels},pod-template-hash=1");
        let pods = (0..replicas).map(|n| pod(&format!("{set}-{n}"), &hashed).under(Kind::ReplicaSet, &set));
        let own = workload(Kind::ReplicaSet, &set, &hashed, replicas).under(Kind::Deployment, &name);
        pods.chain([own, workload(Kind::Deployment, &name, &labels, replicas)]).collect()
    }

    /// Three shards of two pods.
    fn story(spec: Value) -> Story {
        let mut story =
            Story::in_place("app=site").with_spec(json!({"selector": null, "mergeFrom": ["web-2", "web-3"]}));
        story.cluster = crate::engine::memory::Memory::of((1..=3).flat_map(|number| shard(number, 2)));
        story.with_spec(spec)
    }

    fn weights(weights: &[i64]) -> Value {
        let target = |(weight, n)| json!({"name": if n == 1 { "web".into() } else { format!("web-{n}") }, "matchLabels": {"s": format!("{n}")}, "weight": weight});
        json!({"targets": Vec::from_iter(weights.iter().zip(1..).map(target))})
    }

    #[test]
    fn a_merge_takes_only_the_shards_that_change_or_says_what_stands_in_the_way() {
        let newer = json!({"spec": {"template": {"spec": {"containers": [{"image": "app:2"}]}}}});
        let budget = |labels| {
            object(
                Kind::PodDisruptionBudget,
                "d",
                "",
                json!({"spec": {"selector": {"matchLabels": parse(labels)}}}),
            )
        };
        let mut other = story(json!({})).started();
        other.spec.workload_ref.name = "web-3".into();
        let whole = json!({"selector": {"matchLabels": {"app": "web"}}, "podLabels": {"remove": ["s"]}});
        let only_two = json!({"mergeFrom": ["web-2"], "selector": {"matchLabels": {"app": "web"}}});
        let again = json!({"mergeFrom": null, "workloadRef": {"name": "web-2"}, "targets": [{"name": "web-2", "matchLabels": {"s": "1"}}, {"name": "b", "matchLabels": {"s": "b"}}]});
        let rehashed = vec![
            workload(Kind::Deployment, "web", "app=web,s=1", 0),
            workload(Kind::ReplicaSet, "set-1", "app=web,s=1,pod-template-hash=2", 0)
                .under(Kind::Deployment, "web"),
        ];
        let mut unnamed = weights(&[1, 1, 1, 1]);
        unnamed["mergeFrom"] = json!(["web-2"]);
        for (spec, more, expected) in [
            (json!({}), vec![], "web web-2 web-3 to web"),
            (weights(&[1, 1, 1]), vec![], "done"),
            (weights(&[3, 2, 1]), vec![], "web web-3 to web web-3"),
            (weights(&[2, 3, 1]), vec![], "web-2 web-3 to web-2 web-3"),
            (weights(&[2, 2, 1, 1]), vec![], "web-3 to web-3 web-4"),
            (weights(&[9, 9, 9, 1]), vec![], "web-3 to web-3 web-4"),
            (weights(&[1, 1]), shard(3, 0), "web-2 web-3 to web-2"),
            (json!({"mergeFrom": ["gone"]}), vec![], "done"),
            (json!({"mergeFrom": ["web-2", "gone"]}), vec![], "WorkloadNotFound: Deployment gone"),
            (
                json!({}),
                vec![workload(Kind::Deployment, "web-3", "app=web,s=3", 2).with(newer)],
                r#"TemplatesDiffer: image is "app:1" and "app:2""#,
            ),
            (
                weights(&[2, 2, 1, 1]),
                vec![
                    workload(Kind::Deployment, "web", "app=web,s=1", 2)
                        .with(json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})),
                ],
                "TemplatesDiffer: version",
            ),
            (
                json!({"mergeFrom": null, "targets": weights(&[1, 1])["targets"].clone().as_array().map(|t| [t[0].clone(), json!({"name": "b", "matchLabels": {"s": "b"}})])}),
                vec![service("d", "app=web,s=1")],
                "web to web b",
            ),
            (
                json!({}),
                [rehashed, vec![service("d", "pod-template-hash=1")]].concat(),
                "DependentAmbiguous: hash",
            ),
            (json!({}), vec![stored(&other, "other", 1)], "MigrationInProgress: Deployment web-3"),
            (json!({}), vec![service("d", "app=web,s=1"), budget("app=web")], "web web-2 web-3 to web"),
            (
                weights(&[1, 1]),
                vec![service("d", "app=web,s=3")],
                "DependentBlocked: Deployment web-3, which goes away",
            ),
            (weights(&[1, 1]), vec![budget("s=3")], "DependentBlocked: Deployment web-3, which goes away"),
            (whole, vec![service("d", "app=web,s=1")], "DependentAmbiguous: Service d"),
            (only_two, vec![], "TargetsOverlap: web-3 in mergeFrom"),
            (again, vec![], "TargetsOverlap: pods of Deployment web."),
            (unnamed, vec![], "NameTaken: in mergeFrom"),
        ] {
            let story = story(spec.clone()).and(more);
            let assessment = assessed(&story.spec, &story.cluster);
            match (assessment.blockers.first(), assessment.snapshot) {
                (Some(Blocker { reason, message }), _) => {
                    let (named, says) = expected.split_once(": ").unwrap_or_default();
                    assert!(reason.as_str() == named && message.contains(says), "{spec}: {message}");
                }
                (None, Some(snapshot)) if snapshot.strategy.is_some() => {
                    let sources = Vec::from_iter(snapshot.sources().map(Object::name)).join(" ");
                    let targets = Vec::from_iter(snapshot.targets.iter().map(|t| t.name.as_str())).join(" ");
                    assert_eq!(
                        (format!("{sources} to {targets}"), snapshot.dependents),
                        (expected.into(), vec![]),
                        "{spec}"
                    );
                }
                _ => assert_eq!("done", expected, "{spec}"),
            }
        }
    }

    #[test]
    fn an_empty_shard_comes_or_goes_with_no_restart_and_its_hash_is_no_bridge() {
        let mut spec = weights(&[1, 1]);
        spec["strategy"] = Value::Null;
        let story = story(spec).and(shard(3, 0)).started();
        assert!(!story.snapshot.is_rolling());
        let marked = ["set-2", "set-3"].map(|name| story.cluster.get(Kind::ReplicaSet, name).marked(TOKEN));
        let alone = story.and(marked).without(Kind::Pod, "set-1-0").without(Kind::Pod, "set-1-1");
        assert_eq!(alone.after(hash_bridge::attempt).snapshot.bridge_hash, None);
    }

    #[test]
    fn sources_with_different_kinds_of_autoscaler_block() {
        let aimed = |name: &str| json!({"spec": {"scaleTargetRef": {"kind": "Deployment", "name": name}}});
        let mut story =
            story(json!({})).and([object(Kind::HorizontalPodAutoscaler, "web", "", aimed("web"))]);
        story.cluster = with_custom(story.cluster, "scaledobjects", aimed("web-2")).0;
        assert!(story.assessment().blockers[0].message.contains("one kind"));
    }

    #[test]
    fn a_deploy_stops_a_roll_only_if_it_would_be_lost() {
        let deployed = |name, labels| {
            workload(Kind::Deployment, name, labels, 2)
                .with(json!({"spec": {"template": {"spec": {"hostname": "new"}}}}))
        };
        let [first, last] = [deployed("web", "app=web,s=1"), deployed("web-3", "app=web,s=3")];
        let story = story(json!({"strategy": {"type": "RollingUpdate"}})).started();
        for (deploys, expected) in
            [(vec![&first], "done"), (vec![&last], "TemplatesDiffer"), (vec![&first, &last], "done")]
        {
            assert_eq!(story.and(deploys.into_iter().cloned()).outcome(await_likeness), expected);
        }
    }
}
