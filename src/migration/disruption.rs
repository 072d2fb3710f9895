//! Keeps a drain from getting more out of a PodDisruptionBudget than it would have without a migration.
//!
//! With `maxUnavailable` or a percentage, a budget counts from the replicas of its pods' controllers. A pod that has no
//! controller counts as healthy but not as expected. One whose controller has no scale makes the budget refuse every
//! eviction, so a StatefulSet's pods are parked for the hand-over. A roll never lets the replicas add up to less.

use super::context::Context;
use super::quota;
use crate::api::Reason;
use crate::dependents::pin::{Entry, Pin};
use crate::engine::{Blocker, Progress, Write, apply};
use crate::labels::Labels;
use crate::object::{Kind, Object, Pod, SELECTOR};
use crate::workload::parking::{is_parking, parking};

/// The budgets over any of these pods that count from replicas.
pub fn relative<'a>(cx: &Context<'a>, pods: &[&Pod]) -> Progress<Vec<&'a Object>> {
    let budgets = cx.view.outlines(Kind::PodDisruptionBudget)?.iter().filter(|budget| {
        let selector = budget.selector();
        (!budget.at("/spec/maxUnavailable").is_null() || budget.at("/spec/minAvailable").is_string())
            && !budget.at(SELECTOR).is_null()
            && pods.iter().any(|pod| pod.is_live && selector.matches(&pod.labels))
    });
    Ok(budgets.collect())
}

/// Whether another StatefulSet is replacing a pod that the budget will have, pinned or not.
fn awaits_others(cx: &Context, budget: &Object) -> Progress<bool> {
    let pin = Pin::of(budget).unwrap_or_default();
    let (sites, selector) = (pin.sites(budget), budget.selector());
    let is_its = |labels: &Labels| {
        let is_pinned =
            |entry: &Entry| entry.wish().into_iter().chain([&entry.had]).any(|s| s.matches(labels));
        selector.matches(labels) || sites.iter().any(|site| is_pinned(site.entry))
    };
    let mut sets =
        cx.view.outlines(Kind::StatefulSet)?.iter().filter(|set| set.uid() != cx.snapshot.source.uid());
    Ok(sets.any(|set| set.replicas() > 0 && is_its(&set.template_labels())))
}

/// Those that have other pods too. One that has only the pods of a held workload expects none, and allows nothing.
fn shared<'a>(cx: &Context<'a>) -> Progress<Vec<&'a Object>> {
    let (own, mut found) = (cx.source_pods()?, Vec::new());
    let is_scaled = |pod: &Pod| pod.controller().is_some_and(|owner| owner.kind != Kind::DaemonSet.name());
    for budget in relative(cx, &own)? {
        let mut pods = cx.view.pods(budget.selector())?.iter();
        let has_others = pods.any(|pod| is_scaled(pod) && own.iter().all(|own| own.uid != pod.uid));
        found.extend((has_others || awaits_others(cx, budget)?).then_some(budget));
    }
    Ok(found)
}

pub fn needs_parking(cx: &Context) -> Progress<bool> {
    Ok(cx.snapshot.source.kind == Kind::StatefulSet && !shared(cx)?.is_empty())
}

/// A DaemonSet would start a second pod beside one that is parked ahead of the hold. A StatefulSet tries to, and a
/// quota keeps the charge for each try for up to five minutes.
pub fn blocker(cx: &Context) -> Progress<Option<Blocker>> {
    let source = &cx.snapshot.source;
    let budgets = if cx.snapshot.is_deployment() { Vec::new() } else { shared(cx)? };
    let Some(budget) = budgets.first() else { return Ok(None) };
    let why = match quota::on_pods(cx.view)?.first() {
        _ if source.kind == Kind::DaemonSet => String::new(),
        Some((quota, _)) => format!(", and what would prevent that uses up {quota} for some minutes"),
        None => return Ok(None),
    };
    Ok(Some(Reason::InvalidBudget.because(format!(
        "{budget} can't count the pods of {source} during the hand-over, so a drain could evict too many of its other pods{why}. Give the budget a number as minAvailable, or a selector that leaves those pods out."
    ))))
}

pub fn needs_room(budget: &Object, refusal: &str) -> Blocker {
    Reason::QuotaExceeded.because(format!(
        "{budget} counts from the replicas, so a roll has to start a pod before it stops one, and that is refused: {refusal}. Raise the quota, give the budget a number as minAvailable, or use strategy InPlace."
    ))
}

pub fn needs_surge(budget: &Object) -> Blocker {
    Reason::InvalidBudget.because(format!(
        "{budget} counts from the replicas, which a roll with maxSurge 0 has to lower, so a drain could evict too many pods. Set maxSurge to 1 in spec.strategy.rollingUpdate, give the budget a number as minAvailable, or use strategy InPlace."
    ))
}

fn is_parked(pod: &Pod) -> bool {
    pod.controller().is_some_and(is_parking)
}

/// For one pod under each budget, ahead of the hold. A cache that shows any pod orphaned then shows this too. The
/// StatefulSet can't make another of that name, and with the last ordinal it holds up no other.
pub fn parkings(cx: &Context) -> Progress<Vec<Write>> {
    if !cx.snapshot.shares_a_budget {
        return Ok(Vec::new());
    }
    let (pods, namespace, mut writes) = (cx.source_pods()?, cx.namespace_object()?, Vec::new());
    for selector in relative(cx, &pods)?.into_iter().map(Object::selector) {
        let under_it = pods.iter().filter(|pod| pod.is_live && selector.matches(&pod.labels));
        let last = under_it.max_by_key(|pod| (is_parked(pod), pod.is_ready, pod.name.len(), &pod.name));
        let write = last
            .filter(|pod| !is_parked(pod))
            .and_then(|pod| Write::pod(pod, &pod.labels, Some(parking(namespace))));
        writes.extend(write.filter(|write| !writes.contains(write)));
    }
    Ok(writes)
}

/// Once it is held, because the first one may die.
pub fn park_the_rest(cx: &Context) -> Progress {
    if !cx.snapshot.shares_a_budget {
        return Ok(());
    }
    let (namespace, loose) =
        (cx.namespace_object()?, cx.source_pods()?.into_iter().filter(|pod| pod.controller().is_none()));
    apply(loose.filter_map(|pod| Write::pod(pod, &pod.labels, Some(parking(namespace)))))
}

/// For a source that is not held after all.
pub fn give_back(cx: &Context) -> Progress {
    if !cx.snapshot.shares_a_budget {
        return Ok(());
    }
    let (source, pods) = (cx.source()?, cx.source_pods()?.into_iter().filter(|pod| is_parked(pod)));
    apply(pods.filter_map(|pod| {
        Write::pod_with_owners(pod, &pod.labels, pod.controller(), source.map(Object::as_controller))
    }))
}
