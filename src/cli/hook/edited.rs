//! Stores a change to one of Helm's revisions.

use std::time::Duration;

use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use tokio::time::Instant;

use crate::cli::Error;
use crate::engine::cluster::{Cluster, Failure, timed};
use crate::engine::{Propagation, Write, pause};
use crate::object::Object;
use crate::object::managed_fields::MANAGER;

/// Within the pod's grace period.
const TIME_TO_CREATE: Duration = Duration::from_secs(100);

/// A Secret or a ConfigMap.
pub struct Edited {
    pub old: Object,
    pub new: Object,
}

/// By an apply, because a Role can limit only that kind of creation to certain names.
async fn create(cluster: &Cluster, object: &Object, dry_run: bool) -> Result<(), Failure> {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", object.kind.name()));
    let api = Api::<DynamicObject>::namespaced_with(cluster.client.clone(), &cluster.namespace, &kind);
    let options = PatchParams { dry_run, ..PatchParams::apply(MANAGER) };
    timed(api.patch(object.name(), &options, &Patch::Apply(object.json()))).await.map(drop)
}

impl Edited {
    pub fn is_frozen(&self) -> bool {
        self.old.at("/immutable") == true
    }

    pub async fn patch(self, cluster: &Cluster) -> Result<(), Failure> {
        let Some(write) = Write::edit(&self.old, |stored| *stored = self.new) else { return Ok(()) };
        cluster.write(&write).await.map(drop)
    }

    /// Deletes a frozen one and creates it as a mutable one, if a dry run under the free name shows that this will pass.
    pub async fn replace(self, cluster: &Cluster, free_name: &str) -> Result<(), Error> {
        let mut thawed = self.new.fresh();
        thawed.remove("/immutable");
        let mut trial = thawed.clone();
        trial.set("/metadata/name", free_name);
        create(cluster, &trial, true).await?;
        match cluster.write(&Write::delete(&self.old, Propagation::Background)).await {
            Ok(_) | Err(Failure::Unavailable(_)) => {}
            Err(failure) => return Err(failure.into()),
        }
        let began = Instant::now();
        loop {
            match create(cluster, &thawed, false).await {
                Err(_) if began.elapsed() < TIME_TO_CREATE => pause(began).await,
                Err(why) => {
                    return Err(Error::Other(format!(
                        "{thawed} was deleted, and can't be created again: {why}"
                    )));
                }
                Ok(()) => return Ok(()),
            }
        }
    }
}
