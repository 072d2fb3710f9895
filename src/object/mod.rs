//! Cluster objects as raw JSON. A typed struct would drop fields newer than this program, and one
//! dropped field in a pod template restarts every pod.

mod custom;
pub mod folded;
pub mod json;
mod kind;
pub mod managed_fields;
pub mod path;
mod pod;
mod pool;
pub mod reconciler;
mod tracking;

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub use custom::Definition;
pub use kind::{Kind, escape};
pub use pod::Pod;
pub use pool::{Loan, Pool};
pub use tracking::{Release, has_tracking_label};

use crate::labels::Labels;

pub const LABELS: &str = "/metadata/labels";
pub const ANNOTATIONS: &str = "/metadata/annotations";
pub const OWNERS: &str = "/metadata/ownerReferences";
pub const RESOURCE_VERSION: &str = "/metadata/resourceVersion";
pub const SELECTOR: &str = "/spec/selector";
pub const TEMPLATE_LABELS: &str = "/spec/template/metadata/labels";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub kind: Kind,
    /// Shared between copies until one of them is edited.
    json: Arc<Value>,
}

impl Object {
    pub fn new(kind: Kind, mut json: Value) -> Self {
        // Items of a list come without these.
        json::set(&mut json, "/apiVersion", kind.api_version());
        json::set(&mut json, "/kind", kind.name());
        Self::verbatim(kind, json)
    }

    /// From the API server's text, with the bulk of a large pod spec [`folded`].
    pub fn parse(kind: Kind, text: &str) -> serde_json::Result<Self> {
        Ok(Self::new(kind, if kind.is_folded() { folded::parse(text)? } else { serde_json::from_str(text)? }))
    }

    /// With nothing added.
    pub fn verbatim(kind: Kind, json: Value) -> Self {
        Self { kind, json: Arc::new(json) }
    }

    pub fn json(&self) -> &Value {
        &self.json
    }

    pub fn json_mut(&mut self) -> &mut Value {
        Arc::make_mut(&mut self.json)
    }

    pub fn into_json(self) -> Value {
        Arc::unwrap_or_clone(self.json)
    }

    pub fn named(kind: Kind, name: &str) -> Self {
        Self::new(kind, serde_json::json!({"metadata": {"name": name}}))
    }

    pub fn at(&self, pointer: &str) -> &Value {
        json::at(&self.json, pointer)
    }

    pub fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    /// In order within one kind. 0 if it has none.
    pub fn version(&self) -> u64 {
        self.text(RESOURCE_VERSION).parse().unwrap_or_default()
    }

    /// Kubernetes leaves out a count that is 0.
    pub fn count(&self, pointer: &str) -> i64 {
        self.at(pointer).as_i64().unwrap_or_default()
    }

    pub fn items(&self, pointer: &str) -> &[Value] {
        json::items(&self.json, pointer)
    }

    pub fn set(&mut self, pointer: &str, value: impl Into<Value>) {
        json::set(self.json_mut(), pointer, value);
    }

    pub fn remove(&mut self, pointer: &str) {
        self.set(pointer, Value::Null);
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// `KIND/NAME`.
    pub fn reference(&self) -> String {
        format!("{}/{}", self.kind, self.name())
    }

    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    pub fn labels(&self) -> Labels {
        Labels::deserialize(self.at(LABELS)).unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.at(LABELS).get(key)?.as_str()
    }

    pub fn set_label(&mut self, key: &str, value: Option<&str>) {
        self.set(&json::child(LABELS, key), value);
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.at(ANNOTATIONS).get(key)?.as_str()
    }

    pub fn set_annotation(&mut self, key: &str, value: Option<&str>) {
        self.set(&json::child(ANNOTATIONS, key), value);
    }

    pub fn is_deleting(&self) -> bool {
        !self.at("/metadata/deletionTimestamp").is_null()
    }

    pub fn finalizers(&self) -> Vec<&str> {
        self.items("/metadata/finalizers").iter().filter_map(Value::as_str).collect()
    }

    pub fn set_finalizer(&mut self, name: &str, present: bool) {
        let mut finalizers = self.finalizers();
        if finalizers.contains(&name) != present {
            finalizers.retain(|f| *f != name);
            finalizers.extend(present.then_some(name));
            self.set("/metadata/finalizers", serde_json::json!(finalizers));
        }
    }

    pub fn owners(&self) -> Vec<OwnerReference> {
        Vec::deserialize(self.at(OWNERS)).unwrap_or_default()
    }

    pub fn set_owners(&mut self, owners: Vec<OwnerReference>) {
        self.set(OWNERS, (!owners.is_empty()).then(|| serde_json::json!(owners)));
    }

    /// Drops the owners that `gone` picks and puts `new` in their place.
    pub fn replace_owners(
        &mut self,
        gone: impl Fn(&OwnerReference) -> bool,
        new: impl IntoIterator<Item = OwnerReference>,
    ) {
        let mut owners = self.owners();
        owners.retain(|owner| !gone(owner));
        owners.extend(new);
        self.set_owners(owners);
    }

    pub fn controller(&self) -> Option<OwnerReference> {
        self.owners().into_iter().find(is_controller)
    }

    pub fn is_controlled_by(&self, uid: &str) -> bool {
        self.controller().is_some_and(|owner| owner.uid == uid)
    }

    pub fn is_owned_by(&self, uid: &str) -> bool {
        self.owners().iter().any(|owner| owner.uid == uid)
    }

    /// A reference that ties a dependent's lifetime to this object and nothing more.
    pub fn as_owner(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.kind.api_version().into(),
            kind: self.kind.name().into(),
            name: self.name().into(),
            uid: self.uid().into(),
            ..OwnerReference::default()
        }
    }

    /// The reference that Kubernetes' own controllers write.
    pub fn as_controller(&self) -> OwnerReference {
        OwnerReference { controller: Some(true), block_owner_deletion: Some(true), ..self.as_owner() }
    }

    /// Whether its controller has acted on the latest spec.
    pub fn is_observed(&self) -> bool {
        self.count("/status/observedGeneration") >= self.count("/metadata/generation")
    }

    /// The message of a status condition that holds.
    pub fn condition(&self, kind: &str) -> Option<&str> {
        let mut conditions = self.items("/status/conditions").iter();
        conditions.find(|c| c["type"] == kind && c["status"] == "True")?["message"].as_str()
    }

    /// A copy without what the server assigned, fit to be created.
    pub fn fresh(&self) -> Self {
        let mut copy = self.clone();
        copy.remove("/status");
        json::retain_keys(copy.json_mut(), "/metadata", |key| {
            ["name", "namespace", "labels", "annotations", "ownerReferences"].contains(&key)
        });
        copy
    }
}

/// Finds one object again, and not another of its name.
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

impl std::fmt::Display for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.name())
    }
}

pub fn is_controller(owner: &OwnerReference) -> bool {
    owner.controller == Some(true)
}

/// SHA-256 in hex, cut to `length`.
pub fn digest(text: &str, length: usize) -> String {
    format!("{:.length$x}", Sha256::digest(text))
}

/// `<stem>-<suffix>`, with the stem cut so that pod names made from it stay short and valid.
pub fn derived_name(stem: &str, suffix: &str) -> String {
    let stem: String = stem.chars().take(40).collect();
    format!("{}-{suffix}", stem.trim_end_matches(['-', '.']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_derived_name_never_has_a_dot_before_the_dash() {
        let stem = format!("{}.{}", "a".repeat(39), "b".repeat(213));
        assert_eq!(derived_name(&stem, "x"), format!("{}-x", "a".repeat(39)));
    }

    #[test]
    fn digests_are_cut_to_length() {
        assert_eq!(digest("abc", 5), "ba781");
        assert_eq!(digest("abc", 64).len(), 64);
    }
}
