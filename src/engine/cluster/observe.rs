//! Answers queries with fresh reads.

use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cluster, Failure, JSON, METADATA_LIST, WIDTH};
use crate::api::keys;
use crate::engine::request::{Answer, Query};
use crate::engine::view::View;
use crate::labels::Selector;
use crate::object::json::set;
use crate::object::{Kind, Object, escape, managed_fields};
use crate::workload::Folded;

/// Bounds the text held in memory at once.
const PAGE_SIZE: u32 = 100;
/// Pods come by the thousand, and are listed again after each batch of writes.
const POD_PAGE_SIZE: u32 = 250;

#[derive(Deserialize)]
struct Page<T> {
    metadata: PageMetadata,
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct PageMetadata {
    #[serde(default)]
    r#continue: String,
}

macro_rules! kept_fields {
    ($name:ident { $($field:ident $(as $key:literal)?),* $(; $($inner:ident: $kept:ty),*)? }) => {
        #[derive(Default, Deserialize, Serialize)]
        #[serde(default, rename_all = "camelCase")]
        struct $name {
            $(#[serde(skip_serializing_if = "Value::is_null" $(, rename = $key)?)] $field: Value,)*
            $($(#[serde(skip_serializing_if = "Option::is_none")] $inner: Option<$kept>,)*)?
        }
    };
}

kept_fields!(OutlineMetadata {
    name,
    namespace,
    uid,
    labels,
    owner_references,
    finalizers,
    deletion_timestamp,
    generation,
    resource_version;
    annotations: OutlineAnnotations
});
kept_fields!(OutlineAnnotations { pin as "reselect.io/pin", wish as "reselect.io/wanted-selector", automatic as "reselect.io/automatic", helm as "meta.helm.sh/release-name", helm_namespace as "meta.helm.sh/release-namespace", argo as "argocd.argoproj.io/tracking-id", helm_prune as "helm.sh/resource-policy", argo_prune as "argocd.argoproj.io/sync-options", flux_prune as "kustomize.toolkit.fluxcd.io/prune" });
kept_fields!(OutlineSpec {
    selector,
    replicas,
    r#type,
    pod_selector,
    ingress,
    egress,
    namespace_selector,
    scale_target_ref,
    min_available,
    max_unavailable,
    suspend;
    template: OutlineTemplate,
    job_template: OutlineJob
});
kept_fields!(OutlineJob { ; spec: OutlineJobSpec });
kept_fields!(OutlineJobSpec { ; template: OutlineTemplate });
kept_fields!(OutlineTemplate { ; metadata: OutlineLabels });
kept_fields!(OutlineLabels { labels });

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Outline {
    metadata: OutlineMetadata,
    spec: OutlineSpec,
}

/// An object without its field managers, which take most of its memory.
#[derive(Deserialize)]
#[serde(from = "Value")]
struct Unmanaged(Value);

impl From<Value> for Unmanaged {
    fn from(mut json: Value) -> Self {
        set(&mut json, managed_fields::POINTER, Value::Null);
        Self(json)
    }
}

fn folded(object: Object) -> Object {
    match object.kind {
        Kind::ReplicaSet => Object::verbatim(object.kind, Folded::from(object.into_json()).0),
        _ => object,
    }
}

impl Cluster {
    pub(in crate::engine) async fn observe(
        &self,
        queries: Vec<Query>,
        view: &mut View,
    ) -> Result<(), Failure> {
        let reads = stream::iter(queries).map(|query| async {
            let answer = self.answer(&query).await?;
            Ok::<_, Failure>((query, answer))
        });
        // In order, so that a failure that lasts is reported in the same words each time.
        for (query, answer) in reads.buffered(WIDTH).try_collect::<Vec<_>>().await? {
            view.insert(query, answer);
        }
        Ok(())
    }

    async fn answer(&self, query: &Query) -> Result<Answer, Failure> {
        let here = Some(self.namespace.as_str());
        let answer = match query {
            Query::Get(kind, name) => {
                self.get(*kind, name).await.map(|found| Answer::Objects(Vec::from_iter(found.map(folded))))
            }
            Query::List(kind @ Kind::ReplicaSet, selector) => {
                let shared = |Folded(json)| self.pool.share(Object::new(*kind, json));
                self.pages_as(*kind, here, selector, shared).await.map(Answer::Objects)
            }
            // Each migration of a release lists them all.
            Query::List(kind @ Kind::SelectorMigration, selector) => {
                self.unmanaged(*kind, here, selector).await.map(Answer::Objects)
            }
            Query::List(kind, selector) => self.list(*kind, here, selector).await.map(Answer::Objects),
            Query::Outlines(kind) => self.outlines(*kind, here).await.map(Answer::Objects),
            Query::OutlinesEverywhere(kind) => self.outlines(*kind, None).await.map(Answer::Objects),
            Query::Pods(selector) => self.pages(Kind::Pod, here, selector).await.map(Answer::Pods),
            Query::PodsEverywhere(selector) => self.pages(Kind::Pod, None, selector).await.map(Answer::Pods),
            Query::Directory => self.directory().await.map(Answer::Directory),
            Query::DryRun(write) => match self.request(write, true).await {
                Err(Failure::Stale(refusal)) => Ok(Answer::Refused(refusal)),
                Err(failure) => Err(failure.of(query)),
                Ok(text) if write.is_creation() || write.kind == Kind::ReplicaSet => {
                    let Folded(admitted) = serde_json::from_str(&text)?;
                    Ok(Answer::Accepted(Some(Object::new(write.kind, admitted))))
                }
                Ok(_) => Ok(Answer::Accepted(None)),
            },
        };
        match answer {
            Err(Failure::Refused(refusal)) => Ok(Answer::Refused(refusal)),
            other => other,
        }
    }

    pub async fn get(&self, kind: Kind, name: &str) -> Result<Option<Object>, Failure> {
        let url = format!("{}/{}", kind.path(Some(&self.namespace)), escape(name));
        match self.send(Method::GET, url, [JSON, JSON], String::new()).await {
            Err(Failure::Stale(_)) => Ok(None),
            Err(failure) => Err(failure.of(&Query::Get(kind, name.into()))),
            Ok(text) => {
                self.admit(text.len()).await?;
                Ok(Some(Object::new(kind, serde_json::from_str(&text)?)))
            }
        }
    }

    pub async fn list(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        selector: &Selector,
    ) -> Result<Vec<Object>, Failure> {
        self.pages_as(kind, namespace, selector, |json| self.pool.share(Object::new(kind, json))).await
    }

    async fn unmanaged(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        selector: &Selector,
    ) -> Result<Vec<Object>, Failure> {
        let shared = |Unmanaged(json)| self.pool.share(Object::new(kind, json));
        self.pages_as(kind, namespace, selector, shared).await
    }

    pub async fn outlines(&self, kind: Kind, namespace: Option<&str>) -> Result<Vec<Object>, Failure> {
        let all = Selector::everything();
        if let Kind::Custom(_) = kind {
            // Its selectors could be anywhere.
            let shared = |Unmanaged(json)| {
                let mut object = Object::new(kind, json);
                object.remove("/status");
                object.set_annotation(keys::LAST_APPLIED, None);
                self.pool.share(object)
            };
            return self.pages_as(kind, namespace, &all, shared).await;
        }
        let shared = |outline: Outline| self.pool.share(Object::new(kind, json!(outline)));
        self.pages_as(kind, namespace, &all, shared).await
    }

    pub async fn pages<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        selector: &Selector,
    ) -> Result<Vec<T>, Failure> {
        self.pages_as(kind, namespace, selector, std::convert::identity).await
    }

    /// Converts each page before it asks for the next.
    async fn pages_as<Item: DeserializeOwned, T>(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        selector: &Selector,
        convert: impl Fn(Item) -> T,
    ) -> Result<Vec<T>, Failure> {
        let accept =
            if matches!(kind, Kind::Node | Kind::CustomResourceDefinition) { METADATA_LIST } else { JSON };
        let limit = if kind == Kind::Pod { POD_PAGE_SIZE } else { PAGE_SIZE };
        let list =
            format!("{}?limit={limit}&labelSelector={}", kind.path(namespace), escape(&selector.to_string()));
        let (mut items, mut next) = (Vec::new(), String::new());
        loop {
            let url = format!("{list}&continue={}", escape(&next));
            let page: Page<Item> = match self.send(Method::GET, url, [accept, JSON], String::new()).await {
                Err(Failure::Stale(refusal)) if refusal.code == 404 && kind.is_optional() => {
                    return Ok(items);
                }
                text => serde_json::from_str(&text.map_err(|failure| failure.of(&Query::Outlines(kind)))?)?,
            };
            items.extend(page.items.into_iter().flatten().map(&convert));
            next = page.metadata.r#continue;
            if next.is_empty() {
                return Ok(items);
            }
        }
    }
}
