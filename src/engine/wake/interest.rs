//! Which changes are a reason for one reconciler to run again.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::json;

use crate::api::keys;
use crate::engine::request::{Answer, Query};
use crate::engine::view::View;
use crate::labels::Labels;
use crate::object::{Kind, Pod, digest, is_controller};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Heed {
    /// Any change to what was read.
    Everything,
    /// The same, with no hurry for what was read only with all of its kind. Each such change concerns
    /// every reconciler of the namespace, so the more of them rest, the longer they gather.
    OwnFirst,
    /// Changes to specs, labels, owners and finalizers. Not status, and not the pods and ReplicaSets of
    /// other workloads, which come and go all day.
    Settings,
}

/// What each further reconciler adds to that, so that together they look twenty times a second at most.
const PER_NEIGHBOUR: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub enum Event<'a> {
    Written(&'a ObjectMeta),
    Deleted(&'a ObjectMeta),
    /// Whatever happened before now has gone unseen.
    Gap,
}

/// An object's UID and a digest of its settings.
type Fingerprint = (String, String);

/// An event on something that was read.
#[derive(PartialEq, Eq, Hash)]
enum Change {
    /// Concerns no setting, whatever it did.
    Routine,
    To(Fingerprint),
    Unknown,
}

/// How the object was asked for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Reach {
    Own,
    WholeKind,
}

#[derive(Default)]
pub struct Interest {
    queries: Vec<Query>,
    /// What came while the reconciler ran, before it said what it heeds.
    early: HashSet<(Change, Reach)>,
    rest: Option<Rest>,
    /// The shortest gathering that has begun.
    woken: Option<Duration>,
}

struct Rest {
    gather: Duration,
    gather_for_whole_kinds: Duration,
    /// The settings as they were read. `None` if everything is heeded.
    known: Option<HashMap<String, String>>,
}

impl Rest {
    /// How long to gather, if this change ends it.
    fn ends(&self, (change, reach): &(Change, Reach)) -> Option<Duration> {
        let matters = match (&self.known, change) {
            (None, _) | (_, Change::Unknown) => true,
            (Some(_), Change::Routine) => false,
            (Some(known), Change::To((uid, settings))) => known.get(uid) != Some(settings),
        };
        matters.then_some(if *reach == Reach::Own { self.gather } else { self.gather_for_whole_kinds })
    }
}

fn fingerprint(kind: Kind, object: &ObjectMeta) -> Fingerprint {
    let spec = match (kind, object.generation) {
        // An autoscaler may have no generation, and its status changes all the time.
        (Kind::Pod | Kind::HorizontalPodAutoscaler, _) => json!(null),
        // A Service has no generation, so any write may have changed its selector.
        (Kind::Service, _) => json!(object.resource_version),
        (_, generation) => json!([generation, object.finalizers]),
    };
    let (labels, owners) = (object.labels.clone(), object.owner_references.clone());
    let is_deleting = object.deletion_timestamp.is_some();
    let settings = json!([labels.unwrap_or_default(), owners.unwrap_or_default(), is_deleting, spec]);
    (object.uid.clone().unwrap_or_default(), digest(&settings.to_string(), 16))
}

fn pod_fingerprint(pod: &Pod) -> Fingerprint {
    let settings = json!([pod.labels, pod.owners, pod.is_deleting, null]);
    (pod.uid.clone(), digest(&settings.to_string(), 16))
}

fn fingerprints(view: &View) -> HashMap<String, String> {
    let mut known = HashMap::new();
    for answer in view.answers() {
        match answer {
            Answer::Pods(pods) => known.extend(pods.iter().map(pod_fingerprint)),
            Answer::Objects(objects) => known.extend(objects.iter().filter_map(|object| {
                Some(fingerprint(object.kind, &ObjectMeta::deserialize(object.at("/metadata")).ok()?))
            })),
            Answer::Directory(_) | Answer::Accepted(_) | Answer::Refused(_) => {}
        }
    }
    known
}

fn covers(query: &Query, namespace: &str, object: &ObjectMeta) -> bool {
    let here = object.namespace.as_deref() == Some(namespace);
    match query {
        Query::Get(_, name) => here && object.name.as_ref() == Some(name),
        Query::List(_, selector) | Query::Pods(selector) => {
            here && selector.matches(object.labels.as_ref().unwrap_or(&Labels::new()))
        }
        Query::PodsEverywhere(selector) => selector.matches(object.labels.as_ref().unwrap_or(&Labels::new())),
        Query::OutlinesEverywhere(_) => true,
        _ => here,
    }
}

/// Whether the query brought the object only because it took all of the kind.
fn is_bycatch(query: &Query, object: &ObjectMeta) -> bool {
    match query {
        Query::Pods(selector) => selector.is_empty(),
        Query::PodsWithAffinity => true,
        Query::Outlines(Kind::ReplicaSet) => object.owner_references.iter().flatten().any(is_controller),
        // Another migration's probe.
        Query::Outlines(Kind::Service) => {
            object.labels.as_ref().is_some_and(|l| l.contains_key(keys::MIGRATION))
        }
        _ => false,
    }
}

/// Pods and ReplicaSets never count so, as a new pod may be waiting for a label.
fn takes_the_whole_kind(query: &Query) -> bool {
    match query {
        Query::Outlines(Kind::ReplicaSet) => false,
        Query::List(_, selector) => selector.is_empty(),
        _ => matches!(query, Query::Outlines(_) | Query::OutlinesEverywhere(_)),
    }
}

impl Interest {
    pub fn note(&mut self, queries: &[Query]) {
        self.queries
            .extend(queries.iter().filter(|query| query.kind().is_some_and(Kind::is_namespaced)).cloned());
    }

    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.queries.iter().filter_map(Query::kind)
    }

    /// Returns how long to gather changes, if there has been a reason to run again already.
    pub fn rest(&mut self, view: &View, heed: Heed, gather: Duration, neighbours: u32) -> Option<Duration> {
        let leisure = if heed == Heed::OwnFirst { PER_NEIGHBOUR * neighbours } else { Duration::ZERO };
        let known = (heed == Heed::Settings).then(|| fingerprints(view));
        let rest = Rest { gather, gather_for_whole_kinds: gather + leisure, known };
        self.woken = self.early.drain().filter_map(|change| rest.ends(&change)).chain(self.woken).min();
        self.rest = Some(rest);
        self.woken
    }

    /// Returns how long to gather changes, if this one is to wake the reconciler sooner than any before it.
    pub fn hear(&mut self, namespace: &str, kind: Kind, event: Event) -> Option<Duration> {
        if self.rest.as_ref().is_some_and(|rest| self.woken == Some(rest.gather)) {
            return None;
        }
        let change = self.change(namespace, kind, event)?;
        let Some(rest) = &self.rest else {
            self.early.insert(change);
            return None;
        };
        self.woken =
            Some(rest.ends(&change).filter(|gather| self.woken.is_none_or(|begun| *gather < begun))?);
        self.woken
    }

    fn change(&self, namespace: &str, kind: Kind, event: Event) -> Option<(Change, Reach)> {
        let mut queries = self.queries.iter().filter(|query| query.kind() == Some(kind));
        let (Event::Written(object) | Event::Deleted(object)) = event else {
            return queries.next().map(|_| (Change::Unknown, Reach::Own));
        };
        let covering = Vec::from_iter(queries.filter(|query| covers(query, namespace, object)));
        covering.first()?;
        let change = match event {
            _ if covering.iter().all(|query| is_bycatch(query, object)) => Change::Routine,
            Event::Written(_) => Change::To(fingerprint(kind, object)),
            _ => Change::Unknown,
        };
        Some((
            change,
            if covering.into_iter().all(takes_the_whole_kind) { Reach::WholeKind } else { Reach::Own },
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::engine::memory::{Memory, object};
    use crate::labels::Selector;

    #[test]
    fn a_rest_that_heeds_settings_ends_only_for_what_can_change_a_plan() {
        use Kind::{Deployment, HorizontalPodAutoscaler, Pod, ReplicaSet, Service};
        let cluster = Memory::of([
            object(Deployment, "web", "", json!({"metadata": {"generation": 1}})),
            object(Pod, "own", "app=web", json!({})),
            object(Pod, "other", "app=db", json!({})),
            object(ReplicaSet, "orphan", "", json!({"metadata": {"generation": 1}})),
            object(ReplicaSet, "owned", "", json!({"metadata": {"generation": 1}})).under(Deployment, "db"),
            object(Service, "web", "", json!({})),
            object(HorizontalPodAutoscaler, "web", "", json!({})),
        ]);
        let queries = [
            Query::Get(Deployment, "web".into()),
            Query::Pods(Selector::label("app", "web")),
            Query::Pods(Selector::everything()),
            Query::Outlines(ReplicaSet),
            Query::Outlines(Service),
            Query::Outlines(HorizontalPodAutoscaler),
        ];
        let view = cluster.view_of(&queries);
        let (status, scaled) = (json!({"resourceVersion": "2"}), json!({"generation": 2}));
        for (kind, name, patch, matters) in [
            (Deployment, "web", &status, false),
            (Deployment, "web", &scaled, true),
            (Deployment, "web", &json!({"finalizers": ["theirs"]}), true),
            (Deployment, "web", &Value::Null, true),
            (Pod, "own", &status, false),
            (Pod, "own", &json!({"labels": {"tier": "ui"}}), true),
            (Pod, "own", &json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}), true),
            (Pod, "other", &json!({"uid": "a-new-one"}), false),
            (Pod, "other", &Value::Null, false),
            (Pod, "other", &json!({"labels": {"app": "web"}}), true),
            (ReplicaSet, "owned", &scaled, false),
            (ReplicaSet, "owned", &json!({"ownerReferences": null}), true),
            (ReplicaSet, "orphan", &status, false),
            (ReplicaSet, "orphan", &scaled, true),
            (HorizontalPodAutoscaler, "web", &status, false),
            (HorizontalPodAutoscaler, "web", &json!({"uid": "a-new-one"}), true),
            (Service, "web", &status, true),
            (Service, "web", &json!({"labels": {keys::MIGRATION: "another"}}), false),
        ] {
            let mut metadata = cluster.get(kind, name).at("/metadata").clone();
            if !patch.is_null() {
                json_patch::merge(&mut metadata, patch);
            }
            let metadata = serde_json::from_value(metadata).unwrap();
            let event = if patch.is_null() { Event::Deleted(&metadata) } else { Event::Written(&metadata) };
            for (heed, expected) in [(Heed::Settings, matters), (Heed::Everything, true)] {
                let [mut resting, mut running] = [Interest::default(), Interest::default()];
                resting.note(&queries);
                running.note(&queries);
                assert_eq!(resting.rest(&view, heed, Duration::ZERO, 0), None);
                assert_eq!(running.hear("shop", kind, event), None);
                let woken = [resting.hear("shop", kind, event), running.rest(&view, heed, Duration::ZERO, 0)];
                assert_eq!(
                    woken.map(|gather| gather.is_some()),
                    [expected; 2],
                    "{heed:?}: {kind} {name} {patch}"
                );
            }
        }
    }

    #[test]
    fn among_many_a_change_to_a_whole_kind_waits_and_holds_up_none_to_ones_own() {
        let queries = [Query::Outlines(Kind::Deployment), Query::Get(Kind::Deployment, "own".into())];
        let named = |name: &str| ObjectMeta {
            name: Some(name.into()),
            namespace: Some("shop".into()),
            ..ObjectMeta::default()
        };
        for (heed, neighbours, expected) in [
            (Heed::OwnFirst, 20, [Some(1010), None, Some(10), None]),
            (Heed::OwnFirst, 0, [Some(10), None, None, None]),
            (Heed::Everything, 20, [Some(10), None, None, None]),
        ] {
            let mut interest = Interest::default();
            interest.note(&queries);
            interest.rest(&View::default(), heed, Duration::from_millis(10), neighbours);
            let hear = |name| interest.hear("shop", Kind::Deployment, Event::Written(&named(name)));
            let gathers =
                ["other", "other", "own", "own"].map(hear).map(|gather| gather.map(|g| g.as_millis()));
            assert_eq!(gathers, expected, "{heed:?} among {neighbours}");
        }
        assert!(!takes_the_whole_kind(&Query::Outlines(Kind::ReplicaSet)));
    }
}
