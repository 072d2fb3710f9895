//! Keeps each SelectorGuard true to its workload, and ends it.

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::api::{GuardSpec, Retired, Spec, Status};
use crate::engine::{Progress, Propagation, Query, View, Write, apply};
use crate::labels::{self, Labels, Selector};
use crate::migration::forcing;
use crate::object::{Kind, Object};
use crate::workload::WORKLOADS;

/// How to take a migrated workload back. It completes "To go back, migrate the workload back first: ...".
pub fn way_back(workload: &Object) -> String {
    let is_plain = |text: &str| !text.is_empty() && labels::is_value(text);
    let namespace = workload.namespace();
    match workload.helm_release().filter(|(namespace, name)| is_plain(namespace) && is_plain(name)) {
        _ if workload.reconciler().is_some() => format!(
            "commit the old manifests with what `reselect check -n {namespace} --emit -f OLD_MANIFESTS` prints"
        ),
        Some((namespace, name)) => format!("run `reselect helm rollback {name} REVISION -n {namespace}`"),
        None => format!("run `reselect migrate -n {namespace} -f OLD_MANIFESTS`, and then apply them"),
    }
}

/// Brings it up to date with its workloads and the time.
pub(super) fn follow(guard: &mut GuardSpec, workloads: &[&Object], now: Timestamp) {
    guard.retired.retain(|old| old.expiry_time.0 > now);
    guard.workloads = workloads.iter().map(|workload| workload.name().into()).collect();
    guard.labels = workloads.iter().map(|workload| workload.template_labels()).collect();
    let is_fixed = |key: &String| workloads.iter().any(|w| w.selector().has_key(key));
    let with_values_of = |old: &Retired| {
        let earlier = |(key, value): (String, String)| {
            let value = old.labels.get(&key).filter(|_| !is_fixed(&key)).cloned().unwrap_or(value);
            (key, value)
        };
        labels::common(&guard.labels).into_iter().map(earlier).collect()
    };
    guard.reachable = guard.retired.iter().map(with_values_of).collect();
    let retired = guard.retired.iter().map(|old| &old.labels);
    let known = Vec::from_iter(retired.cloned().chain([labels::common(&guard.labels)]));
    guard.other_keys.retain(|key| known.iter().all(|labels| !labels.contains_key(key)));
}

/// Whether a selector that goes back to these labels may well mean the other workload. Where the guarded pods
/// still have the old selector's, only the rest tell.
fn has_taken_up(other: &Labels, old: &Retired, own: &[Labels]) -> bool {
    let Some(selector) = Selector::printed(&old.selector) else { return false };
    let is_lost = |(key, value): &(&String, &String)| own.iter().all(|now| now.get(*key) != Some(value));
    let has_the_rest = old.labels.iter().filter(is_lost).all(|(key, value)| other.get(key) == Some(value));
    selector.matches(other) && (has_the_rest || !own.iter().any(|now| selector.matches(now)))
}

fn is_being_migrated(view: &View, guard: &GuardSpec) -> Progress<bool> {
    let migrations = view.list(Kind::SelectorMigration, Selector::everything())?.iter();
    let specs = migrations.filter(|m| !Status::from(*m).is_finished()).map(Spec::read);
    Ok(specs.flatten().any(|spec| {
        spec.workload_ref.kind == guard.kind && spec.sources().any(|name| guard.workloads.contains(name))
    }))
}

/// What the guards of a namespace wait for.
#[derive(Debug, Default, PartialEq)]
pub struct Upkeep {
    pub has_guards: bool,
    /// Whether a status can change one: a workload with old labels may get ready, or a migration may end.
    pub heeds_status: bool,
    pub next_expiry: Option<Timestamp>,
}

pub fn tend(view: &View, now: Timestamp) -> Progress<Upkeep> {
    // Before the workloads, so that a guard which a migration has written meanwhile fails the write.
    let guards = view.list(Kind::SelectorGuard, Selector::everything())?;
    if guards.is_empty() {
        return Ok(Upkeep::default());
    }
    view.prefetch(WORKLOADS.map(Query::Outlines))?;
    let mut all = Vec::new();
    for kind in WORKLOADS {
        all.extend(view.outlines(kind)?.iter().map(|workload| (workload, workload.template_labels())));
    }
    let (mut upkeep, mut writes) = (Upkeep { has_guards: true, ..Upkeep::default() }, Vec::new());
    for stored in guards {
        let Ok(mut guard) = GuardSpec::deserialize(stored.at("/spec")) else { continue };
        let owners = stored.owners();
        let (own, others): (Vec<_>, Vec<_>) =
            all.iter().partition(|(workload, _)| owners.iter().any(|owner| owner.uid == workload.uid()));
        // A hand-over takes the owner away for a while.
        if own.len() < guard.workloads.len() && is_being_migrated(view, &guard)? {
            upkeep.heeds_status = true;
            continue;
        }
        let mut own = Vec::from_iter(own.into_iter().map(|(workload, _)| *workload));
        own.sort_by_key(|workload| guard.workloads.iter().position(|name| name == workload.name()));
        follow(&mut guard, &own, now);
        let Some(first) = own.first().filter(|_| !guard.retired.is_empty()) else {
            writes.push(Write::delete(stored, Propagation::Background));
            continue;
        };
        guard.exempt_writer = forcing::writer(view, first)?;
        for old in &mut guard.retired {
            old.in_use_by = None;
            for (other, labels) in &others {
                if old.in_use_by.is_none() && has_taken_up(labels, old, &guard.labels) {
                    upkeep.heeds_status = true;
                    let running =
                        view.get(other.kind, other.name())?.filter(|whole| whole.ready_replicas() > 0);
                    old.in_use_by = running.map(ToString::to_string);
                }
            }
            upkeep.next_expiry = upkeep.next_expiry.into_iter().chain([old.expiry_time.0]).min();
        }
        writes.extend(Write::edit(stored, |stored| stored.set("/spec", json!(guard))));
    }
    apply(writes).map(|()| upkeep)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::stored_time;
    use crate::engine::memory::{Memory, object};
    use crate::labels::parse;
    use crate::migration::testing::workload;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn deployment(name: &str, selector: &str, more: &str, ready: i64) -> Object {
        let rest = json!({"spec": {"template": {"metadata": {"labels": parse(more)}}}, "status": {"readyReplicas": ready}});
        workload(Kind::Deployment, name, selector, 1).with(rest)
    }

    /// Of Deployment web, which had the selector `app=web` and `tier=front,version=1` besides.
    fn guarded(web: Object) -> Memory {
        let (selector, labels) = ("app=web".into(), parse("app=web,tier=front,version=1"));
        let old = Retired { selector, labels, expiry_time: stored_time(at(100)), in_use_by: None };
        let mut spec = GuardSpec { retired: vec![old], ..GuardSpec::default() };
        follow(&mut spec, &[&web], at(0));
        let guard =
            object(Kind::SelectorGuard, "web", "", json!({"spec": spec})).under(Kind::Deployment, "web");
        Memory::of([guard, web])
    }

    #[test]
    fn a_guard_follows_the_labels_of_its_workload() {
        let cluster = guarded(deployment("web", "app=site", "tier=front,version=1", 1));
        assert_eq!(cluster.outcome(|view| tend(view, at(0))), "done");
        let upgraded = cluster.and([deployment("web", "app=site", "version=2", 1)]);
        let guard = upgraded.patched(|view| tend(view, at(0))).get(Kind::SelectorGuard, "web");
        assert_eq!(guard.at("/spec/labels"), &json!([parse("app=site,version=2")]));
        assert_eq!(guard.at("/spec/reachable"), &json!([parse("app=site,version=1")]));
    }

    #[test]
    fn a_stored_guard_of_format_1_opens_whole() {
        let stored: serde_json::Value =
            serde_json::from_str(include_str!("../../../tests/fixtures/guard-format-1.json")).unwrap();
        let mut guard = GuardSpec::deserialize(&stored).unwrap();
        follow(&mut guard, &[&deployment("web", "app=site", "version=2", 1)], at(0));
        assert_eq!(json!(guard), stored);
    }

    #[test]
    fn a_guard_ends_with_its_time_or_its_workload_but_not_in_a_hand_over() {
        let cluster = guarded(deployment("web", "app=site", "", 1));
        let gone = cluster.clone().without(Kind::Deployment, "web");
        let namesake = deployment("web", "app=web", "", 1).with(json!({"metadata": {"uid": "another"}}));
        let migration = |status| {
            object(
                Kind::SelectorMigration,
                "m",
                "",
                json!({"spec": {"workloadRef": {"name": "web"}}, "status": status}),
            )
        };
        let (ended, deleted) = (json!({"completionTime": at(0)}), "delete SelectorGuard web");
        for (cluster, second, expected) in [
            (cluster.clone(), 99, "done"),
            (cluster, 100, deleted),
            (gone.clone(), 0, deleted),
            (gone.clone().and([namesake]), 0, deleted),
            (gone.clone().and([migration(json!({}))]), 0, "done"),
            (gone.and([migration(ended)]), 0, deleted),
        ] {
            assert_eq!(cluster.outcome(|view| tend(view, at(second))), expected);
        }
    }

    #[test]
    fn old_labels_are_free_while_another_running_workload_has_them() {
        for (own, other, ready, is_free) in [
            ("app=site", "app=web", 1, true),
            ("app=site", "app=web", 0, false),
            ("app=site", "app=db,tier=front,version=1", 1, false),
            ("app=web,part=a", "app=web,part=b", 1, false),
            ("app=web,part=a", "app=web,tier=front,version=1", 1, true),
        ] {
            let cluster = guarded(deployment("web", own, "", 1)).and([deployment("other", other, "", ready)]);
            let guard = cluster.patched(|view| tend(view, at(0))).get(Kind::SelectorGuard, "web");
            assert_eq!(
                guard.text("/spec/retired/0/inUseBy") == "Deployment other",
                is_free,
                "{own}; {other}"
            );
        }
    }

    #[test]
    fn the_way_back_is_that_of_the_tool_and_has_no_text_that_a_shell_would_run() {
        let helm =
            |name| json!({"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": "apps"});
        for (annotations, labels, expected) in [
            (helm("demo"), "", "`reselect helm rollback demo REVISION -n apps`"),
            (helm("a;b"), "", "`reselect migrate -n shop -f OLD_MANIFESTS`"),
            (helm("demo"), "helm.toolkit.fluxcd.io/name=demo", "commit the old manifests"),
        ] {
            let workload =
                object(Kind::Deployment, "web", labels, json!({"metadata": {"annotations": annotations}}));
            assert!(way_back(&workload).contains(expected), "{}", way_back(&workload));
        }
    }
}
