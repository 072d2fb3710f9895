//! Reads the directory, and keeps it for as long as it holds. The API server answers for every group from
//! its own memory, so an aggregated API that is down delays nothing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;

use super::{Cluster, Failure, JSON, METADATA_LIST, persistently};
use crate::engine::directory::{Directory, Served};
use crate::engine::request::Query;
use crate::labels::Selector;
use crate::object::{Kind, Object};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
/// A change to one of these changes the directory.
pub const SOURCES: [Kind; 2] = [Kind::CustomResourceDefinition, Kind::DependentRule];
const KEPT_WHILE_WATCHED: Duration = Duration::from_secs(600);
const KEPT_OTHERWISE: Duration = Duration::from_secs(2);

/// With when it was read.
type Known = Option<(Instant, Arc<Directory>)>;

/// What the requests of one process share.
#[derive(Clone, Default)]
pub struct Cache {
    known: Arc<Mutex<Known>>,
    pub trust: watch::Sender<Trust>,
    /// All namespaces patch the one webhook configuration. The API server starts a patch over each time another
    /// lands first, so patches sent at once cost the square of their number, and the last one times out.
    /// It holds the time at which a turn last lapsed.
    pub(super) configuration_turn: Arc<Mutex<Option<Instant>>>,
    pub heavy: super::heavy::Line,
    /// A command has none, and reads everything afresh.
    pub mirrors: Option<super::Mirrors>,
}

impl Cache {
    pub fn with_mirrors(watcher: kube::Client) -> Self {
        Self { mirrors: Some(super::Mirrors::new(watcher)), ..Self::default() }
    }
}

#[derive(Default)]
pub struct Trust {
    /// Those of the sources whose changes we would hear of.
    pub watched: HashSet<Kind>,
    /// A copy that was read before this may lack a change.
    pub valid_from: Option<Instant>,
}

impl Trust {
    fn covers(&self, read_at: Instant) -> bool {
        let kept = if self.watched.len() == SOURCES.len() { KEPT_WHILE_WATCHED } else { KEPT_OTHERWISE };
        self.valid_from.is_none_or(|from| from <= read_at) && read_at.elapsed() < kept
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Groups {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Metadata,
    /// The preferred one first.
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    creation_timestamp: Option<k8s_openapi::jiff::Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    resources: Vec<Resource>,
    freshness: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    resource: String,
    response_kind: Option<kube::core::GroupVersionKind>,
    scope: String,
    verbs: Vec<String>,
}

impl Directory {
    fn add(&mut self, group: Group, created: &HashMap<String, i64>) {
        let name = group.metadata.name;
        for Version { version, resources, freshness } in group.versions {
            if freshness == "Stale" {
                self.silent_groups.push(name.clone());
                continue;
            }
            for Resource { resource, response_kind, scope, verbs } in resources {
                let is_known =
                    self.served.iter().rev().take_while(|s| s.group == name).any(|s| s.plural == resource);
                let Some(kind) =
                    response_kind.filter(|_| !is_known && verbs.iter().any(|verb| verb == "list"))
                else {
                    continue;
                };
                self.served.push(Served {
                    since: created.get(&format!("{resource}.{name}")).copied().unwrap_or_default(),
                    group: name.clone(),
                    version: version.clone(),
                    kind: kind.kind,
                    plural: resource,
                    is_namespaced: scope == "Namespaced",
                });
            }
        }
    }
}

/// The group, the plural and the subresource of a name such as `statefulsets.apps/status`.
pub fn split_resource(resource: &str) -> (&str, &str, &str) {
    let (whole, part) = resource.split_once('/').unwrap_or((resource, ""));
    let (plural, group) = whole.split_once('.').unwrap_or((whole, ""));
    (group, plural, part)
}

fn unless_refused<T>(answer: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match answer {
        Err(Failure::Refused(_)) => Ok(None),
        other => other.map(Some),
    }
}

impl Cluster {
    pub async fn directory(&self) -> Result<Arc<Directory>, Failure> {
        let mut known = self.cache.known.lock().await;
        if let Some((_, directory)) =
            known.as_ref().filter(|(read_at, _)| self.cache.trust.borrow().covers(*read_at))
        {
            return Ok(directory.clone());
        }
        let (read_at, directory) = (Instant::now(), Arc::new(self.discover().await?));
        *known = Some((read_at, directory.clone()));
        Ok(directory)
    }

    /// In this namespace, or in all if it has none.
    pub async fn may_list(&self, kind: Kind) -> Result<bool, Failure> {
        let url =
            format!("{}?limit=1", kind.path(Some(self.namespace.as_str()).filter(|name| !name.is_empty())));
        Ok(unless_refused(self.send(Method::GET, url, [METADATA_LIST, JSON], String::new()).await)?.is_some())
    }

    pub async fn may(&self, verb: &str, resource: &str) -> Result<bool, Failure> {
        let (group, plural, part) = split_resource(resource);
        let asked = serde_json::json!({"verb": verb, "group": group, "resource": plural, "subresource": part, "namespace": self.namespace});
        let (url, body) = (
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            serde_json::json!({"spec": {"resourceAttributes": asked}}),
        );
        let answer =
            persistently(|| self.send(Method::POST, url.into(), [JSON, JSON], body.to_string())).await?;
        Ok(serde_json::from_str::<serde_json::Value>(&answer)?["status"]["allowed"] == true)
    }

    async fn discover(&self) -> Result<Directory, Failure> {
        let (all, none) = (Selector::everything(), String::new());
        let groups = self.send(Method::GET, "/apis".into(), [AGGREGATED, JSON], none).await;
        let groups: Groups = serde_json::from_str(&groups.map_err(|failure| failure.of(&Query::Directory))?)?;
        // After the kinds, so that none is newer than this list.
        let definitions =
            unless_refused(self.pages::<Group>(Kind::CustomResourceDefinition, None, &all).await)?;
        let created = definitions.into_iter().flatten().map(|definition| definition.metadata);
        let created = created.filter_map(|m| Some((m.name, m.creation_timestamp?.as_second()))).collect();
        let mut directory = Directory::default();
        groups.items.into_iter().for_each(|group| directory.add(group, &created));
        if directory.serves(Kind::DependentRule) {
            let rules: Option<Vec<Object>> =
                unless_refused(self.list(Kind::DependentRule, None, &all).await)?;
            (directory.hides_rules, directory.rules) = (rules.is_none(), rules.unwrap_or_default());
        }
        Ok(directory)
    }
}
