//! The labels and annotations by which a deployment tool knows an object as its own.

use super::{ANNOTATIONS, LABELS, Object, json};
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

/// Starts of the other keys that such tools set.
const TOOL_PREFIXES: [&str; 10] = [
    "app.kubernetes.io/managed-by",
    "helm.sh/",
    "meta.helm.sh/",
    "kubectl.kubernetes.io/last-applied-configuration",
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "kapp.k14s.io/",
    "config.k8s.io/",
];

pub fn has_tracking_label(labels: &Labels) -> bool {
    TRACKING_MARKS.iter().any(|mark| labels.contains_key(*mark))
}

impl Object {
    pub fn is_tracked(&self) -> bool {
        TRACKING_MARKS.iter().any(|mark| self.label(mark).or(self.annotation(mark)).is_some())
    }

    /// The Helm release, Flux Kustomization or Argo CD application that applied it.
    pub fn release(&self) -> Option<&str> {
        let application = || self.annotation("argocd.argoproj.io/tracking-id")?.split(':').next();
        self.annotation("meta.helm.sh/release-name")
            .or(self.label("kustomize.toolkit.fluxcd.io/name"))
            .or_else(application)
    }

    /// Under a name that no manifest knows yet, and so without the marks by which a tool would prune it.
    pub fn renamed(mut self, name: &str) -> Self {
        self.set("/metadata/name", name);
        for map in [LABELS, ANNOTATIONS] {
            json::retain_keys(self.json_mut(), map, |key| {
                !TRACKING_MARKS.contains(&key) && !TOOL_PREFIXES.iter().any(|start| key.starts_with(start))
            });
        }
        self
    }
}
