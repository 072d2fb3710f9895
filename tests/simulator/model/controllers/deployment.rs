use serde_json::{Value, json};

use super::{Edit, Object, Pass, Read, reference, template_hash};

const HASH: &str = "pod-template-hash";
const REVISION: &str = "deployment.kubernetes.io/revision";
const DESIRED: &str = "deployment.kubernetes.io/desired-replicas";

fn size(object: &Value) -> i64 {
    object["spec"]["replicas"].count()
}

fn available(set: &Value) -> i64 {
    set["status"]["availableReplicas"].count()
}

fn number(object: &Value, annotation: &str) -> Option<i64> {
    object["metadata"]["annotations"][annotation].as_str()?.parse().ok()
}

fn has_template(set: &Value, deployment: &Value) -> bool {
    let [one, other] = [set, deployment].map(|object| {
        let mut template = object["spec"]["template"].clone();
        template["metadata"]["labels"].as_object_mut().unwrap().remove(HASH);
        template
    });
    one == other
}

/// The stories' Deployments give both budgets as counts.
fn budget(deployment: &Value, name: &str) -> i64 {
    deployment["spec"]["strategy"]["rollingUpdate"][name].count()
}

struct Sync<'a> {
    pass: &'a Pass<'a>,
    deployment: &'a Object,
    /// The oldest first.
    sets: Vec<Object>,
}

impl Sync<'_> {
    fn current(&self) -> Option<&Object> {
        self.sets.iter().find(|set| has_template(set, self.deployment))
    }

    fn room(&self) -> i64 {
        size(self.deployment) + budget(self.deployment, "maxSurge")
            - self.sets.iter().map(|set| size(set)).sum::<i64>()
    }

    async fn scale(&self, set: &Object, replicas: i64) -> Option<Object> {
        let resize = |set: &mut Value| {
            set["spec"]["replicas"] = replicas.into();
            set["metadata"]["annotations"][DESIRED] = size(self.deployment).to_string().into();
        };
        self.pass.replace(set, Edit::Object, resize).await
    }

    /// For one that is paused or has just been scaled.
    async fn resize(&self) -> Option<()> {
        let (wanted, active) =
            (size(self.deployment), Vec::from_iter(self.sets.iter().filter(|set| size(set) > 0)));
        if let Some(only) =
            active.first().copied().or(self.current()).or(self.sets.last()).filter(|_| active.len() < 2)
        {
            return self.scale(only, wanted).await.map(drop);
        }
        let is_saturated = |set: &&Object| {
            size(set) == wanted && available(set) == wanted && number(set, DESIRED) == Some(wanted)
        };
        let saturated = self.current().filter(is_saturated);
        let mut room = if wanted == 0 { i64::MIN / 2 } else { self.room() };
        for set in active {
            let replicas = match saturated {
                Some(saturated) => {
                    if saturated.uid() == set.uid() {
                        wanted
                    } else {
                        0
                    }
                }
                None => (size(set) + room).max(0),
            };
            room -= replicas - size(set);
            self.scale(set, replicas).await?;
        }
        Some(())
    }

    async fn create_set(&self, revision: i64) {
        let (deployment, hash) = (self.deployment, template_hash(self.deployment));
        let mut spec = json!({"selector": deployment["spec"]["selector"], "template": deployment["spec"]["template"],
            "replicas": self.room().clamp(0, size(deployment))});
        spec["selector"]["matchLabels"][HASH] = hash.clone().into();
        spec["template"]["metadata"]["labels"][HASH] = hash.clone().into();
        let name = format!("{}-{hash}", deployment.name());
        let metadata = json!({"name": name, "labels": spec["template"].labels(), "ownerReferences": [reference(deployment)],
            "annotations": {REVISION: revision.to_string(), DESIRED: size(deployment).to_string()}});
        let set = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec});
        let is_anothers = |set: &Object| {
            set.name() == name
                && (set.controller() != Some(deployment.uid()) || !has_template(set, deployment))
        };
        if self.pass.create(set).await.is_err() && self.pass.cached("replicasets").iter().any(is_anothers) {
            self.pass.note_collision(deployment).await;
        }
    }

    async fn roll(&self, new: &Object) -> Option<()> {
        let wanted = size(self.deployment);
        let grown = (size(new) + self.room().max(0)).min(wanted);
        if grown != size(new) {
            return self.scale(new, grown).await.map(drop);
        }
        let least = wanted - budget(self.deployment, "maxUnavailable");
        let mut spare =
            self.sets.iter().map(|set| size(set)).sum::<i64>() - least - (size(new) - available(new));
        let mut spare_available = self.sets.iter().map(|set| available(set)).sum::<i64>() - least;
        for old in self.sets.iter().filter(|set| set.uid() != new.uid() && size(set) > 0) {
            if spare <= 0 {
                break;
            }
            let unhealthy = (size(old) - available(old)).clamp(0, spare);
            let healthy = spare_available.clamp(0, size(old) - unhealthy);
            (spare, spare_available) = (spare - unhealthy, spare_available - healthy);
            if unhealthy + healthy > 0 {
                self.scale(old, size(old) - unhealthy - healthy).await?;
            }
        }
        Some(())
    }
}

pub(super) async fn sync(pass: &Pass<'_>, deployment: &Object) -> Option<()> {
    let mut sets = pass.claim(deployment, pass.cached("replicasets")).await?;
    sets.sort_by_key(|set| (set["metadata"]["creationTimestamp"].to_string(), set.name().to_string()));
    let sync = Sync { pass, deployment, sets };
    let (current, sets) = (sync.current(), &sync.sets);
    let others = sets.iter().filter(|set| current.is_none_or(|current| current.uid() != set.uid()));
    let next_revision = others.filter_map(|set| number(set, REVISION)).max().unwrap_or_default() + 1;
    if let Some(behind) = current.filter(|set| number(set, REVISION) < Some(next_revision)) {
        let renumber =
            |set: &mut Value| set["metadata"]["annotations"][REVISION] = next_revision.to_string().into();
        return pass.replace(behind, Edit::Object, renumber).await.map(drop);
    }
    let is_rescaled =
        sets.iter().any(|set| size(set) > 0 && number(set, DESIRED).is_some_and(|n| n != size(deployment)));
    match current {
        _ if deployment.is_deleting() => {}
        _ if deployment["spec"]["paused"] == true || is_rescaled => sync.resize().await?,
        Some(current) => sync.roll(current).await?,
        None => sync.create_set(next_revision).await,
    }
    let sum = |field: &str| sets.iter().map(|set| set["status"][field].count()).sum::<i64>();
    let failure =
        sets.iter().map(|set| &set["status"]["conditions"]).find(|conditions| !conditions.is_null());
    let status = json!({"replicas": sum("replicas"), "readyReplicas": sum("readyReplicas"), "availableReplicas": sum("availableReplicas"),
        "updatedReplicas": current.map(|set| &set["status"]["replicas"]), "conditions": failure});
    pass.report(deployment, status).await.map(drop)
}
