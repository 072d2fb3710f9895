//! A release's manifests, laid over the objects that are there.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::rebase::after_deploy;
use crate::dependents::kinds::NAMESPACE_NAME;
use crate::engine::{Progress, View};
use crate::labels::Selector;
use crate::object::json::at;
use crate::object::{Kind, Object};

/// Helm deletes a hook and creates it again.
const HOOK: &str = "/metadata/annotations/helm.sh~1hook";

/// Those of one namespace.
#[derive(Clone, Default)]
pub struct Manifests {
    pub namespace: String,
    pub new: Vec<Value>,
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
    pub fn by_namespace(new: Vec<Value>, old: Option<Vec<Value>>, default: &str) -> Vec<Self> {
        let namespace_of = |manifest: &Value| {
            at(manifest, "/metadata/namespace")
                .as_str()
                .filter(|n| !n.is_empty())
                .unwrap_or(default)
                .to_string()
        };
        let lasting =
            |manifest: &Value| at(manifest, HOOK).is_null() && at(manifest, "/metadata/name").is_string();
        let mut all = BTreeMap::<_, Self>::new();
        for manifest in new.into_iter().filter(lasting) {
            let namespace = namespace_of(&manifest);
            let fresh = || Self {
                namespace: namespace.clone(),
                old: old.as_ref().map(|_| Vec::new()),
                ..Self::default()
            };
            all.entry(namespace.clone()).or_insert_with(fresh).new.push(manifest);
        }
        for manifest in old.into_iter().flatten().filter(lasting) {
            all.get_mut(&namespace_of(&manifest))
                .and_then(|own| own.old.as_mut())
                .into_iter()
                .for_each(|old| old.push(manifest.clone()));
        }
        all.into_values().collect()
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

    /// Each manifest of the kind as it would be stored, with what is there now.
    pub fn laid_over<'a>(&self, view: &'a View, kind: Kind) -> Progress<Vec<(Option<&'a Object>, Object)>> {
        let wanted = self.of_kind(kind);
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let live: HashMap<_, _> =
            view.list(kind, Selector::everything())?.iter().map(|o| (o.name(), o)).collect();
        let lay = |(name, mut object): (String, Object)| {
            let live = live.get(name.as_str()).copied();
            if let Some(live) = live.filter(|_| self.old.is_none() && !self.are_whole) {
                *object.json_mut() = after_deploy(live.json(), object.json());
            }
            (live, object)
        };
        Ok(wanted.into_iter().map(lay).collect())
    }
}
