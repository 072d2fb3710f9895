//! Whether a GitOps tool answers Kubernetes' refusal of a selector by deleting the workload.

use serde_json::Value;

use crate::engine::{Progress, Query, View};
use crate::object::Object;
use crate::object::reconciler::{ARGO_MANAGER, FLUX, Reconciler};

pub struct Kustomization {
    /// It is in another cluster, or we may not read it.
    pub is_unknown: bool,
    pub is_suspended: bool,
    /// By its own setting, or by the workload's.
    pub forces: bool,
}

impl Kustomization {
    pub fn of(view: &View, workload: &Object, namespace: &str, name: &str) -> Progress<Self> {
        let mut served = view.directory()?.served.iter();
        let served = served.find(|served| served.group == FLUX && served.kind == "Kustomization");
        let query =
            if namespace == workload.namespace() { Query::Outlines } else { Query::OutlinesEverywhere };
        let all = served.map(|served| view.if_allowed(query(served.with_rule(Value::Null)))).transpose()?;
        let own = all
            .flatten()
            .into_iter()
            .flatten()
            .find(|one| (one.namespace(), one.name()) == (namespace, name));
        let is_set = |field| own.is_some_and(|own| own.at(field) == true);
        Ok(Self {
            is_unknown: own.is_none(),
            is_suspended: is_set("/spec/suspend"),
            forces: is_set("/spec/force") || workload.has_flux_setting("force", "enabled"),
        })
    }
}

/// The tool that may delete this workload to take it back, in the form that the guard's policy reads.
pub fn writer(view: &View, workload: &Object) -> Progress<Option<String>> {
    Ok(match workload.reconciler() {
        Some(Reconciler::Kustomization { namespace, name }) if !workload.is_skipped_by_flux() => {
            let own = Kustomization::of(view, workload, namespace, name)?;
            (own.forces || own.is_unknown).then(|| format!("kustomize-controller {namespace}/{name}"))
        }
        // With the first alone, a server-side apply deletes nothing.
        _ => ["Force=true", "Replace=true"]
            .iter()
            .all(|one| workload.has_argo_option(one))
            .then(|| ARGO_MANAGER.into()),
    })
}
