//! One request that changes the cluster. Each names the UID it is meant for, so it can't land on a
//! later object of the same name.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use crate::api::keys;
use crate::labels::Labels;
use crate::object::json::{at, merge_patch, set};
use crate::object::{Kind, OWNERS, Object, Pod, RESOURCE_VERSION};

#[derive(Debug)]
pub struct Batch {
    pub writes: Vec<Write>,
    /// One at a time, stopping at the first failure, instead of all at once.
    pub in_order: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Write {
    pub kind: Kind,
    pub name: String,
    pub action: Action,
}

/// Each has the request's body.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Shared, because the query for a dry run is a copy of its write.
    Create(Arc<Value>),
    Merge(Value),
    MergeStatus(Value),
    StrategicMerge(Value),
    Delete(Value),
}

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub enum Propagation {
    Background,
    Orphan,
}

impl Write {
    fn on(object: &Object, action: Action) -> Self {
        Self { kind: object.kind, name: object.name().into(), action }
    }

    pub fn create(object: Object) -> Self {
        Self {
            kind: object.kind,
            name: object.name().into(),
            action: Action::Create(object.into_json().into()),
        }
    }

    /// The patch that makes this change, if it is one, provided that nobody wrote in between.
    pub fn edit(object: &Object, change: impl FnOnce(&mut Object)) -> Option<Self> {
        let mut changed = object.clone();
        change(&mut changed);
        (changed != *object).then(|| {
            let mut patch = merge_patch(object.json(), changed.json());
            set(&mut patch, "/metadata/uid", object.uid());
            set(&mut patch, RESOURCE_VERSION, object.text(RESOURCE_VERSION));
            Self::on(object, Action::Merge(patch))
        })
    }

    /// For a write that is right whatever else has changed, on an object whose status churns.
    pub fn unguarded(mut self) -> Self {
        match &mut self.action {
            Action::Merge(patch) => set(patch, RESOURCE_VERSION, Value::Null),
            Action::Delete(options) => set(options, "/preconditions/resourceVersion", Value::Null),
            _ => {}
        }
        self
    }

    pub fn of_status(mut self) -> Self {
        if let Action::Merge(patch) = self.action {
            self.action = Action::MergeStatus(patch);
        }
        self
    }

    pub fn delete(object: &Object, propagation: Propagation) -> Self {
        let preconditions = json!({"uid": object.uid(), "resourceVersion": object.at(RESOURCE_VERSION)});
        Self::on(
            object,
            Action::Delete(json!({"propagationPolicy": propagation, "preconditions": preconditions})),
        )
    }

    /// A strategic merge patch, which leaves a list's other items alone and so conflicts with nobody.
    pub fn by_key(object: &Object, mut patch: Value) -> Self {
        set(&mut patch, "/metadata/uid", object.uid());
        Self::on(object, Action::StrategicMerge(patch))
    }

    pub fn drop_finalizer(object: &Object, name: &str) -> Option<Self> {
        let patch = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [name]}});
        object.finalizers().contains(&name).then(|| Self::by_key(object, patch))
    }

    /// Gives a pod these labels and, in the same patch, another controller.
    pub fn pod(pod: &Pod, labels: &Labels, controller: Option<OwnerReference>) -> Option<Self> {
        let old = pod.controller().filter(|_| controller.is_some());
        Self::pod_with_owners(pod, labels, old, controller)
    }

    /// Gives a pod these labels, takes one owner off and adds one. Its other owners are left alone.
    pub fn pod_with_owners(
        pod: &Pod,
        labels: &Labels,
        gone: Option<&OwnerReference>,
        new: Option<OwnerReference>,
    ) -> Option<Self> {
        let gone = gone.map(|owner| json!({"$patch": "delete", "uid": owner.uid}));
        let owners = Vec::from_iter(gone.into_iter().chain(new.map(|owner| json!(owner))));
        (*labels != pod.labels || !owners.is_empty()).then(|| {
            let mut patch = json!({"metadata": {"uid": pod.uid, "labels": merge_patch(&json!(pod.labels), &json!(labels))}});
            set(&mut patch, OWNERS, (!owners.is_empty()).then_some(owners));
            Self { kind: Kind::Pod, name: pod.name.clone(), action: Action::StrategicMerge(patch) }
        })
    }

    pub fn is_creation(&self) -> bool {
        matches!(self.action, Action::Create(_))
    }

    /// What its body has at this place.
    pub fn at(&self, pointer: &str) -> &Value {
        match &self.action {
            Action::Create(body) => at(body, pointer),
            Action::Merge(body)
            | Action::MergeStatus(body)
            | Action::StrategicMerge(body)
            | Action::Delete(body) => at(body, pointer),
        }
    }

    pub(super) fn body_mut(&mut self) -> &mut Value {
        match &mut self.action {
            Action::Create(body) => Arc::make_mut(body),
            Action::Merge(body)
            | Action::MergeStatus(body)
            | Action::StrategicMerge(body)
            | Action::Delete(body) => body,
        }
    }

    pub(super) fn creates_a_temporary_object(&self) -> bool {
        matches!(self.kind, Kind::Service | Kind::Deployment)
            && matches!(&self.action, Action::Create(body) if body["metadata"]["labels"][keys::MIGRATION].is_string())
    }

    pub fn pod_label(pod: &Pod, key: &str, value: Option<&str>) -> Option<Self> {
        let mut labels = pod.labels.clone();
        labels.remove(key);
        labels.extend(value.map(|value| (key.into(), value.into())));
        Self::pod(pod, &labels, None)
    }
}

impl std::fmt::Display for Write {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verb = match self.action {
            Action::Create(_) => "create",
            Action::Delete(_) => "delete",
            _ => "patch",
        };
        write!(f, "{verb} {} {}", self.kind, self.name)
    }
}
