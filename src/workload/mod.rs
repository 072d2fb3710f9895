//! Reading and editing whatever has a selector and a pod template.

mod equivalence;
pub mod parking;
pub mod pod_spec;
mod relabel;
pub mod revision;
pub mod stateful;

use serde::Deserialize;
use serde_json::{Value, json};

pub use equivalence::{is_equivalent, quantity};
pub use relabel::Relabeller;

use crate::api::Shard;
use crate::api::keys::{AUTOMATIC, BRIDGE, POD_TEMPLATE_HASH, REVISION};
use crate::labels::{Labels, Selector};
use crate::object::{Kind, Object, SELECTOR, TEMPLATE_LABELS, json, managed_fields};

pub const WORKLOADS: [Kind; 3] = [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet];
pub const REPLICAS: &str = "/spec/replicas";
pub const PAUSED: &str = "/spec/paused";
pub const TEMPLATE: &str = "/spec/template";
pub const POD_SPEC: &str = "/spec/template/spec";
pub const ROLLING_UPDATE: &str = "/spec/strategy/rollingUpdate";

impl From<&Object> for Shard {
    fn from(deployment: &Object) -> Self {
        Self {
            name: deployment.name().into(),
            selector: deployment.selector().to_string(),
            labels: deployment.template_labels(),
            replicas: deployment.replicas(),
        }
    }
}

impl Object {
    /// Whether its user wants it stored as written, with no pin and no automatic migration.
    pub fn is_opted_out(&self) -> bool {
        self.annotation(AUTOMATIC) == Some("disabled")
    }

    pub fn selector(&self) -> Selector {
        Selector::read(self.at(SELECTOR)).unwrap_or_default()
    }

    pub fn set_selector(&mut self, selector: &Selector) {
        self.set(SELECTOR, json!(selector));
    }

    fn template_labels_pointer(&self) -> String {
        format!("{}{TEMPLATE_LABELS}", if self.kind == Kind::CronJob { "/spec/jobTemplate" } else { "" })
    }

    pub fn template_labels(&self) -> Labels {
        Labels::deserialize(self.at(&self.template_labels_pointer())).unwrap_or_default()
    }

    pub fn set_template_label(&mut self, key: &str, value: Option<&str>) {
        self.set(&json::child(&self.template_labels_pointer(), key), value);
    }

    /// The budgets of a rolling update that the server has filled in. A server-side apply doesn't remove them.
    pub fn defaulted_budgets(&self) -> Vec<String> {
        let budgets = self.at(ROLLING_UPDATE).as_object().into_iter().flatten();
        let is_defaulted = |key: &str, value: &Value| {
            value == "25%" && !managed_fields::is_key_owned(self, ROLLING_UPDATE, key)
        };
        budgets.filter(|(key, value)| is_defaulted(key, value)).map(|(key, _)| key.clone()).collect()
    }

    /// The template without the labels that Kubernetes and we add, for comparing and copying.
    pub fn plain_template(&self) -> Value {
        let mut template = self.at(TEMPLATE).clone();
        json::retain_keys(&mut template, "/metadata/labels", |key| key != POD_TEMPLATE_HASH && key != BRIDGE);
        template
    }

    /// The pods wanted.
    pub fn replicas(&self) -> i64 {
        match self.kind {
            Kind::DaemonSet => self.count("/status/desiredNumberScheduled"),
            _ => self.count(REPLICAS),
        }
    }

    pub fn ready_replicas(&self) -> i64 {
        self.status_count("readyReplicas", "numberReady")
    }

    pub fn available_replicas(&self) -> i64 {
        self.status_count("availableReplicas", "numberAvailable")
    }

    pub fn updated_replicas(&self) -> i64 {
        self.status_count("updatedReplicas", "updatedNumberScheduled")
    }

    /// The pods that its controller has counted.
    pub fn counted_replicas(&self) -> i64 {
        self.status_count("replicas", "currentNumberScheduled")
    }

    fn status_count(&self, usual: &str, daemon_set: &str) -> i64 {
        let field = if self.kind == Kind::DaemonSet { daemon_set } else { usual };
        self.count(&format!("/status/{field}"))
    }

    pub fn is_fully_available(&self) -> bool {
        self.is_observed() && self.available_replicas() >= self.replicas()
    }

    pub fn is_paused(&self) -> bool {
        self.at(PAUSED) == true
    }

    /// A ReplicaSet's place in `rollout history`.
    pub fn revision(&self) -> i64 {
        self.annotation(REVISION).and_then(|r| r.parse().ok()).unwrap_or_default()
    }
}
