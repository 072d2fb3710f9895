//! The objects, every change to them, and what the API server refuses to store.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use stage::selects;
use tokio::time::Instant;

use super::{NAMESPACE, Read, hash, quota};
use crate::engine::clock;

pub type Object = Arc<Value>;
/// By name.
pub type Objects = BTreeMap<String, Object>;
/// A plural, such as `pods`.
pub type Resource = &'static str;

pub const RESOURCES: [(Resource, &str, &str); 22] = [
    ("controllerrevisions", "apps/v1", "ControllerRevision"),
    ("cronjobs", "batch/v1", "CronJob"),
    ("customresourcedefinitions", "apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ("daemonsets", "apps/v1", "DaemonSet"),
    ("dependentrules", "reselect.io/v1", "DependentRule"),
    ("deployments", "apps/v1", "Deployment"),
    ("endpointslices", "discovery.k8s.io/v1", "EndpointSlice"),
    ("horizontalpodautoscalers", "autoscaling/v2", "HorizontalPodAutoscaler"),
    ("jobs", "batch/v1", "Job"),
    ("mutatingwebhookconfigurations", "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
    ("namespaces", "v1", "Namespace"),
    ("networkpolicies", "networking.k8s.io/v1", "NetworkPolicy"),
    ("nodes", "v1", "Node"),
    ("persistentvolumeclaims", "v1", "PersistentVolumeClaim"),
    ("poddisruptionbudgets", "policy/v1", "PodDisruptionBudget"),
    ("pods", "v1", "Pod"),
    ("replicasets", "apps/v1", "ReplicaSet"),
    ("resourcequotas", "v1", "ResourceQuota"),
    ("selectorguards", "reselect.io/v1", "SelectorGuard"),
    ("selectormigrations", "reselect.io/v1", "SelectorMigration"),
    ("services", "v1", "Service"),
    ("statefulsets", "apps/v1", "StatefulSet"),
];

pub fn resource_of(object: &Value) -> Resource {
    RESOURCES
        .into_iter()
        .find(|(.., kind)| object["kind"] == *kind)
        .unwrap_or_else(|| panic!("no kind of {object}"))
        .0
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
    pub retry_after: Option<u64>,
}

impl Refusal {
    pub fn new(code: u16, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), retry_after: None }
    }

    pub fn not_found(resource: Resource, name: &str) -> Self {
        Self::new(404, format!("{resource} {name:?} not found"))
    }

    pub fn conflict() -> Self {
        Self::new(409, "the object has been modified")
    }
}

#[derive(Clone)]
pub struct Change {
    pub time: Instant,
    pub writer: &'static str,
    pub resource: Resource,
    pub old: Option<Object>,
    /// For a deletion, its last state.
    pub object: Object,
    pub is_deletion: bool,
}

impl Change {
    pub fn apply_to(&self, objects: &mut Objects) {
        match self.is_deletion {
            true => objects.remove(self.object.name()),
            false => objects.insert(self.object.name().into(), self.object.clone()),
        };
    }
}

#[derive(Default)]
pub struct Store {
    objects: BTreeMap<Resource, Objects>,
    /// The version of a change is its place here, from 1.
    pub log: Vec<Change>,
    /// As by Pod Security.
    pub refuses_pods: bool,
}

pub fn timestamp() -> String {
    clock::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

fn has_template(resource: Resource) -> bool {
    ["deployments", "replicasets", "statefulsets", "daemonsets"].contains(&resource)
}

fn invalid(message: &str) -> Result<(), Refusal> {
    Err(Refusal::new(422, message))
}

/// Fills in what the server does, and drops what it leaves out.
pub fn normalise(resource: Resource, object: &mut Value) {
    let is_empty = |value: &Value| {
        value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(|map| map.is_empty())
    };
    object["metadata"].as_object_mut().unwrap().retain(|_, value| !value.is_null() && !is_empty(value));
    let defaults = match resource {
        "statefulsets" | "daemonsets" => json!({"updateStrategy": {"type": "RollingUpdate"}}),
        "selectormigrations" => json!({"mode": "Run"}),
        _ => return,
    };
    for (key, value) in defaults.as_object().unwrap() {
        object["spec"].as_object_mut().unwrap().entry(key).or_insert(value.clone());
    }
    if resource == "selectormigrations" {
        object["spec"]["workloadRef"].as_object_mut().unwrap().entry("apiGroup").or_insert("apps".into());
    }
}

pub fn validate(resource: Resource, old: Option<&Value>, new: &Value) -> Result<(), Refusal> {
    if new.owners().iter().filter(|owner| owner["controller"] == true).count() > 1 {
        return invalid("Only one reference can have Controller set to true");
    }
    if has_template(resource) && !selects(&new["spec"]["selector"], new["spec"]["template"].labels()) {
        return invalid("spec.template.metadata.labels: `selector` does not match template `labels`");
    }
    let Some(old) = old else { return Ok(()) };
    let is_added = |finalizer: &Value| !old["metadata"]["finalizers"].items().contains(finalizer);
    match resource {
        _ if old.is_deleting() && new["metadata"]["finalizers"].items().iter().any(is_added) => {
            invalid("no new finalizers can be added if the object is being deleted")
        }
        _ if has_template(resource) && old["spec"]["selector"] != new["spec"]["selector"] => {
            invalid("spec.selector: field is immutable")
        }
        "controllerrevisions" if old["data"] != new["data"] => invalid("data: field is immutable"),
        _ => Ok(()),
    }
}

impl Store {
    pub fn get(&self, resource: Resource, name: &str) -> Option<Object> {
        self.objects.get(resource)?.get(name).cloned()
    }

    pub fn list(&self, resource: Resource) -> Vec<Object> {
        self.objects.get(resource).into_iter().flat_map(Objects::values).cloned().collect()
    }

    pub fn everything(&self) -> impl Iterator<Item = &Object> {
        self.objects.values().flat_map(Objects::values)
    }

    /// The object as it would be stored, if it may be created.
    pub fn prepare(&self, resource: Resource, mut object: Value) -> Result<Value, Refusal> {
        let unique = hash((self.log.len(), resource, object.name()));
        if object.name().is_empty() {
            object["metadata"]["name"] =
                format!("{}{:05x}", object["metadata"]["generateName"].as_str().unwrap(), unique >> 44)
                    .into();
        }
        normalise(resource, &mut object);
        validate(resource, None, &object)?;
        if resource == "pods" && object["spec"]["priorityClassName"].is_string() {
            return Err(Refusal::new(403, "no PriorityClass with that name was found"));
        }
        if resource == "pods" && self.refuses_pods {
            return Err(Refusal::new(403, "violates PodSecurity"));
        }
        if self
            .get("resourcequotas", resource)
            .is_some_and(|q| quota::is_full(&q, resource, self.list(resource).len()))
        {
            return Err(Refusal::new(403, format!("exceeded quota: count/{resource}")));
        }
        if self.get(resource, object.name()).is_some() {
            return Err(Refusal::new(409, format!("{resource} {:?} already exists", object.name())));
        }
        object.as_object_mut().unwrap().remove("status");
        let metadata = &mut object["metadata"];
        metadata["uid"] = format!("{unique:016x}").into();
        metadata["creationTimestamp"] = timestamp().into();
        if !["namespaces", "nodes", "mutatingwebhookconfigurations"].contains(&resource) {
            metadata["namespace"] = NAMESPACE.into();
        }
        if !["services", "pods", "controllerrevisions"].contains(&resource) {
            metadata["generation"] = 1.into();
        }
        Ok(object)
    }

    pub fn put(
        &mut self,
        writer: &'static str,
        resource: Resource,
        mut object: Value,
        is_deletion: bool,
    ) -> Object {
        object["metadata"]["resourceVersion"] = (self.log.len() + 1).to_string().into();
        let (old, object) = (self.get(resource, object.name()), Arc::new(object));
        let change =
            Change { time: Instant::now(), writer, resource, old, object: object.clone(), is_deletion };
        change.apply_to(self.objects.entry(resource).or_default());
        self.log.push(change);
        object
    }
}
