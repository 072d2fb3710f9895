//! What users and their deploy tools write. Each write that lands is recorded, so that it can be sent again to
//! a cluster that has no reselect.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Map, Value, json};
use stage::manifests::{With, labels, pod};
use tokio::time::Instant;

use super::budgets;
use super::manifests::workload_of;
use super::model::{
    Caller, Edit, NAMESPACE, Read, Refusal, Resource, STUCK, Server, UNANSWERED, resource_of,
};
use super::story::{Act, Client, Habit, Scope, Story};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const PERSON: Caller = Caller::named("kubectl-patch");
const WORKLOADS: [Resource; 3] = ["deployments", "statefulsets", "daemonsets"];

#[derive(Clone, Debug)]
pub enum Write {
    /// A manifest, and its version in the release before.
    Deploy(Value, Value),
    Prune(Value),
    Act(Act),
}

pub struct User<'a> {
    pub server: &'a Arc<Server>,
    pub story: &'a Story,
    /// Whether it deletes and creates a workload whose update Kubernetes refuses.
    pub forces: bool,
    pub has_insisted: Cell<bool>,
    pub landed: RefCell<Vec<(Instant, Write)>>,
    /// With the kind and name of the object.
    pub refused: RefCell<Vec<(String, Refusal)>>,
}

/// Removes what the old manifest had and the new one lacks, and sets what differs from the live object.
fn three_way(old: &Value, new: &Value, live: &Value) -> Option<Value> {
    let Value::Object(fields) = new else {
        return (new != live).then(|| new.clone());
    };
    let dropped = old.as_object().into_iter().flat_map(Map::keys).filter(|key| !fields.contains_key(*key));
    let changed = fields
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), three_way(&old[key], value, &live[key])?)));
    let patch = Map::from_iter(dropped.map(|key| (key.clone(), Value::Null)).chain(changed));
    (!patch.is_empty() || !live.is_object()).then(|| patch.into())
}

fn title(object: &Value) -> String {
    format!("{} {}", object["kind"].as_str().unwrap(), object.name())
}

pub fn earlier(release: &[Value], new: &Value) -> Value {
    release.iter().find(|old| is_same_object(old, new)).cloned().unwrap_or_default()
}

fn is_same_object(one: &Value, other: &Value) -> bool {
    one["kind"] == other["kind"] && one.name() == other.name()
}

impl<'a> User<'a> {
    pub fn new(server: &'a Arc<Server>, story: &'a Story, forces: bool) -> Self {
        Self {
            server,
            story,
            forces,
            has_insisted: Cell::default(),
            landed: RefCell::default(),
            refused: RefCell::default(),
        }
    }

    /// As kubectl and Helm do when they are told to come back.
    async fn update(
        &self,
        caller: Caller,
        object: &Value,
        change: impl Fn(&mut Value),
    ) -> Result<Arc<Value>, Refusal> {
        let mut tries_left = 10;
        loop {
            match self
                .server
                .update(caller, (resource_of(object), object.name(), Edit::Object), &change)
                .await
            {
                Err(Refusal { retry_after: Some(seconds), .. }) if tries_left > 0 => {
                    tokio::time::sleep(Duration::from_secs(seconds)).await
                }
                sent => return sent,
            }
            tries_left -= 1;
        }
    }

    async fn patch(&self, caller: Caller, object: &Value, patch: &Value) -> Result<(), Refusal> {
        self.update(caller, object, |live| json_patch::merge(live, patch)).await.map(drop)
    }

    async fn delete(&self, object: &Value) -> Result<(), Refusal> {
        let options = json!({"propagationPolicy": "Background"});
        self.server.delete(PERSON, resource_of(object), object.name(), &options).await.map(drop)
    }

    /// Returns the server's answer.
    async fn deploy(&self, new: &Value, old: &Value, is_dry_run: bool) -> Result<Arc<Value>, Refusal> {
        let Client { applies, at_once, workloads_first, habit } = self.story.client;
        // Helm 3 patches one object at a time, dependents first. Argo CD and kubectl keep each manifest in its object.
        let deployer = Caller::named(if applies {
            "applier"
        } else if at_once || workloads_first {
            "argocd"
        } else {
            "helm"
        });
        let deployer = Caller { is_dry_run, ..deployer };
        let kept = (deployer.manager == "argocd")
            .then(|| json!({"metadata": {"annotations": {LAST_APPLIED: new.to_string()}}}));
        let new = &new.clone().with(kept.unwrap_or(json!({})));
        let Some(live) = self.server.get(resource_of(new), new.name()) else {
            return self.server.create(deployer, new.clone()).await;
        };
        let applied =
            live["metadata"]["annotations"][LAST_APPLIED].as_str().map(|text| text.parse::<Value>().unwrap());
        let old = applied.as_ref().unwrap_or(old);
        let fixed = three_way(old, new, &live);
        let version = &live["metadata"]["resourceVersion"];
        let send = |live: &mut Value| {
            if habit == Habit::Replaces {
                let kept = json!({"namespace": NAMESPACE, "resourceVersion": version, "managedFields": live["metadata"]["managedFields"]});
                return *live = new.clone().with(json!({"metadata": kept}));
            }
            let patch = if applies { three_way(old, new, live) } else { fixed.clone() };
            json_patch::merge(live, &patch.unwrap_or(json!({})));
            let is_sent_whole = applies
                || new["kind"] == "PodDisruptionBudget"
                    && fixed.as_ref().is_some_and(|p| !p["spec"]["selector"].is_null());
            for field in ["selector", "podSelector"]
                .into_iter()
                .filter(|field| is_sent_whole && !new["spec"][field].is_null())
            {
                live["spec"][field] = new["spec"][field].clone();
            }
        };
        match self.update(deployer, new, send).await {
            Err(refusal) if self.forces && refusal.message.contains("immutable") => {
                self.delete(new).await?;
                self.server.create(deployer, new.clone()).await
            }
            sent => sent,
        }
    }

    /// Under its present name and kind. A replacement of reselect's is none of the user's.
    fn find_workload(&self, name: &str) -> Option<Arc<Value>> {
        let mut all = WORKLOADS.into_iter().flat_map(|resource| self.server.list(resource));
        all.find(|one| {
            workload_of(&one["spec"]["template"]) == name && one.labels()["reselect.io/migration"].is_null()
        })
    }

    fn find_dependent(&self, name: &str) -> Option<Arc<Value>> {
        ["services", "poddisruptionbudgets", "networkpolicies"]
            .into_iter()
            .find_map(|resource| self.server.get(resource, name))
    }

    /// `None` if there is nothing to act on.
    async fn act(&self, act: &Act) -> Option<Result<(), Refusal>> {
        let spec = |spec: Value| json!({"spec": spec});
        Some(match *act {
            Act::Scale(name, replicas) => {
                let workload = self.find_workload(name).filter(|workload| workload["kind"] != "DaemonSet")?;
                self.patch(PERSON, &workload, &spec(json!({"replicas": replicas}))).await
            }
            Act::Deploy(name) => {
                let restart = spec(json!({"template": {"metadata": {"annotations": {"restarted": "yes"}}}}));
                self.patch(PERSON, &*self.find_workload(name)?, &restart).await
            }
            Act::Evict(name) => {
                let pods = self.server.list("pods");
                self.delete(pods.iter().find(|pod| workload_of(pod) == name && !pod.is_deleting())?).await
            }
            Act::Drain => {
                let budget = self.find_dependent("budget")?;
                let all = Vec::from_iter(self.server.store().everything().cloned());
                let drain = budgets::drain(&Vec::from_iter(all.iter().map(|one| &**one)), &budget);
                for pod in drain.pods.iter().filter(|pod| pod.is_ready()).take(drain.allowed as usize) {
                    let workload =
                        self.story.workloads.iter().find(|workload| workload.name == workload_of(pod))?;
                    Box::pin(self.write(Write::Act(Act::Evict(workload.name)))).await;
                }
                return None;
            }
            Act::Delete(name) => self.delete(&*self.find_workload(name)?).await,
            Act::StartStuckPod(name, how) => {
                let group = self.story.workloads.iter().find(|workload| workload.name == name)?.group;
                // With a controller of a kind that nothing here adopts from or collects for.
                let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": "shop", "uid": "other", "controller": true});
                let metadata = json!({"labels": labels(&self.story.terms(Scope::One(group, name), 1)), "annotations": {STUCK: how}, "ownerReferences": [owner]});
                self.server
                    .create(PERSON, pod("stuck", "").with(json!({"metadata": metadata})))
                    .await
                    .map(drop)
            }
            Act::PatchTerm(name, key, value) => {
                self.patch(PERSON, &*self.find_dependent(name)?, &spec(json!({"selector": {key: value}})))
                    .await
            }
            Act::Recreate(name) => {
                let mut saved = (*self.find_dependent(name)?).clone();
                saved["metadata"]
                    .as_object_mut()?
                    .retain(|key, _| ["name", "labels", "annotations"].contains(&key.as_str()));
                self.delete(&saved).await.ok()?;
                self.server.create(PERSON, saved).await.map(drop)
            }
            Act::ChangePeer(name, peer) => {
                self.patch(PERSON, &*self.find_dependent(name)?, &spec(self.story.changed_peer(peer, 0)))
                    .await
            }
            Act::Create(ref object) => self.server.create(PERSON, object.clone()).await.map(drop),
            Act::SendDependents => {
                let (old, new) = (self.story.dependents(0), self.story.dependents(1));
                Box::pin(self.send(&old, &new)).await;
                return None;
            }
            Act::AbortMigrations | Act::DeleteMigrations | Act::StripAndDeleteMigrations => {
                for migration in self.server.list("selectormigrations") {
                    let patch = match act {
                        Act::AbortMigrations => spec(json!({"mode": "Abort"})),
                        Act::DeleteMigrations => json!({}),
                        _ => json!({"metadata": {"finalizers": null}}),
                    };
                    self.patch(PERSON, &migration, &patch).await.ok();
                    if *act != Act::AbortMigrations {
                        self.delete(&migration).await.ok();
                    }
                }
                return None;
            }
        })
    }

    /// Returns whether it was not refused.
    pub async fn write(&self, write: Write) -> bool {
        let (result, title) = match &write {
            Write::Deploy(new, old) => (self.deploy(new, old, false).await.map(drop), title(new)),
            Write::Prune(old) => (self.delete(old).await.or(Ok(())), String::new()),
            Write::Act(act) => match self.act(act).await {
                Some(result) => (result, format!("{act:?}")),
                None => return true,
            },
        };
        // Without reselect nothing would have called the brake.
        if result.as_ref().err().is_none_or(|refusal| refusal.message == UNANSWERED) {
            self.landed.borrow_mut().push((Instant::now(), write));
        }
        result.map_err(|refusal| self.refused.borrow_mut().push((title, refusal))).is_ok()
    }

    /// Those whose dry run differs from the live object. `None` if one is refused.
    async fn drifted(&self, old: &[Value], new: &[Value]) -> Option<Vec<Value>> {
        let essence =
            |object: &Value| json!([object["spec"], object.labels(), object["metadata"]["annotations"]]);
        let mut drifted = Vec::new();
        for one in new {
            let tried = self.deploy(one, &earlier(old, one), true).await;
            let tried =
                tried.map_err(|refusal| self.refused.borrow_mut().push((title(one), refusal))).ok()?;
            let live = self.server.get(resource_of(one), one.name());
            drifted.extend(live.is_none_or(|live| essence(&live) != essence(&tried)).then(|| one.clone()));
        }
        Some(drifted)
    }

    /// Sends every object whatever becomes of the others, and prunes if all have passed. Returns whether they have.
    pub async fn send(&self, old: &[Value], new: &[Value]) -> bool {
        let drifted = match self.story.client.habit {
            Habit::DryRunsFirst => self.drifted(old, new).await,
            _ => Some(new.into()),
        };
        let Some(drifted) = drifted else { return false };
        let (mut has_passed, refused_before) = (true, self.refused.borrow().len());
        for batch in new.chunks(if self.story.client.at_once { usize::MAX } else { 1 }) {
            let writes = batch.iter().map(async |new| {
                let write = Write::Deploy(new.clone(), earlier(old, new));
                if drifted.contains(new) {
                    return self.write(write).await;
                }
                // Where no migration has made that change already, it would be sent.
                let is_still_there = self.server.get(resource_of(new), new.name()).is_some();
                self.landed.borrow_mut().extend(is_still_there.then(|| (Instant::now(), write)));
                true
            });
            has_passed &= join_all(writes).await.into_iter().all(|passed| passed);
        }
        let would_pass =
            self.refused.borrow()[refused_before..].iter().all(|(_, why)| why.message == UNANSWERED);
        for gone in old.iter().filter(|old| !new.iter().any(|new| is_same_object(old, new))) {
            if has_passed {
                self.write(Write::Prune(gone.clone())).await;
            } else if would_pass {
                self.landed.borrow_mut().push((Instant::now(), Write::Prune(gone.clone())));
            }
        }
        has_passed
    }

    /// A person whose deploy fails runs it again a few times.
    pub async fn insist(&self, old: &[Value], new: &[Value]) -> bool {
        self.has_insisted.set(true);
        for pause in [0, 5, 30] {
            tokio::time::sleep(Duration::from_secs(pause)).await;
            if self.send(old, new).await {
                return true;
            }
        }
        false
    }
}
