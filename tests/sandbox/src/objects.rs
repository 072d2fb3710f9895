//! Reads and writes objects of any kind as JSON.

use std::{collections::HashMap, sync::Mutex};

use anyhow::{Context, Result};
use kube::{
    Client, Discovery,
    api::{ApiResource, DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams},
    core::Request,
    discovery::Scope,
};
use serde_json::Value;

use crate::eventually::poll;

const FIELD_MANAGER: &str = "sandbox";

#[derive(Clone)]
struct Served {
    resource: ApiResource,
    namespaced: bool,
}

impl Served {
    fn requests(&self, namespace: &str) -> Request {
        let ApiResource { group, api_version, plural, .. } = &self.resource;
        let root = if group.is_empty() { "api" } else { "apis" };
        Request::new(if self.namespaced {
            format!("/{root}/{api_version}/namespaces/{namespace}/{plural}")
        } else {
            format!("/{root}/{api_version}/{plural}")
        })
    }
}

pub(crate) struct Objects {
    client: Client,
    kinds: Mutex<HashMap<String, Served>>,
}

impl Objects {
    pub fn new(client: Client) -> Self {
        Self { client, kinds: Mutex::default() }
    }

    pub async fn create(&self, namespace: &str, object: &Value) -> Result<Value> {
        let (kind, requests) = self.requests_for(namespace, object).await?;
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
        let request = requests.create(&params, serde_json::to_vec(object)?)?;
        self.client.request(request).await.with_context(|| format!("creating a {kind}"))
    }

    pub async fn replace(&self, namespace: &str, object: &Value) -> Result<Value> {
        let (kind, requests) = self.requests_for(namespace, object).await?;
        let name = object["metadata"]["name"].as_str().context("the object has no name")?;
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
        let request = requests.replace(name, &params, serde_json::to_vec(object)?)?;
        self.client.request(request).await.with_context(|| format!("replacing {kind} {name}"))
    }

    pub async fn apply(&self, namespace: &str, manager: &str, object: &Value) -> Result<Value> {
        let (kind, requests) = self.requests_for(namespace, object).await?;
        let name = object["metadata"]["name"].as_str().context("the object has no name")?;
        let request = requests.patch(name, &PatchParams::apply(manager), &Patch::Apply(object))?;
        self.client.request(request).await.with_context(|| format!("applying {kind} {name}"))
    }

    pub async fn get(&self, namespace: &str, kind: &str, name: &str) -> Result<Option<Value>> {
        let requests = self.served(kind).await?.requests(namespace);
        let answer = self.client.request(requests.get(name, &GetParams::default())?).await;
        if_found(answer).with_context(|| format!("getting {kind} {name}"))
    }

    pub async fn list(&self, namespace: &str, kind: &str) -> Result<Vec<Value>> {
        let served = self.served(kind).await?;
        let request = served.requests(namespace).list(&ListParams::default())?;
        let mut list: Value =
            self.client.request(request).await.with_context(|| format!("listing {kind}"))?;
        let Value::Array(mut items) = list["items"].take() else {
            return Ok(Vec::new());
        };
        for item in &mut items {
            item["apiVersion"] = served.resource.api_version.as_str().into();
            item["kind"] = kind.into();
        }
        Ok(items)
    }

    pub async fn patch(&self, namespace: &str, kind: &str, name: &str, patch: &Value) -> Result<Value> {
        let requests = self.served(kind).await?.requests(namespace);
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        let request = requests.patch(name, &params, &Patch::Merge(patch))?;
        self.client.request(request).await.with_context(|| format!("patching {kind} {name}"))
    }

    pub async fn delete(&self, namespace: &str, kind: &str, name: &str) -> Result<()> {
        let requests = self.served(kind).await?.requests(namespace);
        let request = requests.delete(name, &DeleteParams::background())?;
        if_found(self.client.request(request).await).with_context(|| format!("deleting {kind} {name}"))?;
        Ok(())
    }

    /// Writes go to the object's own API version, which need not be the preferred one.
    async fn requests_for<'a>(&self, namespace: &str, object: &'a Value) -> Result<(&'a str, Request)> {
        let kind = object["kind"].as_str().context("the object has no kind")?;
        let api_version = object["apiVersion"].as_str().context("the object has no apiVersion")?;
        let mut served = self.served(kind).await?;
        served.resource.group = api_version.split_once('/').unwrap_or_default().0.into();
        served.resource.api_version = api_version.into();
        Ok((kind, served.requests(namespace)))
    }

    /// Waits for an unknown kind, because discovery trails the creation of a CRD.
    async fn served(&self, kind: &str) -> Result<Served> {
        let known = || self.kinds.lock().unwrap().get(kind).cloned();
        poll(&format!("the API server to serve the kind {kind}"), || async {
            if known().is_none() {
                self.discover().await?;
            }
            Ok(known())
        })
        .await
    }

    async fn discover(&self) -> Result<()> {
        let discovery = Discovery::new(self.client.clone()).run_aggregated().await?;
        let mut kinds = self.kinds.lock().unwrap();
        // The core group sorts first, so it wins `Event`.
        for group in discovery.groups_alphabetical() {
            for (resource, capabilities) in group.resources_by_stability() {
                let namespaced = capabilities.scope == Scope::Namespaced;
                kinds.entry(resource.kind.clone()).or_insert(Served { resource, namespaced });
            }
        }
        Ok(())
    }
}

fn if_found(answer: kube::Result<Value>) -> kube::Result<Option<Value>> {
    match answer {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        other => other.map(Some),
    }
}
