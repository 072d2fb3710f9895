//! A model of Kubernetes with one namespace. It has what reselect leans on and no more, and shares no code
//! with it. `ASSUMPTIONS.md` says what that is.

mod admission;
mod controllers;
mod fields;
mod http;
mod patch;
pub mod quota;
mod server;
mod store;
mod turns;

use serde_json::Value;

pub use self::admission::UNANSWERED;
pub use self::controllers::{Conditions, start};
pub use self::http::{Mishap, connect};
pub use self::server::{Caller, Edit, Server};
pub use self::store::{Change, Object, Objects, Refusal, Resource, resource_of};

pub const NAMESPACE: &str = "shop";
pub const WEBHOOKS: &str = "reselect";
/// The annotation of a pod that is never scheduled, or never gets ready.
pub const STUCK: &str = "model/stuck";

/// Reading what every object has.
pub trait Read {
    fn name(&self) -> &str;
    fn uid(&self) -> &str;
    fn version(&self) -> u64;
    fn labels(&self) -> &Value;
    fn owners(&self) -> &[Value];
    fn controller(&self) -> Option<&str>;
    fn is_deleting(&self) -> bool;
    fn has_finalizer(&self, name: &str) -> bool;
    /// For a pod.
    fn is_ready(&self) -> bool;
    fn items(&self) -> &[Value];
    fn count(&self) -> i64;
}

impl Read for Value {
    fn name(&self) -> &str {
        self["metadata"]["name"].as_str().unwrap_or_default()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].as_str().unwrap_or_default()
    }

    fn version(&self) -> u64 {
        self["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok()).unwrap_or_default()
    }

    fn labels(&self) -> &Value {
        &self["metadata"]["labels"]
    }

    fn owners(&self) -> &[Value] {
        self["metadata"]["ownerReferences"].items()
    }

    fn controller(&self) -> Option<&str> {
        self.owners().iter().find(|owner| owner["controller"] == true)?["uid"].as_str()
    }

    fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    fn has_finalizer(&self, name: &str) -> bool {
        self["metadata"]["finalizers"].items().iter().any(|finalizer| finalizer == name)
    }

    fn is_ready(&self) -> bool {
        !self.is_deleting() && self["status"]["conditions"][0]["status"] == "True"
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn count(&self) -> i64 {
        self.as_i64().unwrap_or_default()
    }
}

/// Whether a Service's selector has these labels.
pub fn has_all(selector: &Value, labels: &Value) -> bool {
    selector
        .as_object()
        .is_some_and(|terms| !terms.is_empty() && terms.iter().all(|(key, value)| labels[key] == *value))
}

/// The same for the same input, in every run and on every machine.
pub fn hash(input: impl std::hash::Hash) -> u64 {
    std::hash::BuildHasher::hash_one(
        &std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default(),
        input,
    )
}
