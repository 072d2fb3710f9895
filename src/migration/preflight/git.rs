//! What Argo CD or Flux will do to a workload that is migrated before git has the change.

use crate::api::{Reason, keys};
use crate::engine::{Blocker, Progress, Store};
use crate::migration::context::Context;
use crate::migration::forcing::Kustomization;
use crate::object::Object;
use crate::object::reconciler::Reconciler;

const COMMIT: &str = "commit the new manifests with the migrations that `reselect check --emit` prints";

pub enum Forecast {
    Warning(String),
    Deletion(Blocker),
}

fn forecast(cx: &Context, source: &Object, tool: Reconciler) -> Progress<Forecast> {
    let warn = |what: &str| {
        Forecast::Warning(format!("{source} is applied by {tool}. Until git has the new manifests, {what}"))
    };
    let block = |cure: &str| {
        Forecast::Deletion(Reason::GitOpsWouldDelete.because(format!(
            "{source} is applied by {tool}, which is set to force, and would delete it to put the old selector back. Either {COMMIT}, or {cure}."
        )))
    };
    if cx.snapshot.targets.iter().all(|target| target.name != source.name()) {
        return Ok(warn("it may create that workload again"));
    }
    if cx.spec.only_relabels() {
        return Ok(warn("it may put the old pod labels back"));
    }
    let is_automatic = cx.view.store == Store::Resources
        && cx.namespace_object()?.label(keys::AUTOMATIC) == Some("enabled")
        && !source.is_opted_out();
    Ok(match tool {
        Reconciler::Argo { .. } if source.has_argo_option("Force=true") => {
            block("first take Force=true out of its annotation argocd.argoproj.io/sync-options")
        }
        Reconciler::Kustomization { .. } if source.is_skipped_by_flux() => warn(
            "it skips the workload, but tries to put the old selectors back on its Services, budgets and policies",
        ),
        _ if is_automatic => {
            warn("it may migrate the workload back, because this namespace is in automatic mode")
        }
        Reconciler::Kustomization { namespace, name } => {
            match Kustomization::of(cx.view, source, namespace, name)? {
                Kustomization { is_suspended: true, .. } => warn("keep it suspended"),
                Kustomization { forces: true, .. } => block(&format!(
                    "run `flux suspend kustomization {name} -n {namespace}`, and resume it once git has the change"
                )),
                Kustomization { is_unknown: true, .. } => warn(
                    "suspend it: it can't be read from here, and if it has `force: true` it will delete the workload",
                ),
                _ => warn("it fails and applies nothing"),
            }
        }
        _ => warn(
            "it fails on the workload, and may try to put the old selectors back on its Services, budgets and policies",
        ),
    })
}

/// A migration that the tool has applied, or that its update has caused, comes with the new manifests.
pub fn forecasts(cx: &Context) -> Progress<Vec<Forecast>> {
    let is_by_hand = !cx.automatic && cx.tracked_since.is_none();
    // An operator may copy the tool's marks to its own workloads.
    let sources = cx.snapshot.sources().filter(|source| is_by_hand && source.controller().is_none());
    sources.filter_map(|source| Some(forecast(cx, source, source.reconciler()?))).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use crate::engine::memory::object;
    use crate::engine::{Directory, Served};
    use crate::migration::testing::Story;
    use crate::object::reconciler::FLUX;

    #[test]
    fn only_a_tool_that_would_delete_the_workload_blocks() {
        let flux = |more: &str| json!({"labels": crate::labels::parse(&format!("{FLUX}/name=apps,{FLUX}/namespace=shop{more}"))});
        let argo = |options| json!({"annotations": {"argocd.argoproj.io/tracking-id": "apps:x", "argocd.argoproj.io/sync-options": options}});
        let (plain, forced) = (json!({"force": false}), json!({"force": true}));
        for (marks, spec, blocks, says) in [
            (flux(""), &plain, false, "Kustomization shop/apps. Until git has the new manifests, it fails"),
            (flux(""), &forced, true, "`flux suspend kustomization apps -n shop`"),
            (flux(""), &json!({"force": true, "suspend": true}), false, "keep it suspended"),
            (flux(&format!(",{FLUX}/force=Enabled")), &plain, true, "would delete it"),
            (flux(&format!(",{FLUX}/reconcile=disabled")), &forced, false, "skips the workload"),
            (flux(&format!(",{FLUX}/name=unseen")), &forced, false, "can't be read from here"),
            (flux(&format!(",{FLUX}/name=unseen,{FLUX}/force=enabled")), &plain, true, "would delete it"),
            (argo("Replace=true"), &forced, false, "Argo CD's Application apps"),
            (argo("Replace=true, Force=true"), &plain, true, "take Force=true out"),
        ] {
            let served = Served {
                group: FLUX.into(),
                version: "v1".into(),
                kind: "Kustomization".into(),
                plural: "kustomizations".into(),
                is_namespaced: true,
                since: 0,
            };
            let (story, kind) = (Story::in_place("app=site"), served.with_rule(Value::Null));
            let marked = story.source().with(json!({"metadata": marks}));
            let mut story = story.and([marked, object(kind, "apps", "", json!({"spec": spec}))]);
            story.cluster.offline.directory =
                Arc::new(Directory { served: vec![served], ..Directory::default() });
            let plan = story.assessment().plan;
            let said = json!([plan.blockers, plan.warnings]).to_string();
            assert!(plan.blockers.is_empty() != blocks && said.contains(says), "{marks}: {said}");
        }
    }
}
