//! A release's manifests, laid over the objects that are there.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::Named;
use crate::dependents::kinds::NAMESPACE_NAME;
use crate::object::json::at;
use crate::object::{Kind, Object};

/// Helm deletes a hook and creates it again.
const HOOK: &str = "/metadata/annotations/helm.sh~1hook";

#[derive(Clone, Debug)]
pub struct Manifest {
    /// File and line.
    pub origin: String,
    pub json: Value,
}

impl Manifest {
    pub fn text(&self, pointer: &str) -> &str {
        at(&self.json, pointer).as_str().unwrap_or_default()
    }

    pub fn title(&self) -> String {
        title(&self.json)
    }

    /// Whether a deploy updates it, and doesn't create it anew each time.
    pub fn is_lasting(&self) -> bool {
        at(&self.json, HOOK).is_null() && !self.text("/metadata/name").is_empty()
    }

    pub fn namespace<'a>(&'a self, default: &'a str) -> &'a str {
        Some(self.text("/metadata/namespace")).filter(|own| !own.is_empty()).unwrap_or(default)
    }
}

/// Its kind and name.
pub fn title(manifest: &Value) -> String {
    ["/kind", "/metadata/name"].map(|pointer| at(manifest, pointer).as_str().unwrap_or_default()).join(" ")
}

/// Tells which of the objects that the manifests lack their deploy will delete.
pub struct Pruning<'a> {
    /// With no cluster, all that is known is of the old release.
    is_all: bool,
    releases: HashSet<&'a str>,
    named: &'a [Named],
}

impl<'a> Pruning<'a> {
    /// `own` are the live objects that the manifests have.
    pub fn new(manifests: &Manifests, own: &[&'a Object], named: &'a [Named]) -> Self {
        // An undoing has only some of a release's objects, and deletes none.
        let tracked = own.iter().filter(|_| !manifests.are_whole);
        Self {
            is_all: manifests.old.is_some(),
            releases: tracked.filter_map(|object| object.release()).collect(),
            named,
        }
    }

    pub fn removes(&self, live: &Object) -> bool {
        let was_its = self.is_all || live.release().is_some_and(|release| self.releases.contains(release));
        was_its && live.is_prunable() || self.named.iter().any(|named| named.is(&live.to_string()))
    }
}

/// Those of one namespace.
#[derive(Clone, Default)]
pub struct Manifests {
    pub namespace: String,
    pub new: Vec<Value>,
    /// File and line, by kind and name.
    pub origins: HashMap<String, String>,
    /// The release before, if that is all that is known of the cluster.
    pub old: Option<Vec<Value>>,
    /// Whether they were made from the live objects, and so leave nothing to other writers.
    pub are_whole: bool,
    /// Deployments that are to have another name, which only an undoing asks for.
    pub renames: BTreeMap<String, String>,
}

pub fn is_of(manifest: &Value, kind: Kind) -> bool {
    let group =
        manifest["apiVersion"].as_str().and_then(|text| text.split_once('/')).map_or("", |(group, _)| group);
    manifest["kind"] == kind.name() && group == kind.group()
}

impl Manifests {
    /// One that names no namespace is in the default one.
    pub fn by_namespace(new: &[Manifest], old: Option<&[Manifest]>, default: &str) -> Vec<Self> {
        let mut all = BTreeMap::new();
        for manifest in new.iter().filter(|manifest| manifest.is_lasting()) {
            let namespace = manifest.namespace(default);
            let own = all.entry(namespace).or_insert_with(|| Self {
                namespace: namespace.into(),
                old: old.map(|_| Vec::new()),
                ..Self::default()
            });
            own.new.push(manifest.json.clone());
            own.origins.insert(manifest.title(), manifest.origin.clone());
        }
        for manifest in old.into_iter().flatten().filter(|manifest| manifest.is_lasting()) {
            if let Some(Self { old: Some(old), .. }) = all.get_mut(manifest.namespace(default)) {
                old.push(manifest.json.clone());
            }
        }
        all.into_values().collect()
    }

    /// Those of the live objects that it has a manifest for.
    pub fn among<'a>(&self, live: impl Iterator<Item = &'a Object>) -> Vec<&'a Object> {
        let titles = HashSet::<_>::from_iter(self.new.iter().map(title));
        live.filter(|object| object.namespace() == self.namespace && titles.contains(&object.to_string()))
            .collect()
    }

    /// Its Namespace, as far as that is known without reading it.
    pub fn bare_namespace(&self) -> Object {
        let mut namespace = Object::named(Kind::Namespace, &self.namespace);
        namespace.set_label(NAMESPACE_NAME, Some(&self.namespace));
        namespace
    }

    pub fn object(&self, kind: Kind, manifest: &Value) -> Object {
        let mut object = Object::new(kind, manifest.clone());
        object.set("/metadata/namespace", kind.is_namespaced().then_some(self.namespace.as_str()));
        object
    }

    /// By name. Of two with one name the later counts, as it is applied last.
    pub fn of_kind(&self, kind: Kind) -> BTreeMap<String, Object> {
        let objects = self
            .new
            .iter()
            .filter(|manifest| is_of(manifest, kind))
            .map(|manifest| self.object(kind, manifest));
        objects.map(|object| (object.name().into(), object)).collect()
    }
}
