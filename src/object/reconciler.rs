//! The GitOps tool that keeps applying an object, as far as the object shows it.

use std::fmt;

use super::{Object, managed_fields};

pub const FLUX: &str = "kustomize.toolkit.fluxcd.io";
pub const ARGO_MANAGER: &str = "argocd-controller";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reconciler<'a> {
    /// One that tracks by a label leaves no name that can be told from any other label.
    Argo {
        application: Option<&'a str>,
    },
    Kustomization {
        namespace: &'a str,
        name: &'a str,
    },
    HelmRelease {
        namespace: &'a str,
        name: &'a str,
    },
}

impl fmt::Display for Reconciler<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argo { application: None } => f.write_str("Argo CD"),
            Self::Argo { application: Some(name) } => write!(f, "Argo CD's Application {name}"),
            Self::Kustomization { namespace, name } => write!(f, "Flux's Kustomization {namespace}/{name}"),
            Self::HelmRelease { namespace, name } => write!(f, "Flux's HelmRelease {namespace}/{name}"),
        }
    }
}

impl Object {
    pub fn reconciler(&self) -> Option<Reconciler<'_>> {
        let flux = |group: &str| {
            let namespace = self.label(&format!("{group}/namespace")).unwrap_or_default();
            Some((namespace, self.label(&format!("{group}/name"))?))
        };
        let application =
            self.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next());
        let is_argos = application.is_some()
            || self.items(managed_fields::POINTER).iter().any(|entry| entry["manager"] == ARGO_MANAGER);
        flux(FLUX)
            .map(|(namespace, name)| Reconciler::Kustomization { namespace, name })
            .or(flux("helm.toolkit.fluxcd.io")
                .map(|(namespace, name)| Reconciler::HelmRelease { namespace, name }))
            .or(is_argos.then_some(Reconciler::Argo { application }))
    }

    /// Flux takes a label or an annotation, in any case of letters.
    pub fn has_flux_setting(&self, name: &str, value: &str) -> bool {
        let key = format!("{FLUX}/{name}");
        [self.label(&key), self.annotation(&key)]
            .into_iter()
            .flatten()
            .any(|own| own.eq_ignore_ascii_case(value))
    }

    pub fn is_skipped_by_flux(&self) -> bool {
        [("reconcile", "disabled"), ("ssa", "Ignore"), ("ssa", "IfNotPresent")]
            .iter()
            .any(|(name, value)| self.has_flux_setting(name, value))
    }

    pub fn has_argo_option(&self, option: &str) -> bool {
        let options = self.annotation("argocd.argoproj.io/sync-options").unwrap_or_default();
        options.split(',').any(|own| own.trim() == option)
    }
}
