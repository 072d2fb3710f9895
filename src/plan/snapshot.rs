//! Everything a migration needs in order to finish or be undone, stored before anything changes.
//!
//! It lives in a ControllerRevision, which is immutable and which the `edit` role can't write.
//! Status pins it by UID and hash. The first one is named after the workload, which makes it the
//! lock that keeps a second migration out.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Blocker;
use crate::api::{Reason, SnapshotRef, StrategyType, WorkloadRef, keys};
use crate::labels::{Change, Selector};
use crate::object::{Kind, Object, derived_name, digest};
use crate::workload::Relabeller;

/// Format 1 had no `bridgeHash`.
const VERSION: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// `None` when the targets already exist and only orphans are left to see to.
    pub strategy: Option<StrategyType>,
    /// The workload as its user last wanted it: none of our edits, and no status.
    pub source: Object,
    pub targets: Vec<Target>,
    /// Whether the dependents need a label that the pods have before and after the change.
    pub bridged: bool,
    /// The pods' `pod-template-hash`, if that is the label. Otherwise we add one.
    pub bridge_hash: Option<String>,
    pub dependents: Vec<Dependent>,
    pub orphans: Vec<Identity>,
    /// Other objects that the source owns, with the reference that deleting it will strip.
    pub owned: Vec<(Identity, OwnerReference)>,
    /// A StatefulSet's or DaemonSet's history.
    pub revisions: Vec<Object>,
    /// A StatefulSet's `status.currentRevision`.
    pub current_revision: Option<String>,
    /// UIDs of StatefulSet or DaemonSet pods that their names don't give away.
    pub adopted_pods: Vec<String>,
    /// Whether we may copy `blockOwnerDeletion` from the source's owner references.
    pub may_block_owners: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub name: String,
    pub weight: i64,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub kind: Kind,
    pub name: String,
    pub uid: String,
}

impl From<&Object> for Identity {
    fn from(object: &Object) -> Self {
        Self { kind: object.kind, name: object.name().into(), uid: object.uid().into() }
    }
}

/// An object of the user's that we edit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Dependent {
    pub identity: Identity,
    /// As they were before our first edit.
    pub managed_fields: Vec<Value>,
    pub edits: Vec<Edit>,
}

/// The three states of one selector field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub pointer: String,
    pub original: Selector,
    pub interim: Selector,
    pub last: Selector,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    snapshot: T,
}

/// Tells this migration's objects from any other's, and fits in a label.
pub fn token(migration_uid: &str) -> String {
    digest(migration_uid, 10)
}

pub fn lock_name(workload: &WorkloadRef) -> String {
    derived_name(&format!("reselect-{}", workload.name), &digest(&workload.to_string(), 10))
}

impl Snapshot {
    pub fn new(source: Object, strategy: Option<StrategyType>, targets: Vec<Target>) -> Self {
        Self {
            strategy,
            source,
            targets,
            bridged: false,
            bridge_hash: None,
            dependents: Vec::new(),
            orphans: Vec::new(),
            owned: Vec::new(),
            revisions: Vec::new(),
            current_revision: None,
            adopted_pods: Vec::new(),
            may_block_owners: true,
        }
    }

    pub fn is_rolling(&self) -> bool {
        self.strategy == Some(StrategyType::RollingUpdate)
    }

    pub fn is_deployment(&self) -> bool {
        self.source.kind == Kind::Deployment
    }

    pub fn keeps_name(&self) -> bool {
        matches!(self.targets.as_slice(), [only] if only.name == self.source.name())
    }

    /// The target that inherits the history: the one with the source's name, or else the first.
    pub fn heir(&self) -> usize {
        self.targets.iter().position(|t| t.name == self.source.name()).unwrap_or_default()
    }

    pub fn relabeller(&self) -> Relabeller<'_> {
        Relabeller {
            namespace: self.source.namespace(),
            changes: self.targets.iter().map(|t| &t.change).collect(),
        }
    }

    /// Each target's part of `total`.
    pub fn shares(&self, total: i64) -> Vec<i64> {
        super::budget::split(total, &self.targets.iter().map(|t| t.weight).collect::<Vec<_>>())
    }

    /// The ControllerRevision that stores this. `first` gives it the lock's name.
    pub fn stored(&self, workload: &WorkloadRef, migration: &str, token: &str, first: bool) -> Object {
        let text = BASE64_STANDARD.encode(json!(Envelope { version: VERSION, snapshot: self }).to_string());
        let lock = lock_name(workload);
        let name = if first { lock } else { format!("{lock}-{}", digest(&text, 8)) };
        let mut object = Object::named(Kind::ControllerRevision, &name);
        object.set_label(keys::MIGRATION, Some(token));
        object.set_annotation(keys::MIGRATION_NAME, Some(migration));
        object.set("/revision", 1);
        object.set("/data/snapshot", text);
        object
    }

    pub fn reference(stored: &Object) -> SnapshotRef {
        let hash = digest(stored.text("/data/snapshot"), 64);
        SnapshotRef { name: stored.name().into(), uid: stored.uid().into(), hash }
    }

    /// Opens the stored snapshot if it is the very one that status names, and is this migration's.
    pub fn open(stored: Option<&Object>, pinned: &SnapshotRef, token: &str) -> Result<Self, Blocker> {
        let unusable = |why: &str| {
            Reason::SnapshotUnusable.because(format!(
                "ControllerRevision {} {why}. The pods are left as they are; see \"Finishing by hand\" in the troubleshooting guide.",
                pinned.name
            ))
        };
        let stored = stored.ok_or_else(|| unusable("holds this migration's snapshot and is gone"))?;
        if Self::reference(stored) != *pinned || stored.label(keys::MIGRATION) != Some(token) {
            return Err(unusable("is not the snapshot that this migration stored"));
        }
        let bytes = BASE64_STANDARD
            .decode(stored.text("/data/snapshot"))
            .map_err(|e| unusable(&format!("is damaged: {e}")))?;
        let damaged = |e: serde_json::Error| unusable(&format!("is damaged: {e}"));
        let envelope: Envelope<Value> = serde_json::from_slice(&bytes).map_err(damaged)?;
        if !(1..=VERSION).contains(&envelope.version) {
            return Err(unusable(&format!("has format {}, which needs a newer reselect", envelope.version)));
        }
        serde_json::from_value(envelope.snapshot).map_err(damaged)
    }
}
