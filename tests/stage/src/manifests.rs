//! Small manifests. Labels are written `a=b,c=d`.

use serde_json::{Value, json};

pub fn labels(text: &str) -> Value {
    text.split(',')
        .filter_map(|pair| pair.split_once('='))
        .map(|(k, v)| (k.to_string(), Value::from(v)))
        .collect()
}

pub trait With: Sized {
    /// The manifest with a JSON merge patch applied.
    fn with(self, patch: Value) -> Value;

    fn with_spec(self, patch: Value) -> Value {
        self.with(json!({"spec": patch}))
    }

    fn with_pod_spec(self, patch: Value) -> Value {
        self.with_spec(json!({"template": {"spec": patch}}))
    }

    fn with_pod_labels(self, text: &str) -> Value {
        self.with_spec(json!({"template": {"metadata": {"labels": labels(text)}}}))
    }

    fn with_strategy(self, strategy: &str) -> Value {
        self.with_spec(json!({"strategy": {"type": strategy}}))
    }

    fn with_image(self, image: &str) -> Value {
        self.with_pod_spec(json!({"containers": [container(image)]}))
    }
}

impl With for Value {
    fn with(mut self, patch: Value) -> Value {
        json_patch::merge(&mut self, &patch);
        self
    }
}

/// The command has the characters that Go's JSON encoder escapes.
pub fn container(image: &str) -> Value {
    json!({"name": "app", "image": image, "command": ["sh", "-c", "prepare && serve > /dev/null < /dev/null"]})
}

pub fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn workload(kind: &str, name: &str, replicas: usize, selector: &str) -> Value {
    let template =
        json!({"metadata": {"labels": labels(selector)}, "spec": {"containers": [container("app:1")]}});
    let common = object(
        "apps/v1",
        kind,
        name,
        json!({"selector": {"matchLabels": labels(selector)}, "template": template}),
    );
    common.with_spec(match kind {
        "Deployment" => {
            json!({"replicas": replicas, "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}})
        }
        "StatefulSet" => json!({"replicas": replicas, "serviceName": name}),
        "ReplicaSet" => json!({"replicas": replicas}),
        _ => json!({}),
    })
}

/// With a budget of one extra pod and none unavailable.
pub fn deployment(name: &str, replicas: usize, selector: &str) -> Value {
    workload("Deployment", name, replicas, selector)
}

pub fn pod(name: &str, text: &str) -> Value {
    object("v1", "Pod", name, json!({"containers": [container("app:1")]}))
        .with(json!({"metadata": {"labels": labels(text)}}))
}

pub fn service(name: &str, selector: &str) -> Value {
    object("v1", "Service", name, json!({"selector": labels(selector), "ports": [{"port": 80}]}))
}

pub fn disruption_budget(name: &str, selector: &str, min_available: usize) -> Value {
    object(
        "policy/v1",
        "PodDisruptionBudget",
        name,
        json!({"selector": {"matchLabels": labels(selector)}, "minAvailable": min_available}),
    )
}

pub fn autoscaler(name: &str, least: usize, most: usize) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        name,
        json!({"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}),
    )
}

pub fn network_policy(name: &str, subject: &str) -> Value {
    object(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        name,
        json!({"podSelector": {"matchLabels": labels(subject)}}),
    )
}

/// A CRD with no schema to speak of, for a kind that some other project defines.
pub fn definition(group: &str, kind: &str, spec: Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase()).replace("cys", "cies");
    let spec = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}).with(spec);
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let definition = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]});
    let approval = group.ends_with(".k8s.io").then_some("unapproved, a stand-in");
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}"), definition)
        .with(json!({"metadata": {"annotations": {"api-approved.kubernetes.io": approval}}}))
}

/// A reference that makes this live object the controller.
pub fn controlled_by(owner: &Value) -> Value {
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"], "controller": true});
    json!({"metadata": {"ownerReferences": [reference]}})
}

/// Named after its workload, a Deployment.
pub fn migration(name: &str, selector: &str) -> Value {
    let selector = (!selector.is_empty()).then(|| json!({"matchLabels": labels(selector)}));
    object("reselect.io/v1", "SelectorMigration", name, json!({"workloadRef": {"name": name}}))
        .with_spec(json!({"selector": selector}))
}

pub fn in_place(name: &str, selector: &str) -> Value {
    migration(name, selector).with_strategy("InPlace")
}

/// The name of the shard of `web` with this number, from 1.
pub fn shard_name(number: usize) -> String {
    if number == 1 { "web".into() } else { format!("web-{number}") }
}

/// Shards of these sizes, as a split leaves them.
pub fn shards(sizes: &[usize], selector: &str) -> Vec<Value> {
    let shard = |(size, n): (&usize, _)| deployment(&shard_name(n), *size, &format!("{selector},shard={n}"));
    sizes.iter().zip(1..).map(shard).collect()
}

/// Takes this many shards to the weights. With none, it merges them into `web`.
pub fn regroup(present: usize, weights: &[usize], strategy: &str) -> Value {
    let merge = split(weights, strategy)
        .with_spec(json!({"mergeFrom": Vec::from_iter((2..=present).map(shard_name))}));
    if weights.is_empty() { merge.with_spec(json!({"targets": null})) } else { merge }
}

/// Shards of `web`, the first of which keeps the name.
pub fn split(weights: &[usize], strategy: &str) -> Value {
    let targets = weights.iter().zip(1..).map(|(weight, n)| {
        json!({"name": shard_name(n), "matchLabels": {"shard": n.to_string()}, "weight": weight})
    });
    migration("web", "")
        .with_spec(json!({"targets": targets.collect::<Value>(), "strategy": {"type": strategy}}))
}
