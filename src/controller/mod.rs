//! The reconcile loops: for SelectorMigrations, for pins, for guards, for the webhook on pods and for DependentRules.

mod events;
mod guards;
mod pace;
mod pins;
mod pod_hook;
mod reconcile;
mod records;
mod rules;
pub mod runner;

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::channel::mpsc::UnboundedReceiver;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{Controller, Predicate, WatchStreamExt, predicates, reflector, watcher};
use kube::{Api, Resource, ResourceExt};
use tracing::Instrument;

use crate::api::{SelectorMigration, keys};
use crate::dependents::pin::{Clock, Timing};
use crate::engine::cluster::{Cache, Cluster, Failure, Fence};
use crate::engine::{Key, Store, Waker, clock};
use crate::object::{Kind, Pool};
use crate::runtime::metrics::Metrics;

/// A reconcile never waits on the cluster, so a stuck migration takes up no worker.
const CONCURRENCY: u16 = 16;
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Operator {
    pub client: kube::Client,
    /// `None` for all namespaces.
    pub namespace: Option<String>,
    pub store: Store,
    pub fence: Fence,
    pub cache: Cache,
    pub pool: Pool,
    pub metrics: Arc<Metrics>,
    pub timing: Timing,
    /// The MutatingWebhookConfiguration, if this process serves the webhook.
    pub webhook_configuration: Option<String>,
    /// Set in a command-line process that runs its own migrations.
    pub runner: Option<runner::Runner>,
}

/// What one pass over one object works with.
struct Pass {
    operator: Operator,
    cluster: Cluster,
    waker: Waker,
    pace: Arc<pace::Pace>,
    key: Key,
    /// Whether the last pass failed.
    is_retry: bool,
}

/// Passes in a row that failed.
#[derive(Default)]
struct Streak {
    length: u32,
    version: Option<String>,
    attempt: String,
}

impl Streak {
    /// Returns when to try again.
    fn extend(&mut self, version: Option<String>, attempt: &str) -> Duration {
        // The work has moved on, so the server is only flaky, and a hand-over should not idle. A new version
        // alone may be no more than our report of the failure.
        let has_moved = version != self.version && attempt != self.attempt;
        let earlier = if has_moved { self.length.min(1) } else { self.length };
        *self = Self { length: earlier + 1, version, attempt: attempt.into() };
        (FIRST_RETRY * 2u32.pow(earlier.min(10))).min(LONGEST_RETRY)
    }
}

/// When to look again if nothing wakes us, or `None` if there is nothing left to do.
type Next = Result<Option<Duration>, Failure>;

impl Operator {
    /// For a command, in its namespace.
    pub fn of(cluster: &Cluster) -> Self {
        Self {
            client: cluster.client.clone(),
            namespace: Some(cluster.namespace.clone()),
            store: cluster.store,
            fence: Fence::default(),
            cache: cluster.cache.clone(),
            pool: cluster.pool.clone(),
            metrics: Default::default(),
            timing: Timing::DEFAULT,
            webhook_configuration: None,
            runner: None,
        }
    }

    pub fn clock(&self) -> Clock {
        Clock { now: clock::now(), timing: self.timing }
    }

    pub fn cluster(&self, namespace: &str) -> Cluster {
        Cluster {
            store: self.store,
            fence: self.fence.clone(),
            cache: self.cache.clone(),
            pool: self.pool.clone(),
            ..Cluster::new(&self.client, namespace)
        }
    }

    fn waker(&self) -> (Waker, UnboundedReceiver<Key>) {
        Waker::new(self.cluster(self.namespace.as_deref().unwrap_or_default()))
    }

    /// Runs until dropped.
    pub async fn run(&self) {
        // They may lack the last writes of the leader before.
        self.cache.mirrors.iter().for_each(|mirrors| mirrors.discard(|_| true));
        let upkeep = async {
            if self.runner.is_none() {
                tokio::join!(self.run_rules(), self.run_guards());
            }
        };
        tokio::join!(self.run_migrations(), self.run_pins(), upkeep);
    }

    pub async fn run_pins(&self) {
        let records = watcher::Config::default().labels(keys::PIN_RECORD);
        if self.store == Store::ConfigMaps {
            return self.reconcile_each::<ConfigMap, _>(records, "", pins::reconcile).await;
        }
        let pod_hooks = async {
            if self.webhook_configuration.is_some() {
                let each =
                    self.reconcile_each::<ControllerRevision, _>(records.clone(), "", pod_hook::reconcile);
                tokio::join!(each, pod_hook::sweep(self));
            }
        };
        tokio::join!(
            self.reconcile_each::<ControllerRevision, _>(records.clone(), "", pins::reconcile),
            pod_hooks
        );
    }

    async fn run_migrations(&self) {
        let carrier = self.store.carrier(Kind::SelectorMigration);
        let field_selector = self.runner.as_ref().and_then(|runner| match runner.migrations.as_slice() {
            [only] => Some(format!("metadata.name={}{only}", carrier.prefix)),
            _ => None,
        });
        let config = watcher::Config { field_selector, ..Default::default() };
        match self.store {
            Store::Resources => {
                self.reconcile_each::<SelectorMigration, _>(config, "", reconcile::reconcile).await
            }
            Store::ConfigMaps => {
                let config = config.labels(&carrier.selector.to_string());
                self.reconcile_each::<ConfigMap, _>(config, carrier.prefix, reconcile::reconcile).await
            }
        }
    }

    fn metadata<K>(&self) -> Api<PartialObjectMeta<K>>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        match &self.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        }
    }

    /// Watches metadata only, so an object that can't be parsed troubles no pass but its own. A key is a name without the prefix.
    async fn reconcile_each<K, F>(
        &self,
        config: watcher::Config,
        prefix: &'static str,
        reconcile: fn(Pass) -> F,
    ) where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Send + Sync + 'static,
        F: Future<Output = Next> + Send + 'static,
    {
        let (waker, wakes) = self.waker();
        let pace = Arc::new(pace::Pace::default());
        let failures = Arc::new(Mutex::new(HashMap::<Key, Streak>::new()));
        let (store, writer) = reflector::store();
        let reference =
            move |key: &Key| ObjectRef::new(&format!("{prefix}{}", key.name)).within(&key.namespace);
        let key_of = move |object: &PartialObjectMeta<K>| Key {
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any().strip_prefix(prefix).unwrap_or_default().into(),
        };

        let forget_deleted = {
            let (store, waker, failures, metrics) =
                (store.clone(), waker.clone(), failures.clone(), self.metrics.clone());
            let pace = pace.clone();
            move |event: &watcher::Event<_>| {
                if matches!(event, watcher::Event::Delete(_) | watcher::Event::InitDone) {
                    let exists = |key: &Key| store.get(&reference(key)).is_some();
                    waker.retain(exists);
                    pace.retain(exists);
                    metrics.retain(&K::kind(&()), exists);
                    failures.lock().unwrap_or_else(PoisonError::into_inner).retain(|key, _| exists(key));
                }
            }
        };
        // The plan for a new spec may have to give a Service its pods back.
        let hurry = {
            let pace = pace.clone();
            move |object: &PartialObjectMeta<K>| pace.plans.make_urgent(key_of(object))
        };
        let changes = watcher(self.metadata::<K>(), config)
            .default_backoff()
            .modify(|object| object.managed_fields_mut().clear())
            .reflect(writer)
            .inspect_ok(forget_deleted)
            .applied_objects()
            .predicate_filter(predicates::generation.combine(predicates::annotations), Default::default())
            .inspect_ok(hurry);

        let run = |object: Arc<PartialObjectMeta<K>>, _| {
            let (key, waker, failures, metrics) =
                (key_of(&object), waker.clone(), failures.clone(), self.metrics.clone());
            let cluster = self.cluster(&key.namespace);
            if let Some((kind, version)) =
                Kind::named(&K::group(&()), &K::kind(&())).zip(object.resource_version())
            {
                cluster.note_version(kind, &version);
            }
            let span = tracing::info_span!("reconcile", namespace = key.namespace, name = key.name);
            let pass = reconcile(Pass {
                operator: self.clone(),
                cluster,
                waker: waker.clone(),
                pace: pace.clone(),
                key: key.clone(),
                is_retry: failures.lock().unwrap_or_else(PoisonError::into_inner).contains_key(&key),
            });
            let (version, pace) = (object.resource_version(), pace.clone());
            async move {
                let next = pass.await;
                let mut failures = failures.lock().unwrap_or_else(PoisonError::into_inner);
                let mut streak = failures.remove(&key).unwrap_or_default();
                Ok::<_, std::convert::Infallible>(match next {
                    Ok(Some(after)) => {
                        // A pass that was not let in has tried nothing.
                        if streak.length > 0 && pace.is_waiting(&key) {
                            failures.insert(key, streak);
                        }
                        Action::requeue(after)
                    }
                    Ok(None) => {
                        waker.retain(|other| *other != key);
                        Action::await_change()
                    }
                    Err(failure) => {
                        tracing::warn!("{failure}");
                        metrics.count_error(failure.kind());
                        let after = streak.extend(version, &failure.attempt());
                        failures.insert(key, streak);
                        Action::requeue(after)
                    }
                })
            }
            .instrument(span)
        };
        Controller::for_stream(changes, store)
            .with_config(controller::Config::default().concurrency(CONCURRENCY))
            .reconcile_on(wakes.map(move |key| reference(&key)))
            .run(run, |_, never, _| match *never {}, Arc::new(()))
            .for_each(|result| async move {
                if let Err(controller::Error::QueueError(error)) = result {
                    tracing::warn!("can't watch {}: {error}", K::plural(&()));
                }
            })
            .await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_slow_down_unless_the_work_moves_on() {
        let mut streak = Streak::default();
        let passes = [("1", "a"), ("1", "a"), ("2", "a"), ("3", "a"), ("3", "b"), ("4", "a")];
        let waits = passes.map(|(version, attempt)| streak.extend(Some(version.into()), attempt).as_millis());
        assert_eq!(waits, [50, 100, 200, 400, 800, 100]);
    }
}
