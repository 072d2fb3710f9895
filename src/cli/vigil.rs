//! Waiting on migrations: waking when one changes, and noticing that nobody is running them.

use std::fmt::Debug;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::PartialObjectMeta;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource};
use tokio::time::{Instant, timeout};

use super::lease;
use crate::api::{Phase, SelectorMigration, Status};
use crate::controller::runner::leased_by_another;
use crate::engine::Store;
use crate::engine::cluster::Cluster;
use crate::object::{Kind, Object, RESOURCE_VERSION};

/// For what no migration shows, and for a user who may not watch.
const LOOK_ANYWAY: Duration = Duration::from_secs(1);
const GATHER: Duration = Duration::from_millis(50);
/// Hundreds of migrations are a long list, and the API server has their work to do.
const REST_PER_READ: u32 = 8;
const LONGEST_REST: Duration = Duration::from_secs(3);
const SILENCE: Duration = Duration::from_secs(10);
const NO_OPERATOR: &str =
    "no operator has picked this up; is one installed and running? --local runs without";
const NO_COMMAND: &str = "no command is running this migration; `reselect resume NAME` goes on with it";
const NO_LEADER: &str = "nothing has changed for 10s, and no operator holds a Lease; is one running? `reselect resume NAME --local` runs without";

pub struct Vigil {
    cluster: Cluster,
    changes: BoxStream<'static, ()>,
    versions: Vec<String>,
    quiet_since: Instant,
    has_warned: bool,
    woke_at: Instant,
}

fn changes<K>(cluster: &Cluster, everywhere: bool) -> BoxStream<'static, ()>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Send + 'static,
{
    let api: Api<PartialObjectMeta<K>> = match everywhere {
        true => Api::all(cluster.client.clone()),
        false => Api::namespaced(cluster.client.clone(), &cluster.namespace),
    };
    let ours = cluster.store.carrier(Kind::SelectorMigration).selector.to_string();
    watcher(api, watcher::Config::default().labels(&ours)).default_backoff().map(drop).boxed()
}

impl Vigil {
    pub fn new(cluster: &Cluster, everywhere: bool) -> Self {
        let changes = match cluster.store {
            Store::Resources => changes::<SelectorMigration>(cluster, everywhere),
            Store::ConfigMaps => changes::<ConfigMap>(cluster, everywhere),
        };
        Self {
            cluster: cluster.clone(),
            changes,
            versions: Vec::new(),
            quiet_since: Instant::now(),
            has_warned: false,
            woke_at: Instant::now(),
        }
    }

    /// Returns when it is worth reading the migrations again.
    pub async fn next(&mut self, seen: &[Object]) {
        let versions = Vec::from_iter(seen.iter().map(|migration| migration.text(RESOURCE_VERSION).into()));
        if versions != self.versions {
            (self.versions, self.quiet_since, self.has_warned) = (versions, Instant::now(), false);
        }
        if !self.has_warned && self.quiet_since.elapsed() > SILENCE {
            self.quiet_since = Instant::now();
            if let Some(warning) = self.absence(seen).await {
                eprintln!("warning: {warning}");
                self.has_warned = true;
            }
        }
        let share = if seen.len() > 1 { self.woke_at.elapsed() * REST_PER_READ } else { GATHER };
        tokio::time::sleep(share.clamp(GATHER, LONGEST_REST)).await;
        timeout(LOOK_ANYWAY, self.changes.next()).await.ok();
        while let Some(Some(())) = self.changes.next().now_or_never() {}
        self.woke_at = Instant::now();
    }

    /// An operator that only waits writes nothing, so there its Lease has to tell.
    async fn absence(&self, seen: &[Object]) -> Option<&'static str> {
        let mut open =
            seen.iter().filter(|m| !Status::from(*m).is_finished() && leased_by_another(m, None).is_none());
        if open.clone().any(|migration| Store::of(migration) == Store::ConfigMaps) {
            return Some(NO_COMMAND);
        }
        if open.clone().any(|migration| !migration.is_observed()) {
            return Some(NO_OPERATOR);
        }
        open.find(|migration| {
            matches!(Status::from(*migration).phase, Some(Phase::Migrating | Phase::Aborting))
        })?;
        lease::is_leaderless(&self.cluster).await.then_some(NO_LEADER)
    }
}
