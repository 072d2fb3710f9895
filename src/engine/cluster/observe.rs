//! Answers queries.

use std::pin::pin;

use futures::future::OptionFuture;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::config_maps::{as_migration, as_record};
use super::{Cluster, Failure, JSON, METADATA_LIST, Mirrors, WIDTH, page, persistently, request, timed};
use crate::api::keys;
use crate::engine::request::{Answer, Query, Reading};
use crate::labels::Selector;
use crate::object::{Kind, Object, Pod, escape, managed_fields};

const PAGE_SIZE: u32 = 100;
/// Pods come by the thousand, and are listed again after each batch of writes.
const POD_PAGE_SIZE: u32 = 250;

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
kept_fields!(OutlineAnnotations {
    pin as "reselect.io/pin",
    wish as "reselect.io/wanted-selector",
    automatic as "reselect.io/automatic",
    helm as "meta.helm.sh/release-name",
    helm_namespace as "meta.helm.sh/release-namespace",
    argo as "argocd.argoproj.io/tracking-id",
    helm_prune as "helm.sh/resource-policy",
    argo_prune as "argocd.argoproj.io/sync-options",
    flux_prune as "kustomize.toolkit.fluxcd.io/prune",
    flux_reconcile as "kustomize.toolkit.fluxcd.io/reconcile",
    flux_force as "kustomize.toolkit.fluxcd.io/force",
    flux_ssa as "kustomize.toolkit.fluxcd.io/ssa"
});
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

/// Without its field managers, which take most of its memory.
fn unmanaged(mut object: Object) -> Object {
    object.remove(managed_fields::POINTER);
    object
}

/// These kinds come by the dozen. Only a migration that is read by name keeps its field managers.
pub(super) fn lean(object: Object) -> Object {
    if matches!(object.kind, Kind::ReplicaSet | Kind::SelectorMigration) { unmanaged(object) } else { object }
}

pub(super) fn outline(kind: Kind, text: &str) -> serde_json::Result<Object> {
    if !matches!(kind, Kind::Custom(_)) {
        return Ok(Object::new(kind, json!(serde_json::from_str::<Outline>(text)?)));
    }
    // Its selectors could be anywhere.
    let mut object = Object::parse(kind, text)?;
    object.remove("/status");
    object.set_annotation(keys::LAST_APPLIED, None);
    Ok(unmanaged(object))
}

impl Cluster {
    /// Reads all at once, from these mirrors where they can answer.
    pub(in crate::engine) async fn observe(
        &self,
        queries: Vec<Query>,
        mirrors: Option<&Mirrors>,
    ) -> Result<Vec<Reading>, Failure> {
        let reads = stream::iter(queries).map(|query| async {
            let mirrored = OptionFuture::from(mirrors.map(|mirrors| mirrors.answer(self, &query))).await;
            Ok(match mirrored.flatten() {
                Some(answer) => Reading { query, answer, is_fresh: false },
                None => Reading { answer: self.answer(&query).await?, query, is_fresh: true },
            })
        });
        // In order, so that a failure that lasts is reported in the same words each time.
        reads.buffered(WIDTH).try_collect().await
    }

    async fn answer(&self, query: &Query) -> Result<Answer, Failure> {
        let here = Some(self.namespace.as_str());
        let answer = match query {
            Query::Get(kind, name) => {
                let found = self.get(*kind, name).await;
                let lean = |one| if *kind == Kind::SelectorMigration { one } else { lean(one) };
                found
                    .map(|found| Answer::Objects(Vec::from_iter(found.map(|one| self.pool.share(lean(one))))))
            }
            Query::Unfolded(kind) => {
                let whole = |text: &str| Ok(Object::new(*kind, serde_json::from_str(text)?));
                self.pages_as(*kind, here, &Selector::everything(), whole).await.map(Answer::Objects)
            }
            Query::List(kind, selector) => {
                self.objects(*kind, here, selector, lean).await.map(Answer::Objects)
            }
            Query::Outlines(kind) => self.outlines(*kind, here).await.map(Answer::Objects),
            Query::OutlinesEverywhere(kind) => self.outlines(*kind, None).await.map(Answer::Objects),
            Query::Pods(selector) => self.pages(Kind::Pod, here, selector).await.map(Answer::Pods),
            Query::PodsEverywhere(selector) => self.pages(Kind::Pod, None, selector).await.map(Answer::Pods),
            Query::PodsWithAffinity => {
                let kept = |text: &str| {
                    Ok(Some(serde_json::from_str::<Box<Pod>>(text)?).filter(|pod| pod.affinity.is_some()))
                };
                let pods = self.pages_as(Kind::Pod, here, &Selector::everything(), kept).await;
                pods.map(|pods| Answer::Pods(pods.into_iter().flatten().map(|pod| *pod).collect()))
            }
            Query::Directory => self.directory().await.map(Answer::Directory),
            Query::DryRun(write) => match self.request(write, true).await {
                Err(Failure::Stale(refusal)) => Ok(Answer::Refused(refusal)),
                Err(failure) => Err(failure.of(query)),
                Ok(text) if write.is_creation() || write.kind == Kind::ReplicaSet => {
                    Ok(Answer::Accepted(Some(unmanaged(Object::parse(write.kind, &text)?))))
                }
                Ok(_) => Ok(Answer::Accepted(None)),
            },
        };
        match answer {
            Err(Failure::Refused(refusal)) => Ok(Answer::Refused(refusal)),
            other => other,
        }
    }

    /// `None` too unless there is a mirror of its kind already.
    pub async fn mirrored(&self, kind: Kind, name: &str) -> Option<Object> {
        let mirrors = self.cache.mirrors.as_ref().filter(|mirrors| mirrors.has(&self.namespace, kind))?;
        let answer = mirrors.answer(self, &Query::Get(kind, name.into())).await?;
        if let Answer::Objects(mut found) = answer { found.pop() } else { None }
    }

    pub async fn get(&self, kind: Kind, name: &str) -> Result<Option<Object>, Failure> {
        if self.store.wraps(kind) {
            return self.migration_in_a_map(name).await;
        }
        Ok(self.fetch(kind, name).await?.map(as_record))
    }

    pub(super) async fn fetch(&self, kind: Kind, name: &str) -> Result<Option<Object>, Failure> {
        let url = format!("{}/{}", kind.path(Some(&self.namespace)), escape(name));
        match self.send(Method::GET, url, [JSON, JSON], String::new()).await {
            Err(Failure::Stale(_)) => Ok(None),
            Err(failure) => Err(failure.of(&Query::Get(kind, name.into()))),
            Ok(text) => {
                self.admit(text.len()).await?;
                Ok(Some(Object::parse(kind, &text)?))
            }
        }
    }

    pub async fn list(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        selector: &Selector,
    ) -> Result<Vec<Object>, Failure> {
        self.objects(kind, namespace, selector, std::convert::identity).await
    }

    /// Those of this namespace and store.
    pub async fn migrations(&self) -> Result<Vec<Object>, Failure> {
        self.list(Kind::SelectorMigration, Some(&self.namespace), &Selector::everything()).await
    }

    async fn objects(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        selector: &Selector,
        trim: fn(Object) -> Object,
    ) -> Result<Vec<Object>, Failure> {
        let carrier = self.store.carrier(kind);
        let shared = |text: &str| {
            let object = Object::parse(carrier.kind, text)?;
            let object = if self.store.wraps(kind) { as_migration(&object) } else { Some(as_record(object)) };
            Ok(object.map(|object| self.pool.share(trim(object))))
        };
        let mut selector = selector.clone();
        selector.match_labels.extend(carrier.selector.match_labels);
        Ok(self.pages_as(carrier.kind, namespace, &selector, shared).await?.into_iter().flatten().collect())
    }

    pub async fn outlines(&self, kind: Kind, namespace: Option<&str>) -> Result<Vec<Object>, Failure> {
        let shared = |text: &str| Ok(self.pool.share(outline(kind, text)?));
        self.pages_as(kind, namespace, &Selector::everything(), shared).await
    }

    pub async fn pages<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        selector: &Selector,
    ) -> Result<Vec<T>, Failure> {
        self.pages_as(kind, namespace, selector, |text| serde_json::from_str(text)).await
    }

    /// Converts each item as it comes.
    pub async fn pages_as<T>(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        selector: &Selector,
        convert: impl Fn(&str) -> serde_json::Result<T>,
    ) -> Result<Vec<T>, Failure> {
        let (mut items, mut next) = (Vec::new(), String::new());
        loop {
            let (page, metadata) = match self.page(kind, namespace, selector, &next, &convert).await {
                Err(Failure::Stale(refusal)) if refusal.code == 404 && kind.is_optional() => {
                    return Ok(items);
                }
                page => page.map_err(|failure| failure.of(&Query::Outlines(kind)))?,
            };
            items.extend(page);
            next = metadata.r#continue;
            if next.is_empty() {
                return Ok(items);
            }
        }
    }

    pub(super) async fn page<T>(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        selector: &Selector,
        token: &str,
        convert: impl Fn(&str) -> serde_json::Result<T>,
    ) -> Result<(Vec<T>, page::Metadata), Failure> {
        let accept =
            if matches!(kind, Kind::Node | Kind::CustomResourceDefinition) { METADATA_LIST } else { JSON };
        let limit = if kind == Kind::Pod { POD_PAGE_SIZE } else { PAGE_SIZE };
        let (path, selector, token) = (kind.path(namespace), escape(&selector.to_string()), escape(token));
        let url = format!("{path}?limit={limit}&labelSelector={selector}&continue={token}");
        let read = || async {
            let request = request(&Method::GET, &url, [accept, JSON], String::new())?;
            timed(async { Ok(page::read(pin!(self.client.request_stream(request).await?), &convert).await) })
                .await?
        };
        persistently(read).await
    }
}
