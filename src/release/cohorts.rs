//! Every pod of the namespace, and every pod that a template will make, with its fate in a release.

use std::collections::{BTreeMap, HashMap};

use super::lineup::Member;
use super::overlay::Manifests;
use crate::dependents::makers;
use crate::engine::{Progress, Query, View};
use crate::labels::{self, Cohort, Fate, Labels, Selector};
use crate::object::{Kind, Object, Pod};

const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
/// A Service of one pod hardly names a later one.
const MOST_ORDINALS: i64 = 32;

/// The live pods, by the kind and name of the workload that controls them, or else of their controller or their own.
pub fn running(view: &View) -> Progress<BTreeMap<String, Vec<&Pod>>> {
    let title = |kind: &str, name: &str| format!("{kind} {name}");
    let mut makers = HashMap::new();
    let jobs = view.if_allowed(Query::Outlines(Kind::Job))?.unwrap_or_default();
    for middle in view.outlines(Kind::ReplicaSet)?.iter().chain(jobs) {
        makers.extend(middle.controller().map(|owner| (middle.uid(), title(&owner.kind, &owner.name))));
    }
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for pod in view.pods(Selector::everything())?.iter().filter(|pod| pod.is_live) {
        let maker = pod.controller().map_or(title("Pod", &pod.name), |owner| {
            makers.get(owner.uid.as_str()).cloned().unwrap_or(title(&owner.kind, &owner.name))
        });
        all.entry(maker).or_default().push(pod);
    }
    Ok(all)
}

fn of_pods(maker: &str, pods: &[&Pod]) -> Vec<Cohort> {
    let mut alike = BTreeMap::new();
    for pod in pods {
        let cohort = alike.entry(&pod.labels).or_insert_with(|| Cohort::of(maker, pod.labels.clone()));
        cohort.pods += 1;
        cohort.ready += i64::from(pod.is_ready);
    }
    alike.into_values().collect()
}

/// For one whose pods are not known. They are taken to be ready.
fn expected(maker: &Object) -> Vec<Cohort> {
    let cohort = |labels, pods| Cohort { pods, ready: pods, ..Cohort::of(maker, labels) };
    let template = if maker.kind == Kind::Pod { maker.labels() } else { maker.template_labels() };
    let replicas = maker
        .at("/spec/replicas")
        .as_i64()
        .unwrap_or((maker.kind != Kind::CronJob).into())
        .clamp(0, i32::MAX.into());
    if maker.kind != Kind::StatefulSet {
        return vec![cohort(template, replicas)];
    }
    let ordinal = |n: i64| {
        let named = labels::with(&template, POD_NAME, &format!("{}-{n}", maker.name()));
        labels::with(&named, POD_INDEX, &n.to_string())
    };
    let named = (0..replicas.min(MOST_ORDINALS)).map(|n| cohort(ordinal(n), 1));
    named.chain([cohort(template.clone(), (replicas - MOST_ORDINALS).max(0))]).collect()
}

/// A pod's successor has the new template's labels, and those that the pod has from elsewhere.
fn succeeded(pod: &Labels, old: &Labels, new: &Labels) -> Labels {
    let mut labels = pod.clone();
    labels.retain(|key, _| !old.contains_key(key));
    labels.extend(new.clone());
    labels
}

/// As they would be with no migration.
pub fn all(view: &View, manifests: &Manifests, members: &[Member]) -> Progress<Vec<Cohort>> {
    let mut by_maker = BTreeMap::from_iter(running(view)?.into_iter().map(|(maker, pods)| {
        let mut cohorts = of_pods(&maker, &pods);
        // With no cluster, a pod is a manifest of the old release, and goes unless the new one has it.
        cohorts
            .iter_mut()
            .filter(|_| manifests.old.is_some())
            .for_each(|c| (c.ready, c.fate) = (c.pods, Fate::Goes));
        (maker, cohorts)
    }));
    for live in makers::all(view)? {
        let made = if manifests.old.is_some() {
            expected(live)
        } else {
            vec![Cohort::of(live, live.template_labels())]
        };
        by_maker.entry(live.to_string()).or_default().extend(made);
    }
    let arriving = |new| expected(new).into_iter().map(|cohort| Cohort { fate: Fate::Arrives, ..cohort });
    for member in members {
        let cohorts = by_maker.entry(member.title.clone()).or_default();
        match (member.live, &member.wanted) {
            (Some(live), Some(wanted)) => {
                let [old, new] = [live, wanted].map(Object::template_labels);
                cohorts.iter_mut().for_each(|c| c.fate = Fate::Becomes(succeeded(&c.before, &old, &new)));
            }
            (None, Some(wanted)) => cohorts.extend(arriving(wanted)),
            (_, None) => cohorts.iter_mut().for_each(|cohort| cohort.fate = Fate::Goes),
        }
    }
    let single = Vec::from_iter(
        [Kind::Job, Kind::Pod].into_iter().flat_map(|kind| manifests.of_kind(kind).into_values()),
    );
    for wanted in &single {
        let cohorts = by_maker.entry(wanted.to_string()).or_insert_with(|| arriving(wanted).collect());
        cohorts
            .iter_mut()
            .filter(|cohort| cohort.fate == Fate::Goes)
            .for_each(|cohort| cohort.fate = Fate::Stays);
    }
    Ok(by_maker.into_values().flatten().collect())
}
