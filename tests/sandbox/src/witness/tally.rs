//! Turns events into counts and extremes.

use std::collections::{BTreeMap, HashMap, HashSet};

use k8s_openapi::{
    api::{core::v1::Pod, discovery::v1::EndpointSlice, policy::v1::PodDisruptionBudget},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::ResourceExt;

type Labels = BTreeMap<String, String>;

/// What happened since the witness started. A pod is live unless it is terminating, Succeeded or
/// Failed; only live pods count as ready.
#[derive(Debug, Clone, Default)]
pub struct Report {
    pub pods_created: usize,
    /// Pods that began terminating or vanished.
    pub pods_deleted: usize,
    pub most_live_pods: usize,
    pub fewest_ready_pods: usize,
    /// Distinct ready endpoints, for each Service that had slices at the start.
    pub fewest_endpoints: BTreeMap<String, usize>,
    pub most_endpoints: BTreeMap<String, usize>,
    /// For each budget, the most that one pass of a drain could have evicted.
    pub most_evictions: BTreeMap<String, i32>,
    /// The fewest healthy pods that it would have left, where it could evict any.
    pub fewest_spared: BTreeMap<String, i32>,
    /// The most events that changed the labels or owners of any one pod.
    pub label_changes_per_pod_max: usize,
    /// `(resourceVersion, pod uid, labels)` in order: each live pod as first seen, each change to
    /// its labels, and `None` when it stops being live.
    pub label_history: Vec<(u64, String, Option<Labels>)>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Census {
    /// Sorted by name.
    pub pods: Vec<LivePod>,
    /// Distinct ready endpoints, for each Service that has slices.
    pub endpoints: BTreeMap<String, usize>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LivePod {
    pub name: String,
    pub uid: String,
    pub labels: Labels,
    pub ready: bool,
}

struct SeenPod {
    name: String,
    labels: Labels,
    owners: Vec<OwnerReference>,
    deleted: bool,
    live: bool,
    ready: bool,
    label_changes: usize,
}

impl SeenPod {
    fn new(pod: &Pod, vanished: bool) -> Self {
        let status = pod.status.as_ref();
        let phase = status.and_then(|status| status.phase.as_deref());
        let mut conditions = status.and_then(|status| status.conditions.as_ref()).into_iter().flatten();
        let deleted = vanished || pod.metadata.deletion_timestamp.is_some();
        let live = !deleted && !matches!(phase, Some("Succeeded" | "Failed"));
        Self {
            name: pod.name_any(),
            labels: pod.labels().clone(),
            owners: pod.owner_references().to_vec(),
            deleted,
            live,
            ready: live && conditions.any(|each| each.type_ == "Ready" && each.status == "True"),
            label_changes: 0,
        }
    }

    fn live_labels(&self) -> Option<&Labels> {
        self.live.then_some(&self.labels)
    }
}

struct SeenSlice {
    service: String,
    ready_addresses: Vec<String>,
}

#[derive(Default)]
pub struct Tally {
    pods: HashMap<String, SeenPod>,
    slices: HashMap<String, SeenSlice>,
    live_pods: usize,
    ready_pods: usize,
    report: Report,
}

impl Tally {
    /// Makes what has been seen so far the starting state.
    pub fn set_baseline(&mut self) {
        let mut label_history = std::mem::take(&mut self.report.label_history);
        label_history.sort();
        let endpoints = self.census().endpoints;
        self.report = Report {
            most_live_pods: self.live_pods,
            fewest_ready_pods: self.ready_pods,
            fewest_endpoints: endpoints.clone(),
            most_endpoints: endpoints,
            label_history,
            ..Report::default()
        };
    }

    pub fn see_budget(&mut self, budget: &PodDisruptionBudget) {
        let status = budget.status.clone().unwrap_or_default();
        let allowed = status.disruptions_allowed.unwrap_or_default();
        let most = self.report.most_evictions.entry(budget.name_any()).or_default();
        *most = allowed.max(*most);
        if allowed > 0 {
            let fewest = self.report.fewest_spared.entry(budget.name_any()).or_insert(i32::MAX);
            *fewest = (status.current_healthy.unwrap_or_default() - allowed).min(*fewest);
        }
    }

    pub fn see_pod(&mut self, pod: &Pod, version: u64, vanished: bool) {
        let uid = pod.uid().unwrap_or_default();
        let before = self.pods.remove(&uid);
        let mut now = SeenPod::new(pod, vanished);
        let report = &mut self.report;

        match &before {
            None => report.pods_created += 1,
            Some(before) => {
                self.live_pods -= usize::from(before.live);
                self.ready_pods -= usize::from(before.ready);
                let changed = before.labels != now.labels || before.owners != now.owners;
                now.label_changes = before.label_changes + usize::from(changed);
            }
        }
        self.live_pods += usize::from(now.live);
        self.ready_pods += usize::from(now.ready);

        if now.deleted && !before.as_ref().is_some_and(|before| before.deleted) {
            report.pods_deleted += 1;
        }
        if now.live_labels() != before.as_ref().and_then(SeenPod::live_labels) {
            report.label_history.push((version, uid.clone(), now.live_labels().cloned()));
        }
        report.most_live_pods = report.most_live_pods.max(self.live_pods);
        report.fewest_ready_pods = report.fewest_ready_pods.min(self.ready_pods);
        report.label_changes_per_pod_max = report.label_changes_per_pod_max.max(now.label_changes);
        if !vanished {
            self.pods.insert(uid, now);
        }
    }

    pub fn see_slice(&mut self, slice: &EndpointSlice, vanished: bool) {
        let uid = slice.uid().unwrap_or_default();
        let before = self.slices.remove(&uid);
        let service = slice.labels().get("kubernetes.io/service-name");
        if let Some(service) = service.filter(|_| !vanished) {
            let seen = SeenSlice { service: service.clone(), ready_addresses: ready_addresses(slice) };
            self.slices.insert(uid, seen);
        }

        let left = before.map(|before| before.service).filter(|left| Some(left) != service);
        for service in service.into_iter().chain(&left) {
            let count = self.ready_endpoints(service);
            if let Some(fewest) = self.report.fewest_endpoints.get_mut(service) {
                *fewest = count.min(*fewest);
            }
            if let Some(most) = self.report.most_endpoints.get_mut(service) {
                *most = count.max(*most);
            }
        }
    }

    /// An endpoint that is moving between slices is in both for a while.
    fn ready_endpoints(&self, service: &str) -> usize {
        let slices = self.slices.values().filter(|slice| slice.service == service);
        slices.flat_map(|slice| &slice.ready_addresses).collect::<HashSet<_>>().len()
    }

    pub fn census(&self) -> Census {
        let live = self.pods.iter().filter(|(_, pod)| pod.live);
        let mut pods: Vec<_> = live
            .map(|(uid, pod)| LivePod {
                name: pod.name.clone(),
                uid: uid.clone(),
                labels: pod.labels.clone(),
                ready: pod.ready,
            })
            .collect();
        pods.sort_by(|left, right| left.name.cmp(&right.name));
        let services: HashSet<_> = self.slices.values().map(|slice| &slice.service).collect();
        let endpoints = services.into_iter().map(|name| (name.clone(), self.ready_endpoints(name)));
        Census { pods, endpoints: endpoints.collect() }
    }

    pub fn report(&self) -> Report {
        self.report.clone()
    }
}

fn ready_addresses(slice: &EndpointSlice) -> Vec<String> {
    let endpoints = slice.endpoints.iter().flatten();
    endpoints
        // The API defines an unset condition as ready.
        .filter(|endpoint| endpoint.conditions.as_ref().and_then(|c| c.ready).unwrap_or(true))
        .filter_map(|endpoint| endpoint.addresses.first().cloned())
        .collect()
}
