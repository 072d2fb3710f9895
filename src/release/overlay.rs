//! A release's manifests, laid over the objects that are there.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::Named;
use crate::dependents::kinds::NAMESPACE_NAME;
use crate::object::json::at;
use crate::object::{ANNOTATIONS, Kind, LABELS, Object, Release};

/// Helm and Argo CD delete a hook and create it again.
const HOOKS: [&str; 2] = ["helm.sh/hook", "argocd.argoproj.io/hook"];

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

    pub fn is_of(&self, kind: Kind) -> bool {
        is_of(&self.json, kind)
    }

    pub fn title(&self) -> String {
        title(&self.json)
    }

    /// Whether a deploy updates it, and doesn't create it anew each time.
    pub fn is_lasting(&self) -> bool {
        let mark = |key| at(&self.json, ANNOTATIONS)[key].as_str();
        let is_forced = mark("kustomize.toolkit.fluxcd.io/force")
            .is_some_and(|value| value.eq_ignore_ascii_case("enabled"))
            || mark("argocd.argoproj.io/sync-options").is_some_and(|options| options.contains("Force=true"));
        let is_made_anew =
            HOOKS.into_iter().any(|key| mark(key).is_some()) || is_forced && is_of(&self.json, Kind::Job);
        !is_made_anew && !self.text("/metadata/name").is_empty()
    }

    pub fn namespace<'a>(&'a self, default: &'a str) -> &'a str {
        Some(self.text("/metadata/namespace")).filter(|own| !own.is_empty()).unwrap_or(default)
    }
}

/// Its kind and name.
pub fn title(manifest: &Value) -> String {
    ["/kind", "/metadata/name"].map(|pointer| at(manifest, pointer).as_str().unwrap_or_default()).join(" ")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Removal {
    /// The user or Helm's history has said so.
    Named,
    /// Its tool always prunes.
    Sure,
    /// Its tool prunes only if it is told to, or the manifests may be of another release of that name.
    Likely,
}

/// Objects that an earlier revision has and a later one lacks, each as its namespace, and its kind and name.
pub type Dropped = BTreeSet<(String, String)>;

/// Tells which of the objects that the manifests lack their deploy will delete.
pub struct Pruning<'a> {
    /// With no cluster, all that is known is of the old release.
    is_all: bool,
    releases: HashSet<Release>,
    /// The Helm releases that the manifests' labels name.
    instances: HashSet<Release>,
    named: &'a [Named],
    dropped: Option<(&'a str, &'a Dropped)>,
}

impl<'a> Pruning<'a> {
    /// `own` are live objects that the manifests have.
    pub fn new(
        manifests: &'a Manifests,
        own: &[&Object],
        named: &'a [Named],
        dropped: Option<&'a Dropped>,
    ) -> Self {
        // An undoing has only some of a release's objects, and deletes none.
        let tracked = own.iter().filter(|_| !manifests.are_whole).filter_map(|object| object.release());
        let instance = |manifest: &Value| {
            let labels = Some(at(manifest, LABELS))
                .filter(|labels| labels["app.kubernetes.io/managed-by"] == "Helm")?;
            Some(Release::of_helm(&manifests.namespace, labels["app.kubernetes.io/instance"].as_str()?))
        };
        Self {
            is_all: manifests.old.is_some(),
            releases: tracked.chain(manifests.releases.iter().cloned()).collect(),
            instances: manifests.new.iter().filter(|_| !manifests.are_whole).filter_map(instance).collect(),
            named,
            dropped: dropped.map(|dropped| (manifests.namespace.as_str(), dropped)),
        }
    }

    pub fn removal(&self, live: &Object) -> Option<Removal> {
        if let Some((namespace, dropped)) = self.dropped {
            let goes = dropped.contains(&(namespace.into(), live.to_string())) && !live.is_kept_by_helm();
            return goes.then_some(Removal::Named);
        }
        match live.release() {
            _ if self.named.iter().any(|named| named.is(&live.to_string())) => Some(Removal::Named),
            _ if !live.is_prunable() => None,
            _ if self.is_all => Some(Removal::Sure),
            Some(release) if self.releases.contains(&release) && release.always_prunes => Some(Removal::Sure),
            Some(release) if self.releases.contains(&release) || self.instances.contains(&release) => {
                Some(Removal::Likely)
            }
            _ => None,
        }
    }
}

/// Those of one namespace.
#[derive(Clone, Default)]
pub struct Manifests {
    pub namespace: String,
    pub new: Vec<Value>,
    /// File and line, by kind and name.
    pub origins: HashMap<String, String>,
    /// Those that its live objects belong to, whatever their kinds.
    pub releases: Vec<Release>,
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
        let versions =
            new.iter().map(|new| (new, true)).chain(old.into_iter().flatten().map(|old| (old, false)));
        for (manifest, is_new) in versions.filter(|(manifest, _)| manifest.is_lasting()) {
            let namespace = manifest.namespace(default);
            let own = all.entry(namespace).or_insert_with(|| Self {
                namespace: namespace.into(),
                old: old.map(|_| Vec::new()),
                ..Self::default()
            });
            if is_new {
                own.new.push(manifest.json.clone());
                own.origins.insert(manifest.title(), manifest.origin.clone());
            } else {
                own.old.get_or_insert_default().push(manifest.json.clone());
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
