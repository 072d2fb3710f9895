//! A migration of `web` on a cluster in memory, for table tests of steps.

use std::fmt;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::context::Context;
use super::preflight::{Assessment, DryRuns, assess};
use super::state::{Input, Note, Snapshot, stored};
use crate::api::{Spec, Status, keys};
use crate::dependents::pin::Timing;
use crate::engine::Halt;
use crate::engine::memory::{Memory, object};
use crate::labels::parse;
use crate::object::{Kind, Object};

pub const TOKEN: &str = "token";

impl<To: fmt::Debug> fmt::Display for Note<To> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Note::Go(to) => write!(f, "{to:?}"),
            Note::Snapshot(_) => f.write_str("Snapshot"),
            other => write!(f, "{other:?}"),
        }
    }
}

/// At rest, with all its pods available.
pub fn workload(kind: Kind, name: &str, labels: &str, replicas: i64) -> Object {
    let template =
        json!({"metadata": {"labels": parse(labels)}, "spec": {"containers": [{"image": "app:1"}]}});
    let spec =
        json!({"replicas": replicas, "selector": {"matchLabels": parse(labels)}, "template": template});
    let status = json!({"replicas": replicas, "availableReplicas": replicas});
    object(kind, name, labels, json!({"spec": spec, "status": status}))
}

pub fn pod(name: &str, labels: &str) -> Object {
    object(Kind::Pod, name, labels, json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}))
}

pub fn service(name: &str, selector: &str) -> Object {
    object(Kind::Service, name, "", json!({"spec": {"selector": parse(selector)}}))
}

impl Object {
    /// As the hand-over marks a ReplicaSet.
    pub fn marked(self, token: &str) -> Self {
        self.with(json!({"metadata": {"labels": {keys::MIGRATION: token}}}))
    }

    pub fn unowned(self) -> Self {
        self.with(json!({"metadata": {"ownerReferences": null}}))
    }

    pub fn anchored(mut self) -> Self {
        self.anchor(&object(Kind::Namespace, "shop", "", json!({})));
        self
    }

    pub fn finalized(self, finalizers: &[&str]) -> Self {
        self.with(json!({"metadata": {"finalizers": finalizers}}))
    }

    pub fn deleted(self) -> Self {
        self.with(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}))
    }
}

/// The story's snapshot, as the migration of that name stores it.
pub fn stored(story: &Story, migration: &str, number: i64) -> Object {
    let migration = object(Kind::SelectorMigration, migration, "", json!({}));
    let new =
        stored::object(Default::default(), &story.snapshot, &story.spec.workload_ref, &migration, number);
    object(new.kind, new.name(), "", new.json().clone())
}

fn input<'a>(spec: &'a Spec, status: &'a Status) -> Input<'a> {
    let (namespace, now) = ("shop", Timestamp::UNIX_EPOCH);
    Input {
        namespace,
        token: TOKEN,
        spec,
        status,
        snapshot: None,
        deleting: false,
        automatic: false,
        tracked_since: None,
        vetted: 0,
        now,
        timing: Timing::DEFAULT,
    }
}

pub fn assessed(spec: &Spec, cluster: &Memory) -> Assessment {
    cluster.run(|view| assess(&input(spec, &Status::default()), view, DryRuns::Send)).unwrap()
}

#[derive(Clone)]
pub struct Story {
    pub spec: Spec,
    pub status: Status,
    pub snapshot: Snapshot,
    pub cluster: Memory,
}

impl Story {
    /// Two pods with `app=web` behind a Service, and a migration that has passed preflight. A Deployment's
    /// ReplicaSet is `web-1`.
    pub fn of(kind: Kind, selector: &str, strategy: &str) -> Self {
        let hashed = "app=web,pod-template-hash=1";
        let pod = |name| match kind {
            Kind::Deployment => pod(name, hashed).under(Kind::ReplicaSet, "web-1"),
            _ => pod(name, "app=web,controller-revision-hash=1")
                .with(json!({"metadata": {"generateName": "web-"}}))
                .under(kind, "web"),
        };
        let set = (kind == Kind::Deployment)
            .then(|| workload(Kind::ReplicaSet, "web-1", hashed, 2).under(kind, "web"));
        let objects =
            [workload(kind, "web", "app=web", 2), pod("web-0"), pod("web-1"), service("web", "app=web")];
        let cluster = Memory::of(objects).and(set);
        let spec = json!({
            "workloadRef": {"kind": kind, "name": "web"},
            "selector": {"matchLabels": parse(selector)},
            "strategy": {"type": strategy, "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
        });
        let spec = serde_json::from_value(spec).unwrap();
        Self {
            snapshot: assessed(&spec, &cluster).snapshot.unwrap(),
            spec,
            status: Status::default(),
            cluster,
        }
    }

    pub fn in_place(selector: &str) -> Self {
        Self::of(Kind::Deployment, selector, "InPlace")
    }

    pub fn rolling(selector: &str) -> Self {
        Self::of(Kind::Deployment, selector, "RollingUpdate")
    }

    /// After these have been written to the cluster.
    pub fn and(&self, objects: impl IntoIterator<Item = Object>) -> Self {
        Self { cluster: self.cluster.clone().and(objects), ..self.clone() }
    }

    pub fn without(&self, kind: Kind, name: &str) -> Self {
        Self { cluster: self.cluster.clone().without(kind, name), ..self.clone() }
    }

    pub fn with_spec(&self, patch: Value) -> Self {
        let mut spec = json!(self.spec);
        json_patch::merge(&mut spec, &patch);
        Self { spec: serde_json::from_value(spec).unwrap(), ..self.clone() }
    }

    pub fn assessment(&self) -> Assessment {
        assessed(&self.spec, &self.cluster)
    }

    /// With the snapshot that preflight takes of the cluster as it is now.
    pub fn started(&self) -> Self {
        Self { snapshot: self.assessment().snapshot.unwrap(), ..self.clone() }
    }

    pub fn source(&self) -> Object {
        self.cluster.get(self.snapshot.source.kind, "web")
    }

    pub fn set(&self) -> Object {
        self.cluster.get(Kind::ReplicaSet, "web-1")
    }

    pub fn input(&self) -> Input<'_> {
        input(&self.spec, &self.status)
    }

    /// Where the step halts, in a few words.
    pub fn outcome<T, N: fmt::Display>(&self, step: impl Fn(&Context) -> Result<T, Halt<N>>) -> String {
        self.cluster.outcome(|view| step(&Context::new(&self.input(), view, &self.snapshot)))
    }

    /// After the step's next batch of patches, or with the snapshot that it records.
    pub fn after<E: Into<Halt<Note>>>(&self, step: impl Fn(&Context) -> Result<(), E>) -> Self {
        let step = |view: &_| step(&Context::new(&self.input(), view, &self.snapshot)).map_err(Into::into);
        match self.cluster.run(step) {
            Err(Halt::Record(Note::Snapshot(snapshot))) => Self { snapshot: *snapshot, ..self.clone() },
            _ => Self { cluster: self.cluster.patched(step), ..self.clone() },
        }
    }
}
