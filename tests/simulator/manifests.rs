//! A story's objects, before and after its release.

use serde_json::{Value, json};
use stage::manifests::{With, labels, object, service};

use super::model::NAMESPACE;
use super::story::{Dependent, Group, Scope, Story, Twist, Way, Workload};

/// The ways in which charts label a group: what its workloads share, and the key that tells them apart.
pub const SCHEMES: [(&str, &str); 7] = [
    ("app=shop", "part"),
    ("name=shop", "component"),
    ("name=shop", "part"),
    ("app=shop-2", "part"),
    ("app=shop,role=front", "part"),
    ("app=shop,version=1", "part"),
    ("app=shop,version=2", "part"),
];

fn of_the_release(manifest: Value) -> Value {
    let marks = json!({"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": NAMESPACE});
    manifest.with(json!({"metadata": {"annotations": marks}}))
}

/// A pod's image says which workload it is of, whatever becomes of its name and labels.
pub fn workload_of(pod: &Value) -> &str {
    pod["spec"]["containers"][0]["image"].as_str().unwrap().split(':').next().unwrap()
}

impl Story {
    pub fn terms(&self, scope: Scope, version: usize) -> String {
        let (Scope::All(group) | Scope::One(group, _)) = scope;
        let (shared, key) = if group == Group::Shop {
            SCHEMES[self.schemes[version]]
        } else {
            ("app=back,version=1", "part")
        };
        match scope {
            Scope::All(_) => shared.into(),
            Scope::One(_, name) => format!("{shared},{key}={name}"),
        }
    }

    pub fn selector(&self, scope: Scope, version: usize) -> Value {
        json!({"matchLabels": labels(&self.terms(scope, version))})
    }

    pub fn workload(&self, workload: &Workload, version: usize) -> Option<Value> {
        let (scope, twist) = (Scope::One(workload.group, workload.name), (workload.twist, version));
        let (name, kind) = match twist {
            (Twist::Added, 0) | (Twist::Dropped, 1) => return None,
            (Twist::Renamed, 1) => (format!("{}-next", workload.name), workload.kind),
            (Twist::ChangesKind, 1) if workload.kind == "Deployment" => (workload.name.into(), "StatefulSet"),
            (Twist::ChangesKind, 1) => (workload.name.into(), "Deployment"),
            _ => (workload.name.into(), workload.kind),
        };
        let image = format!("{}:{}", workload.name, 1 + usize::from(twist == (Twist::NewImage, 1)));
        let template = json!({"metadata": {"labels": labels(&self.terms(scope, version))}, "spec": {"containers": [{"name": "app", "image": image}]}});
        let selector =
            self.selector(scope, if workload.twist == Twist::ForgetsItsSelector { 0 } else { version });
        let manifest = stage::manifests::workload(kind, &name, workload.replicas, "");
        Some(of_the_release(manifest.with_spec(json!({"selector": selector, "template": template}))))
    }

    pub fn dependent(
        &self,
        Dependent { name, kind, scope, peer, is_outside }: &Dependent,
        version: usize,
    ) -> Value {
        let manifest = match *kind {
            "Service" => service(name, &self.terms(*scope, version)),
            "PodDisruptionBudget" => object(
                "policy/v1",
                kind,
                name,
                json!({"selector": self.selector(*scope, version), "maxUnavailable": 1}),
            ),
            _ => {
                let rule = |peer| json!([{"from": [{"podSelector": self.selector(peer, version)}], "ports": [{"port": 80}]}]);
                let policy = object(
                    "networking.k8s.io/v1",
                    kind,
                    name,
                    json!({"podSelector": self.selector(*scope, version)}),
                );
                policy.with_spec(json!({"ingress": peer.map(rule)}))
            }
        };
        if *is_outside { manifest } else { of_the_release(manifest) }
    }

    /// The spec by which a user changes a policy's peer.
    pub fn changed_peer(&self, peer: Scope, version: usize) -> Value {
        let rule = json!({"from": [{"podSelector": self.selector(peer, version)}], "ports": [{"port": 80}, {"port": 22}]});
        json!({"ingress": [rule]})
    }

    pub fn dependents(&self, version: usize) -> Vec<Value> {
        self.dependents.iter().filter(|one| !one.is_outside).map(|one| self.dependent(one, version)).collect()
    }

    pub fn outsiders(&self) -> Vec<Value> {
        self.dependents.iter().filter(|one| one.is_outside).map(|one| self.dependent(one, 0)).collect()
    }

    /// What leaves some workloads an old revision.
    pub fn earlier_release(&self) -> Vec<Value> {
        let earlier = |workload: &Workload| {
            let container = json!({"name": "app", "image": format!("{}:0", workload.name)});
            Some(self.workload(workload, 0)?.with_pod_spec(json!({"containers": [container]})))
        };
        self.workloads.iter().filter(|workload| workload.has_history).filter_map(earlier).collect()
    }

    /// In the order in which the client sends it.
    pub fn release(&self, version: usize) -> Vec<Value> {
        let workloads =
            self.workloads.iter().filter_map(|workload| self.workload(workload, version)).collect();
        let mut parts = [self.dependents(version), workloads];
        parts.rotate_left(self.client.workloads_first.into());
        parts.concat()
    }

    /// For the ways that begin with one.
    pub fn migration(&self) -> Value {
        let first = &self.workloads[0];
        let [old, new] = [0, 1].map(|version| self.selector(Scope::One(first.group, first.name), version));
        let removed =
            old["matchLabels"].as_object().unwrap().keys().filter(|key| new["matchLabels"][key].is_null());
        // Where a user takes pods away too, one that is unavailable could be the last.
        let budget =
            json!({"maxSurge": 1, "maxUnavailable": usize::from(first.replicas > 1 && self.acts.is_empty())});
        let spec = json!({
            "workloadRef": {"kind": first.kind, "name": first.name}, "selector": new, "podLabels": {"remove": Vec::from_iter(removed)},
            "strategy": {"type": if self.way == Way::InPlace { "InPlace" } else { "RollingUpdate" }, "rollingUpdate": budget},
            "dependentPolicy": {"networkPolicies": "Update"},
        });
        object("reselect.io/v1", "SelectorMigration", first.name, spec)
    }
}
