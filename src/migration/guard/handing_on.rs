//! Passes the guard from the migration to the workload, which keeps it through later migrations.

use std::collections::BTreeSet;

use k8s_openapi::jiff::SignedDuration;
use serde::Deserialize;
use serde_json::json;

use super::upkeep::{follow, way_back};
use crate::api::{GuardSpec, GuardedLabels, Retired, Status, stored_time};
use crate::dependents::kinds::{DependentKind, sites};
use crate::engine::{Progress, Propagation, Query, Write, apply, token};
use crate::labels::{Labels, Selector};
use crate::migration::context::Context;
use crate::migration::forcing;
use crate::object::{Kind, Object, derived_name, digest};

const THIRTY_DAYS: i32 = 30 * 86_400;
/// Each write to a guarded dependent is held against all of them, within the API server's budget for a policy.
const MOST_RETIRED: usize = 10;
const GUARDED: [Kind; 3] = [Kind::Service, Kind::PodDisruptionBudget, Kind::NetworkPolicy];

/// An earlier version left the guard in the status of a complete migration.
fn end_those_in_status(cx: &Context, migrations: &[Object]) -> Progress {
    let is_earlier = |migration: &&Object| {
        let (status, source) = (Status::from(*migration), &cx.snapshot.source);
        let mut targets = status.plan.iter().flat_map(|plan| &plan.targets);
        status.is_finished()
            && migration.text("/spec/workloadRef/kind") == source.kind.name()
            && targets.any(|target| cx.snapshot.sources().any(|source| source.name() == target.name))
    };
    let earlier = migrations.iter().filter(is_earlier);
    apply(earlier.filter_map(|m| Write::edit(m, |m| m.remove("/status/guard"))).map(Write::of_status))
}

/// A migration that changes no label has made no survey. The upgrade that follows it may still change some.
fn unsurveyed_dependents(cx: &Context, labels: &Labels) -> Progress<Vec<String>> {
    let mut found = Vec::new();
    cx.view.prefetch(GUARDED.map(Query::Outlines))?;
    for kind in GUARDED.into_iter().filter_map(DependentKind::of) {
        for object in cx.view.if_allowed(Query::Outlines(kind.kind))?.unwrap_or_default() {
            let sites = sites(object, &kind.rule, cx.namespace_object()?);
            found.extend(sites.iter().any(|site| site.selector.matches(labels)).then(|| object.uid().into()));
        }
    }
    Ok(found)
}

/// `None` where a plain rollback passes: the webhook sees to it, or the workload has no new immutable field.
fn retired_now(cx: &Context, labels: Labels) -> Option<Retired> {
    let lasts = SignedDuration::from_secs(cx.spec.guard_seconds.unwrap_or(THIRTY_DAYS).into());
    let expiry = cx.status.hand_over_time.as_ref()?.0.checked_add(lasts).ok()?;
    let selector = cx.snapshot.any_source().to_string();
    (!cx.automatic && !cx.spec.only_relabels()).then(|| Retired {
        selector,
        labels,
        expiry_time: stored_time(expiry),
        in_use_by: None,
    })
}

/// `None` if there is nothing to guard.
fn wanted(cx: &Context, earlier: Vec<GuardSpec>, workloads: &[&Object]) -> Progress<Option<GuardSpec>> {
    let (Some(own), Some(first)) = (super::whole(cx.snapshot, GuardedLabels::New), workloads.first()) else {
        return Ok(None);
    };
    let (mut dependents, mut other_keys) =
        (BTreeSet::from_iter(own.dependents), BTreeSet::from_iter(own.other_keys));
    if !cx.snapshot.changes_labels() {
        dependents.extend(unsurveyed_dependents(cx, &own.old_labels)?);
    }
    let mut retired = Vec::from_iter(retired_now(cx, own.old_labels));
    for guard in earlier {
        dependents.extend(guard.dependents);
        other_keys.extend(guard.other_keys);
        // With that selector again, the workload can be rolled back to those labels by anyone.
        retired.extend(guard.retired.into_iter().filter(|old| old.selector != first.selector().to_string()));
    }
    retired.truncate(MOST_RETIRED);
    let mut guard = GuardSpec {
        kind: cx.spec.workload_ref.kind,
        way_back: way_back(first),
        exempt_writer: forcing::writer(cx.view, first)?,
        dependents: dependents.into_iter().collect(),
        other_keys: other_keys.into_iter().collect(),
        retired,
        ..GuardSpec::default()
    };
    follow(&mut guard, workloads, cx.now);
    Ok((!guard.retired.is_empty() && !guard.dependents.is_empty()).then_some(guard))
}

/// A guard is a help and no part of the workload, so a cluster that lacks its kind or the right to write it stops nothing.
pub fn hand_on(cx: &Context) -> Progress {
    let [migrations, guards] =
        [Kind::SelectorMigration, Kind::SelectorGuard].map(|kind| Query::List(kind, Selector::everything()));
    cx.view.prefetch([migrations, guards.clone()])?;
    let migrations = cx.view.list(Kind::SelectorMigration, Selector::everything())?;
    end_those_in_status(cx, migrations)?;

    let workloads = Vec::from_iter(cx.successors()?.into_iter().flatten());
    let Some((guards, first)) = cx.view.if_allowed(guards)?.zip(workloads.first()) else { return Ok(()) };
    let name = derived_name(first.name(), &digest(&first.to_string(), 5));
    let is_of_a_source = |spec: &GuardSpec| {
        spec.kind == cx.spec.workload_ref.kind
            && cx.spec.sources().any(|source| spec.workloads.contains(source))
    };
    let readable =
        guards.iter().filter_map(|guard| Some((guard, GuardSpec::deserialize(guard.at("/spec")).ok()?)));
    let (mut outdated, earlier): (Vec<_>, Vec<_>) =
        readable.filter(|(guard, spec)| guard.name() == name || is_of_a_source(spec)).unzip();
    let present = outdated.extract_if(.., |guard| guard.name() == name).next();

    let mut writes = Vec::new();
    if !present.is_some_and(|guard| guard.is_owned_by(first.uid())) {
        match wanted(cx, earlier, &workloads)? {
            Some(mut spec) => {
                let own = migrations.iter().find(|migration| token(migration.uid()) == cx.token);
                spec.migration = own.map_or("", Object::name).into();
                let fill = |guard: &mut Object| {
                    guard.set("/spec", json!(spec));
                    guard.set_owners(workloads.iter().map(|workload| workload.as_owner()).collect());
                };
                let mut new = Object::named(Kind::SelectorGuard, &name);
                fill(&mut new);
                writes.extend(present.map_or(Some(Write::create(new)), |guard| Write::edit(guard, fill)));
            }
            None => outdated.extend(present),
        }
    }
    // The others go only once their history is in the new one.
    writes.extend(outdated.into_iter().map(|guard| Write::delete(guard, Propagation::Background)));
    for write in writes {
        if cx.view.dry_run(&write)?.is_none_or(|refusal| refusal.code == 409 && !write.is_creation()) {
            apply([write])?;
        }
    }
    Ok(())
}
