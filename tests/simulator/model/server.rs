//! The API server's verbs.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::store::{Store, normalise, timestamp, validate};
use super::turns::Turns;
use super::{Change, NAMESPACE, Object, Read, Refusal, Resource, WEBHOOKS, admission, fields, resource_of};

#[derive(Clone, Copy)]
pub struct Caller {
    pub manager: &'static str,
    pub is_dry_run: bool,
}

impl Caller {
    pub const fn named(manager: &'static str) -> Self {
        Self { manager, is_dry_run: false }
    }
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Edit {
    Object,
    Status,
}

pub struct Server {
    store: Mutex<Store>,
    /// Wakes in the order in which they began to wait, so that a run can be repeated.
    change: Notify,
    pub(super) turns: Arc<Turns>,
    pub(super) is_automatic: bool,
    pub(super) has_pod_policy: bool,
    /// `None` while the operator is down.
    pub webhook: watch::Sender<Option<axum::Router>>,
    /// The resources of the requests that passed because the webhook gave no answer.
    pub unanswered: Mutex<Vec<Resource>>,
    /// When the operator was down.
    pub outages: Mutex<Vec<Range<Instant>>>,
    /// How late the watches that send whole objects are, for one resource or for all.
    pub mirror_lag: Mutex<(Option<Resource>, Duration)>,
    /// How many reselect has sent, without Events.
    pub requests: Mutex<usize>,
}

impl Server {
    pub fn start(seed: u64, is_automatic: bool, has_pod_policy: bool) -> Arc<Self> {
        let mut store = Store::default();
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace",
            "metadata": {"name": NAMESPACE, "labels": {"kubernetes.io/metadata.name": NAMESPACE}}});
        let webhooks = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": WEBHOOKS}, "webhooks": [{"name": "selector.reselect.io", "clientConfig": {}}]});
        for object in [namespace, webhooks] {
            let resource = resource_of(&object);
            let object = store.prepare(resource, object).unwrap();
            store.put("installer", resource, object, false);
        }
        let (store, turns) = (Mutex::new(store), Turns::start(seed));
        Arc::new(Self {
            store,
            change: Notify::new(),
            turns,
            is_automatic,
            has_pod_policy,
            webhook: watch::Sender::default(),
            unanswered: Mutex::default(),
            outages: Mutex::default(),
            mirror_lag: Mutex::default(),
            requests: Mutex::default(),
        })
    }

    pub fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap()
    }

    pub fn get(&self, resource: Resource, name: &str) -> Option<Object> {
        self.store().get(resource, name)
    }

    pub fn list(&self, resource: Resource) -> Vec<Object> {
        self.store().list(resource)
    }

    pub fn version(&self) -> u64 {
        self.store().log.len() as u64
    }

    pub(super) fn note_unanswered(&self, resource: Resource) {
        self.unanswered.lock().unwrap().push(resource);
    }

    /// The change after this version, once there is one.
    pub async fn change_after(&self, version: u64) -> Change {
        while self.version() <= version {
            self.change.notified().await;
        }
        self.store().log[version as usize].clone()
    }

    fn put(&self, caller: Caller, resource: Resource, object: Value, is_deletion: bool) -> Object {
        if caller.is_dry_run {
            return object.into();
        }
        let stored = self.store().put(caller.manager, resource, object, is_deletion);
        self.change.notify_waiters();
        stored
    }

    pub async fn create(&self, caller: Caller, mut object: Value) -> Result<Object, Refusal> {
        let resource = resource_of(&object);
        fields::track(resource, caller.manager, &Value::Null, &mut object);
        self.apply_pod_policy(&mut object);
        let sent = object.clone();
        self.admit(caller, resource, None, &mut object).await?;
        if object != sent {
            self.apply_pod_policy(&mut object);
        }
        self.turns.wait((caller.manager, resource, object.name(), object.controller())).await;
        let prepared = self.store().prepare(resource, object)?;
        Ok(self.put(caller, resource, prepared, false))
    }

    /// What would be stored in place of `old`.
    async fn attempt(
        &self,
        caller: Caller,
        edit: Edit,
        old: &Value,
        mut new: Value,
    ) -> Result<Value, Refusal> {
        let resource = resource_of(old);
        if !["", old.uid()].contains(&new.uid()) {
            return Err(Refusal::new(422, "metadata.uid: field is immutable"));
        }
        let is_current = |new: &Value| {
            [0, old.version()].contains(&new.version()).then_some(()).ok_or_else(Refusal::conflict)
        };
        if edit == Edit::Status {
            is_current(&new)?;
            let mut kept = old.clone();
            kept["status"] = new["status"].take();
            return Ok(kept);
        }
        fields::track(resource, caller.manager, old, &mut new);
        normalise(resource, &mut new);
        self.admit(caller, resource, Some(old), &mut new).await?;
        self.brake(caller, old, &new)?;
        admission::keep_finalizer(caller, old, &new)?;
        is_current(&new)?;
        for field in ["uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "generation"] {
            new["metadata"][field] = old["metadata"][field].clone();
        }
        normalise(resource, &mut new);
        validate(resource, Some(old), &new)?;
        let annotations =
            |object: &Value| (resource == "deployments").then(|| object["metadata"]["annotations"].clone());
        if let Some(generation) = old["metadata"]["generation"].as_i64()
            && (new["spec"] != old["spec"] || annotations(&new) != annotations(old))
        {
            new["metadata"]["generation"] = (generation + 1).into();
        }
        if !old["status"].is_null() {
            new["status"] = old["status"].clone();
        }
        Ok(new)
    }

    /// Starts over, even after a refusal, if the object has changed meanwhile. An edit that changes nothing doesn't.
    pub async fn update(
        &self,
        caller: Caller,
        (resource, name, edit): (Resource, &str, Edit),
        change: impl Fn(&mut Value),
    ) -> Result<Object, Refusal> {
        loop {
            self.turns.wait((caller.manager, resource, name, edit)).await;
            let old = self.get(resource, name).ok_or_else(|| Refusal::not_found(resource, name))?;
            let mut new = (*old).clone();
            change(&mut new);
            match self.attempt(caller, edit, &old, new).await {
                Ok(new) if new == *old => return Ok(old),
                _ if self.get(resource, name).is_none_or(|now| now.version() != old.version()) => {}
                Err(refusal) => return Err(refusal),
                Ok(new) => {
                    let is_over =
                        new.is_deleting() && new["metadata"]["finalizers"].is_null() && resource != "pods";
                    return Ok(self.put(caller, resource, new, is_over));
                }
            }
        }
    }

    pub async fn delete(
        &self,
        caller: Caller,
        resource: Resource,
        name: &str,
        options: &Value,
    ) -> Result<Object, Refusal> {
        self.turns.wait((caller.manager, resource, name)).await;
        let old = self.get(resource, name).ok_or_else(|| Refusal::not_found(resource, name))?;
        let is_unmet = |field: &str| {
            options["preconditions"][field].as_str().is_some_and(|value| old["metadata"][field] != value)
        };
        if is_unmet("uid") || is_unmet("resourceVersion") {
            return Err(Refusal::conflict());
        }
        let (mut new, mut finalizers) = ((*old).clone(), old["metadata"]["finalizers"].items().to_vec());
        if options["propagationPolicy"].is_string() {
            finalizers.retain(|finalizer| finalizer != "orphan");
            finalizers.extend((options["propagationPolicy"] == "Orphan").then(|| "orphan".into()));
        }
        let lingers = !finalizers.is_empty() || resource == "pods" && options["gracePeriodSeconds"] != 0;
        new["metadata"]["finalizers"] = finalizers.into();
        if lingers && !old.is_deleting() {
            new["metadata"]["deletionTimestamp"] = timestamp().into();
            new["metadata"]["generation"] =
                json!(old["metadata"]["generation"].as_i64().map(|generation| generation + 1));
        }
        normalise(resource, &mut new);
        Ok(if lingers && new == *old { old } else { self.put(caller, resource, new, !lingers) })
    }
}
