//! The controller manager. Its controllers share one cache for each resource, and each cache may lag.

mod collector;
mod daemon_set;
mod deployment;
mod endpoints;
mod kubelet;
mod replica_set;
mod stateful_set;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::select_all;
use serde_json::{Value, json};
use stage::selects;
use tokio::sync::watch;

use super::{Caller, Edit, Object, Objects, Read, Refusal, Resource, Server, hash, resource_of};

const MANAGER: Caller = Caller::named("kube-controller-manager");
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(4);
const CACHED: [Resource; 8] = [
    "deployments",
    "replicasets",
    "statefulsets",
    "daemonsets",
    "controllerrevisions",
    "pods",
    "services",
    "endpointslices",
];

/// How the cluster behaves, which a story may change as it goes.
#[derive(Default)]
pub struct Conditions {
    pub lags: BTreeMap<Resource, Duration>,
    /// From a pod's creation to its readiness.
    pub start: Duration,
    /// From its deletion to its end.
    pub stop: Duration,
}

#[derive(Default)]
struct Cache {
    objects: Objects,
    /// Of the last change that it has taken in.
    version: u64,
}

struct Manager {
    server: Arc<Server>,
    conditions: Arc<Mutex<Conditions>>,
    caches: BTreeMap<Resource, watch::Sender<Cache>>,
    /// For each owner, the version of its last creation or deletion of a pod.
    expected: Mutex<BTreeMap<String, u64>>,
}

/// One controller's pass over everything.
struct Pass<'a> {
    manager: &'a Manager,
    must_retry: Cell<bool>,
}

fn reference(owner: &Value) -> Value {
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid(),
        "controller": true, "blockOwnerDeletion": true})
}

fn drop_owner(object: &mut Value, uid: &str) {
    object["metadata"]["ownerReferences"] =
        object.owners().iter().filter(|owner| owner["uid"] != uid).cloned().collect();
}

fn template_hash(owner: &Value) -> String {
    format!("{:08x}", hash((&owner["spec"]["template"], owner["status"]["collisionCount"].count())) >> 32)
}

/// The pod that the owner's template makes.
fn pod_of(owner: &Value) -> Value {
    let mut pod = owner["spec"]["template"].clone();
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    pod["metadata"]["generateName"] = format!("{}-", owner.name()).into();
    pod["metadata"]["ownerReferences"] = json!([reference(owner)]);
    pod
}

impl Pass<'_> {
    fn cached(&self, resource: Resource) -> Vec<Object> {
        self.manager.caches[resource].borrow().objects.values().cloned().collect()
    }

    /// A conflict needs no retry: the cache has yet to bring the change that caused it.
    fn checked(&self, result: Result<Object, Refusal>) -> Option<Object> {
        self.must_retry.update(|must| must || result.as_ref().is_err_and(|refusal| refusal.code != 409));
        result.ok()
    }

    async fn create(&self, object: Value) -> Result<Object, Refusal> {
        let created = self.manager.server.create(MANAGER, object).await;
        created.inspect_err(|_| self.must_retry.set(true))
    }

    /// Fails if the cached object is out of date.
    async fn replace(&self, cached: &Object, edit: Edit, change: impl Fn(&mut Value)) -> Option<Object> {
        let mut new = (**cached).clone();
        change(&mut new);
        if new == **cached {
            return Some(cached.clone());
        }
        let place = (resource_of(cached), cached.name(), edit);
        self.checked(self.manager.server.update(MANAGER, place, |object| *object = new.clone()).await)
    }

    /// Whatever else has changed, as long as it is the same object.
    async fn patch(&self, cached: &Value, change: impl Fn(&mut Value)) -> Option<Object> {
        let change = |object: &mut Value| {
            change(object);
            object["metadata"]["uid"] = cached.uid().into();
        };
        self.checked(
            self.manager
                .server
                .update(MANAGER, (resource_of(cached), cached.name(), Edit::Object), change)
                .await,
        )
    }

    /// Counts of 0 are left out, as the API server does.
    async fn report(&self, owner: &Object, mut status: Value) -> Option<Object> {
        status["observedGeneration"] = owner["metadata"]["generation"].clone();
        status["collisionCount"] = owner["status"]["collisionCount"].clone();
        status.as_object_mut().unwrap().retain(|_, value| !value.is_null() && *value != 0);
        self.replace(owner, Edit::Status, |owner| owner["status"] = status.clone()).await
    }

    async fn note_collision(&self, owner: &Object) {
        let count = owner["status"]["collisionCount"].count() + 1;
        self.replace(owner, Edit::Status, |owner| owner["status"]["collisionCount"] = count.into()).await;
    }

    fn expect(&self, owner: &Value, pod: &Value) {
        self.manager.expected.lock().unwrap().insert(owner.uid().into(), pod.version());
    }

    /// Whether the cache has each pod that was created or deleted for this owner.
    fn is_satisfied(&self, owner: &Value) -> bool {
        let expected = self.manager.expected.lock().unwrap().get(owner.uid()).copied();
        self.manager.caches["pods"].borrow().version >= expected.unwrap_or_default()
    }

    async fn create_pod(&self, owner: &Value, pod: Value) -> Result<(), Refusal> {
        self.create(pod).await.map(|pod| self.expect(owner, &pod))
    }

    async fn delete_pod(&self, owner: &Value, pod: &Value) {
        if let Ok(pod) = self.manager.server.delete(MANAGER, "pods", pod.name(), &Value::Null).await {
            self.expect(owner, &pod);
        }
    }

    /// The candidates that are the owner's, once it has adopted and released by its selector. `None` if it
    /// would adopt one though a fresh read shows that it is deleted, or if a write fails.
    async fn claim(&self, owner: &Value, candidates: Vec<Object>) -> Option<Vec<Object>> {
        let mut own = Vec::new();
        for candidate in candidates {
            let matches = || selects(&owner["spec"]["selector"], candidate.labels());
            match candidate.controller() {
                Some(uid) if uid != owner.uid() => {}
                Some(_) if matches() => own.push(candidate),
                _ if owner.is_deleting() => {}
                Some(_) => drop(self.patch(&candidate, |object| drop_owner(object, owner.uid())).await),
                None if matches() && !candidate.is_deleting() => {
                    let fresh = self.manager.server.get(resource_of(owner), owner.name());
                    fresh.filter(|fresh| fresh.uid() == owner.uid() && !fresh.is_deleting())?;
                    let adopt = |object: &mut Value| {
                        drop_owner(object, owner.uid());
                        object["metadata"]["ownerReferences"].as_array_mut().unwrap().push(reference(owner));
                    };
                    own.push(self.patch(&candidate, adopt).await?);
                }
                None => {}
            }
        }
        Some(own)
    }

    /// The revision of a StatefulSet's or DaemonSet's template, which is made if it is not among those it has.
    async fn revision(&self, owner: &Object, revisions: &[Object], hash_label: &str) -> Option<Object> {
        let mut data = json!({"spec": {"template": owner["spec"]["template"]}});
        data["spec"]["template"]["$patch"] = "replace".into();
        let latest = revisions.iter().map(|revision| revision["revision"].count()).max().unwrap_or_default();
        if let Some(equal) =
            revisions.iter().filter(|r| r["data"] == data).max_by_key(|r| r["revision"].count())
        {
            let number = if equal["revision"] == latest { latest } else { latest + 1 };
            return self.replace(equal, Edit::Object, |revision| revision["revision"] = number.into()).await;
        }
        let (hash, mut labels) = (template_hash(owner), owner["spec"]["template"].labels().clone());
        labels[hash_label] = hash.clone().into();
        let name = format!("{}-{hash}", owner.name());
        let metadata = json!({"name": name, "labels": labels, "ownerReferences": [reference(owner)]});
        let wanted = json!({"apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": metadata, "data": data, "revision": latest + 1});
        let created = self.create(wanted).await.ok();
        let found = created.or_else(|| self.manager.server.get("controllerrevisions", &name))?;
        if found["data"] != data {
            self.note_collision(owner).await;
            return None;
        }
        Some(found)
    }
}

async fn fill_cache(manager: Arc<Manager>, resource: Resource) {
    for version in 0.. {
        let change = manager.server.change_after(version).await;
        if change.resource == resource {
            let lag = manager.conditions.lock().unwrap().lags.get(resource).copied();
            tokio::time::sleep_until(change.time + lag.unwrap_or(Duration::from_millis(1))).await;
            manager.caches[resource].send_modify(|cache| {
                change.apply_to(&mut cache.objects);
                cache.version = version + 1;
            });
        }
    }
}

/// Runs a pass after each change to one of these caches, and a while after a failure.
async fn control(manager: &Manager, resources: &[Resource], pass: impl AsyncFn(&Pass)) {
    let mut caches = Vec::from_iter(resources.iter().map(|resource| manager.caches[resource].subscribe()));
    let mut retry = FIRST_RETRY;
    loop {
        caches.iter_mut().for_each(watch::Receiver::mark_unchanged);
        let this = Pass { manager, must_retry: Cell::new(false) };
        pass(&this).await;
        let changed = select_all(caches.iter_mut().map(|cache| Box::pin(cache.changed())));
        let is_woken = match this.must_retry.into_inner() {
            true => tokio::time::timeout(retry, changed).await.is_ok(),
            false => changed.await.0.is_ok(),
        };
        retry = if is_woken { FIRST_RETRY } else { LONGEST_RETRY.min(2 * retry) };
    }
}

/// On the present `LocalSet`.
pub fn start(server: &Arc<Server>, conditions: &Arc<Mutex<Conditions>>) {
    let caches = CACHED.map(|resource| (resource, watch::Sender::default())).into();
    let manager = Arc::new(Manager {
        server: server.clone(),
        conditions: conditions.clone(),
        caches,
        expected: Mutex::default(),
    });
    CACHED
        .into_iter()
        .for_each(|resource| drop(tokio::task::spawn_local(fill_cache(manager.clone(), resource))));
    tokio::task::spawn_local(kubelet::run(server.clone(), conditions.clone()));
    macro_rules! each {
        ($resource:literal, $others:expr, $sync:path) => {
            let manager = manager.clone();
            tokio::task::spawn_local(async move {
                let pass = async |pass: &Pass| {
                    for object in pass.cached($resource) {
                        $sync(pass, &object).await;
                    }
                };
                control(&manager, &[&[$resource], $others.as_slice()].concat(), pass).await;
            });
        };
    }
    each!("deployments", ["replicasets"], deployment::sync);
    each!("replicasets", ["pods"], replica_set::sync);
    each!("statefulsets", ["pods"], stateful_set::sync);
    each!("daemonsets", ["pods", "controllerrevisions"], daemon_set::sync);
    each!("services", ["pods"], endpoints::sync);
    tokio::task::spawn_local(async move { control(&manager, &CACHED, collector::collect).await });
}
