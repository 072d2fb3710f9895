//! Selector changes taken from public bug reports, with neutral labels.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::manifests::{With, disruption_budget, migration, network_policy, service, workload};

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Case {
    pub id: String,
    pub kind: String,
    replicas: Option<usize>,
    traits: Vec<String>,
    pub old_selector: Value,
    pub old_pod_labels: Value,
    pub new_selector: Value,
    pub new_pod_labels: Value,
    pub service_selector_before: Value,
    pub service_selector_after: Value,
}

impl Case {
    pub fn all() -> Vec<Self> {
        serde_json::from_str(include_str!("../../fixtures/selector-changes.json")).unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.traits.iter().any(|t| t == name)
    }

    /// A DaemonSet gets one pod on each of the sandbox's nodes.
    pub fn pods(&self) -> usize {
        self.replicas.unwrap_or(4)
    }

    pub fn can_surge(&self) -> bool {
        self.kind == "Deployment" && !self.has("recreate")
    }

    pub fn reversed(&self) -> Self {
        let c = self.clone();
        Self {
            old_selector: c.new_selector,
            old_pod_labels: c.new_pod_labels,
            new_selector: c.old_selector,
            new_pod_labels: c.old_pod_labels,
            service_selector_before: c.service_selector_after,
            service_selector_after: c.service_selector_before,
            ..c
        }
    }

    /// The workload, named `web`, and what surrounds it before the change. The Service comes first.
    pub fn before(&self) -> Vec<Value> {
        let mut main = workload(&self.kind, "web", self.pods(), "");
        main["spec"]["selector"] = self.old_selector.clone();
        main["spec"]["template"]["metadata"]["labels"] = self.old_pod_labels.clone();
        if self.has("recreate") {
            main["spec"]["strategy"] = json!({"type": "Recreate"});
        }
        if self.has("anti-affinity") {
            // On the labels that stay: a changed term would be a new pod spec, which rolls in any case.
            let mut stable = self.old_selector.clone();
            stable["matchLabels"]
                .as_object_mut()
                .unwrap()
                .retain(|key, _| self.new_pod_labels.get(key).is_some());
            let term = json!({"labelSelector": stable, "topologyKey": "kubernetes.io/hostname"});
            main = main.with_pod_spec(json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}));
        }
        if self.has("volume-claim-templates") {
            let claim =
                json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
            main["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
        }
        let mut objects = Vec::new();
        if !self.service_selector_before.is_null() {
            let address = self.has("headless-service").then_some("None");
            objects.push(
                service("web", "")
                    .with_spec(json!({"selector": self.service_selector_before, "clusterIP": address})),
            );
        }
        if self.has("pdb") {
            objects.push(disruption_budget("web", "", 1).with_spec(json!({"selector": self.old_selector})));
        }
        if self.has("network-policy") {
            objects.push(network_policy("web", "").with_spec(json!({"podSelector": self.old_selector})));
        }
        objects.push(main);
        objects
    }

    pub fn after(&self) -> Vec<Value> {
        self.reversed().before()
    }

    /// A second Deployment whose selector also matches the workload's ReplicaSets.
    pub fn sibling(&self) -> Option<Value> {
        let shared = &self.old_selector["matchLabels"];
        let sibling = workload("Deployment", "sibling", 1, "").with_spec(
            json!({"selector": {"matchLabels": shared}, "template": {"metadata": {"labels": shared}}}),
        );
        self.has("sibling-overlap").then(|| sibling.with_pod_labels("component=api"))
    }

    pub fn migration(&self, strategy: &str) -> Value {
        let old_keys = self.old_pod_labels.as_object().unwrap().keys();
        let remove: Vec<_> = old_keys.filter(|key| self.new_pod_labels.get(key).is_none()).collect();
        migration("web", "").with_spec(json!({
            "workloadRef": {"kind": self.kind},
            "selector": self.new_selector,
            "podLabels": {"set": self.new_pod_labels, "remove": remove},
            "strategy": {"type": strategy},
        }))
    }
}
