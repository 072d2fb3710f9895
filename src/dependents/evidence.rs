//! Evidence that Kubernetes' controllers have seen our writes. They read each kind through a cache
//! of its own, and any one of those can be seconds behind the others.

use std::collections::HashSet;

use serde_json::json;

use crate::api::keys;
use crate::engine::{Halt, Progress, View, Write, apply, until};
use crate::labels::{self, Labels, Selector};
use crate::object::{Kind, LABELS, Object, Pod, digest};

const SERVICE_NAME: &str = "kubernetes.io/service-name";
const MANAGED_BY: (&str, &str) =
    ("endpointslice.kubernetes.io/managed-by", "endpointslice-controller.k8s.io");

fn slices<'a>(view: &'a View, service: &str) -> Progress<&'a [Object]> {
    let labels =
        labels::with(&Selector::label(SERVICE_NAME, service).match_labels, MANAGED_BY.0, MANAGED_BY.1);
    view.list(Kind::EndpointSlice, labels.into())
}

/// Whose probe it is, and the labels that the cluster demands of it.
#[derive(Clone, Copy)]
pub struct Prober<'a> {
    pub token: &'a str,
    pub labels: &'a Labels,
    /// With another of these, no earlier probe counts.
    pub occasion: &'a str,
}

/// A headless Service that nobody calls. Its EndpointSlices show what the pod cache has.
pub fn probe(Prober { token, labels, occasion }: Prober, selector: &Labels) -> Object {
    let mut probe = Object::named(Kind::Service, &format!("reselect-probe-{token}"));
    probe.set(LABELS, json!(labels::with(labels, keys::MIGRATION, token)));
    probe.set_label(keys::MARKER, Some(&digest(&format!("{}{occasion}", json!(selector)), 10)));
    // Consul would register it, and a pod that starts meanwhile would wait for that.
    probe.set_label("consul.hashicorp.com/service-ignore", Some("true"));
    probe.set("/spec", json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": selector}));
    probe
}

fn listable<'a>(pods: &[&'a Pod]) -> Vec<&'a Pod> {
    pods.iter().copied().filter(|pod| pod.is_live && pod.has_address).collect()
}

/// How many of these pods the pod cache shows under the selector. `None` until the probe has that selector's slices.
fn count_seen(view: &View, prober: Prober, selector: &Labels, pods: &[&Pod]) -> Progress<Option<usize>> {
    let wanted = probe(prober, selector);
    let Some(present) = view.get(Kind::Service, wanted.name())? else {
        return apply([Write::create(wanted)]).map(|()| None);
    };
    let marker = wanted.label(keys::MARKER);
    apply(Write::edit(present, |probe| {
        probe.set("/spec/selector", json!(selector));
        probe.set_label(keys::MARKER, marker);
    }))?;
    let current = slices(view, wanted.name())?.iter().filter(|slice| slice.label(keys::MARKER) == marker);
    let endpoints = current.clone().flat_map(|slice| slice.items("/endpoints"));
    let listed: HashSet<_> = endpoints.filter_map(|e| e["targetRef"]["uid"].as_str()).collect();
    Ok((current.count() > 0).then(|| pods.iter().filter(|pod| listed.contains(pod.uid.as_str())).count()))
}

/// Passes once the pod cache shows each pod that has an address with the labels that all share.
pub fn until_pods_seen(view: &View, prober: Prober, pods: &[&Pod]) -> Progress {
    let expected = listable(pods);
    let selector = labels::common(expected.iter().map(|pod| &pod.labels));
    if selector.is_empty() {
        return Ok(());
    }
    let missing = expected.len() - count_seen(view, prober, &selector, &expected)?.unwrap_or_default();
    until(missing == 0, || format!("the EndpointSlice controller to see the labels of {missing} more pods"))
}

/// Passes once it shows none of the pods with these labels, which it has shown them with before.
pub fn until_labels_gone(view: &View, prober: Prober, pods: &[&Pod], gone: &Labels) -> Progress {
    let expected = listable(pods);
    let is_seen = expected.is_empty() || count_seen(view, prober, gone, &expected)? == Some(0);
    until(is_seen, || "the EndpointSlice controller to see the labels go from the pods".into())
}

/// The same for a caller that has to go on without. Returns whether a quota or a policy has let the probe in.
pub fn until_pods_seen_if_allowed(view: &View, prober: Prober, pods: &[&Pod]) -> Progress<bool> {
    match until_pods_seen(view, prober, pods) {
        Err(Halt::Write(batch, _)) if !view.objections(&batch.writes)?.is_empty() => Ok(false),
        seen => seen.map(|()| true),
    }
}

/// Passes once the Service's slices carry the marker that it has now, or lack it as it does.
pub fn until_service_seen(view: &View, service: &Object) -> Progress {
    let slices = slices(view, service.name())?;
    let seen = slices.iter().all(|slice| slice.label(keys::MARKER) == service.label(keys::MARKER));
    until(seen && !slices.is_empty(), || {
        format!("the EndpointSlice controller to see the selector of {service}")
    })
}

/// Sends the pods without an address first. No probe can list them, but a watch keeps its order, so
/// seeing the others then vouches for them too.
pub fn patch_pods<'a>(pods: impl IntoIterator<Item = (&'a Pod, Option<Write>)>) -> Progress {
    let writes = pods.into_iter().filter_map(|(pod, write)| Some((pod.has_address && pod.is_live, write?)));
    let (listed, unlisted): (Vec<_>, Vec<_>) = writes.partition(|(listed, _)| *listed);
    apply(unlisted.into_iter().map(|(_, write)| write))?;
    apply(listed.into_iter().map(|(_, write)| write))
}
