//! The labels and annotations by which a deployment tool knows an object as its own.

use super::{ANNOTATIONS, LABELS, Object, json, managed_fields};
use crate::labels::Labels;

/// A tool that sets one of these creates the object again when it goes, and prunes one that it doesn't know.
const TRACKING_MARKS: [&str; 9] = [
    "app.kubernetes.io/instance",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/tracking-id",
    "kustomize.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/name",
    "meta.helm.sh/release-name",
    "applyset.kubernetes.io/part-of",
    "kapp.k14s.io/app",
    "config.k8s.io/owning-inventory",
];

/// Starts of the other keys that the tools set which prune by marks.
const TOOL_PREFIXES: [&str; 6] = [
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "kapp.k14s.io/",
    "config.k8s.io/",
];

/// The marks of the tools that remove only what they have recorded. Helm takes an object over by its marks, and
/// kubectl knows by its own which fields to remove.
const HARMLESS_MARKS: [&str; 4] = [
    "app.kubernetes.io/managed-by",
    "helm.sh/",
    "meta.helm.sh/",
    "kubectl.kubernetes.io/last-applied-configuration",
];

/// The Helm release, Argo CD application, Flux Kustomization, ApplySet or kapp application that applied an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Release {
    id: String,
    /// Otherwise that is a setting, which the object doesn't show.
    pub always_prunes: bool,
}

impl Release {
    pub fn of_helm(namespace: &str, name: &str) -> Self {
        Self { id: format!("Helm {namespace}/{name}"), always_prunes: true }
    }
}

fn is_harmless(key: &str) -> bool {
    HARMLESS_MARKS.iter().any(|start| key.starts_with(start))
}

pub fn has_tracking_label(labels: &Labels) -> bool {
    TRACKING_MARKS.iter().any(|mark| labels.contains_key(*mark))
}

impl Object {
    pub fn is_tracked(&self) -> bool {
        TRACKING_MARKS.iter().any(|mark| self.label(mark).or(self.annotation(mark)).is_some())
    }

    pub fn release(&self) -> Option<Release> {
        if let Some((namespace, name)) = self.helm_release() {
            return Some(Release::of_helm(namespace, name));
        }
        let application =
            self.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next());
        let flux_namespace = self.label("kustomize.toolkit.fluxcd.io/namespace").unwrap_or_default();
        let tools = [
            ("Argo CD", application, false),
            ("Flux", self.label("kustomize.toolkit.fluxcd.io/name"), false),
            ("ApplySet", self.label("applyset.kubernetes.io/part-of"), true),
            ("kapp", self.label("kapp.k14s.io/app"), true),
        ];
        tools.into_iter().find_map(|(tool, name, always_prunes)| {
            Some(Release { id: format!("{tool} {flux_namespace}/{}", name?), always_prunes })
        })
    }

    /// The namespace and name of its Helm release.
    pub fn helm_release(&self) -> Option<(&str, &str)> {
        let namespace = self.annotation("meta.helm.sh/release-namespace").unwrap_or_default();
        Some((namespace, self.annotation("meta.helm.sh/release-name")?))
    }

    /// Whether Helm leaves it when a release drops it.
    pub fn is_kept_by_helm(&self) -> bool {
        self.annotation("helm.sh/resource-policy") == Some("keep")
    }

    /// Unlike [`Self::is_tracked`], it goes by nothing that a person's manifest may have too.
    pub fn is_applied_by_a_tool(&self) -> bool {
        self.reconciler().is_some() || self.helm_release().is_some()
    }

    /// Whether Helm deploys it by patches and not by server-side apply, as Helm 3 does.
    pub fn is_patched_by_helm(&self) -> bool {
        let is_applied = self.items(managed_fields::POINTER).iter().any(|entry| {
            entry["operation"] == "Apply"
                && entry["manager"].as_str().is_some_and(|manager| manager.starts_with("helm"))
        });
        self.helm_release().is_some() && !is_applied
    }

    /// Whether its tool deletes it once the manifests lack it. An operator may copy the marks to its own objects.
    pub fn is_prunable(&self) -> bool {
        self.controller().is_none()
            && !self.is_kept_by_helm()
            && !self.has_flux_setting("prune", "disabled")
            && !self.has_argo_option("Prune=false")
    }

    /// Under a name that the next deploy has, and without the marks by which a tool would prune it before.
    pub fn renamed_ahead(mut self, name: &str) -> Self {
        self.set("/metadata/name", name);
        self.retain_marks(|key| {
            is_harmless(key)
                || !TRACKING_MARKS.contains(&key) && !TOOL_PREFIXES.iter().any(|start| key.starts_with(start))
        })
    }

    /// Under a name that no manifest knows, and so without the marks of any tool.
    pub fn renamed(self, name: &str) -> Self {
        self.renamed_ahead(name).retain_marks(|key| !is_harmless(key))
    }

    fn retain_marks(mut self, keep: impl Fn(&str) -> bool) -> Self {
        for map in [LABELS, ANNOTATIONS] {
            json::retain_keys(self.json_mut(), map, &keep);
        }
        self
    }
}
