//! Delivers every event of one kind to the tally, in order and with no gap.

use std::{collections::HashMap, fmt::Debug, pin::pin, time::Duration};

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{core::v1::Pod, discovery::v1::EndpointSlice, policy::v1::PodDisruptionBudget},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{WatchEvent, WatchParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::tally::Tally;

const MARKER_NAMESPACE: &str = "kube-system";

#[derive(Default)]
pub struct Progress {
    pub tally: Tally,
    pub failure: Option<String>,
    /// The last resourceVersion seen, by kind. In etcd these are ordered numbers.
    versions: HashMap<&'static str, u64>,
}

impl Progress {
    pub fn has_passed<K: Witnessed>(&self, version: u64) -> bool {
        self.versions.get(K::NAME).is_some_and(|&seen| seen >= version)
    }
}

pub trait Witnessed:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Serialize + DeserializeOwned
{
    const NAME: &'static str;
    /// An object that no controller or node acts on.
    fn marker() -> Value;
    fn count(&self, tally: &mut Tally, version: u64, vanished: bool);
}

impl Witnessed for Pod {
    const NAME: &'static str = "pods";

    fn marker() -> Value {
        json!({"spec": {
            "schedulingGates": [{"name": "sandbox.test/marker"}],
            "containers": [{"name": "marker", "image": "marker"}],
        }})
    }

    fn count(&self, tally: &mut Tally, version: u64, vanished: bool) {
        tally.see_pod(self, version, vanished);
    }
}

impl Witnessed for EndpointSlice {
    const NAME: &'static str = "endpointslices";

    fn marker() -> Value {
        json!({"addressType": "IPv4", "endpoints": []})
    }

    fn count(&self, tally: &mut Tally, _: u64, vanished: bool) {
        tally.see_slice(self, vanished);
    }
}

impl Witnessed for PodDisruptionBudget {
    const NAME: &'static str = "poddisruptionbudgets";

    fn marker() -> Value {
        json!({"spec": {}})
    }

    fn count(&self, tally: &mut Tally, _: u64, _: bool) {
        tally.see_budget(self);
    }
}

/// Causes an event that comes after all earlier ones of its kind, and returns its version.
pub async fn mark<K: Witnessed>(client: Client) -> Result<u64> {
    let api = Api::<K>::namespaced(client, MARKER_NAMESPACE);
    let mut marker = K::marker();
    marker["metadata"] = json!({"generateName": "sandbox-marker-"});
    let marker = api.create(&Default::default(), &serde_json::from_value(marker)?).await?;
    api.delete(&marker.name_any(), &Default::default()).await?;
    parse_version(marker.resource_version())
}

pub struct Feed<K> {
    api: Api<K>,
    namespace: String,
    version: u64,
    progress: watch::Sender<Progress>,
}

impl<K: Witnessed> Feed<K> {
    /// Counts what exists now.
    pub async fn load(client: Client, namespace: &str, progress: watch::Sender<Progress>) -> Result<Self> {
        let list = Api::<K>::namespaced(client.clone(), namespace).list(&Default::default()).await?;
        let mut feed = Self { api: Api::all(client), namespace: namespace.into(), version: 0, progress };
        for object in &list.items {
            feed.deliver(object, false)?;
        }
        feed.version = parse_version(list.metadata.resource_version)?;
        Ok(feed)
    }

    pub async fn follow(mut self) {
        loop {
            if let Err(error) = self.watch_until_disconnected().await {
                self.progress.send_modify(|now| now.failure = Some(format!("{error:#}")));
                return;
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    /// Fails only if resuming would skip an event.
    async fn watch_until_disconnected(&mut self) -> Result<()> {
        let from = self.version.to_string();
        let events = match self.api.watch(&WatchParams::default(), &from).await {
            Ok(events) => events,
            Err(kube::Error::Api(status)) if status.code == 410 => bail!(status),
            Err(_) => return Ok(()),
        };
        let mut events = pin!(events);
        while let Some(event) = events.next().await {
            match event {
                Ok(WatchEvent::Added(object) | WatchEvent::Modified(object)) => {
                    self.deliver(&object, false)?;
                }
                Ok(WatchEvent::Deleted(object)) => self.deliver(&object, true)?,
                Ok(WatchEvent::Bookmark(_)) => {}
                Ok(WatchEvent::Error(status)) if status.code == 410 => bail!(status),
                Err(kube::Error::SerdeError(error)) => bail!(error),
                Ok(WatchEvent::Error(_)) | Err(_) => break,
            }
        }
        Ok(())
    }

    fn deliver(&mut self, object: &K, vanished: bool) -> Result<()> {
        self.version = parse_version(object.resource_version())?;
        self.progress.send_modify(|now| {
            if object.meta().namespace.as_ref() == Some(&self.namespace) {
                object.count(&mut now.tally, self.version, vanished);
            }
            now.versions.insert(K::NAME, self.version);
        });
        Ok(())
    }
}

fn parse_version(version: Option<String>) -> Result<u64> {
    Ok(version.context("no resourceVersion")?.parse()?)
}
