//! The temporary Deployments that run the new pods until the hand-over.

use serde_json::{Value, json};

use crate::api::{Reason, keys};
use crate::engine::{Blocker, Progress, Write, apply};
use crate::migration::budget::Budget;
use crate::migration::context::Context;
use crate::migration::orphans;
use crate::migration::state::Target;
use crate::object::{Kind, LABELS, Object, digest};
use crate::workload::{PAUSED, REPLICAS, TEMPLATE};

/// The temporary Deployment, at 0 replicas. It has none of the source's metadata, because operators
/// and GitOps tools prune Deployments that carry their labels.
pub fn replacement(cx: &Context, source: &Object, template: &Value, target: &Target) -> Object {
    let mut replacement = Object::named(Kind::Deployment, &cx.replacement_name(target));
    replacement.set("/spec", source.at("/spec").clone());
    replacement.set(TEMPLATE, template.clone());
    replacement.set(REPLICAS, 0);
    replacement.remove(PAUSED);
    replacement.set_selector(&target.change.selector);
    cx.snapshot.relabel(&mut replacement, target.base, target);
    replacement.set_template_label(keys::BRIDGE, cx.snapshot.bridged.then_some(cx.token));
    replacement.set(LABELS, json!(cx.spec.temporary_labels));
    replacement.set_label(keys::MIGRATION, Some(cx.token));
    replacement.set_label(keys::TEMPLATE, Some(&digest(&template.to_string(), 10)));
    replacement
}

/// With no surge, an old pod has to go before a new one is made. So admission is asked about one in a dry run.
pub fn pod_refusal(cx: &Context) -> Progress<Option<Blocker>> {
    let snapshot = cx.snapshot;
    let has_no_surge =
        Budget::resolve(cx.spec, &snapshot.source, snapshot.total()).is_ok_and(|b| b.surge == 0);
    for target in
        snapshot.targets.iter().filter(|_| snapshot.is_rolling() && snapshot.total() > 0 && has_no_surge)
    {
        let source = snapshot.source_at(target.base);
        let maker = replacement(cx, source, &source.plain_template(), target);
        let mut pod = Object::new(Kind::Pod, maker.at(TEMPLATE).clone());
        pod.set("/metadata/name", maker.name());
        // A policy may forbid a pod that has no ReplicaSet.
        let set = cx.sets_from(target.base)?.first().map(|set| set.as_controller());
        pod.set_owners(Vec::from_iter(set));
        // The quota is asked last, and the old pod's going makes room in it.
        let refusal =
            cx.view.dry_run(&Write::create(pod))?.filter(|refusal| !is_of_a_quota(&refusal.message));
        if let Some(refusal) = refusal {
            return Ok(Some(pods_refused(source, &refusal.message)));
        }
    }
    Ok(None)
}

pub fn is_of_a_quota(refusal: &str) -> bool {
    refusal.contains("exceeded quota")
}

pub fn pods_refused(deployment: &Object, refusal: &str) -> Blocker {
    let (reason, cure) = match is_of_a_quota(refusal) {
        true => (Reason::QuotaExceeded, "Raise the quota, or set maxSurge to 0 and maxUnavailable above 0"),
        false => (Reason::PodsRefused, "Allow these pods"),
    };
    reason.because(format!(
        "{deployment} can't create its pods: {refusal}. {cure}, or abort and use strategy InPlace."
    ))
}

/// Creates the replacements, and keeps them on the template that their source is really running, so
/// that a deploy during the migration is not undone.
pub fn sync(cx: &Context, sources: &[&Object]) -> Progress {
    let mut writes = Vec::new();
    for (target, present) in cx.snapshot.targets.iter().zip(cx.replacements()?) {
        let Some(source) = sources.get(target.base) else { continue };
        let running =
            cx.sets_of(source)?.into_iter().find(|set| set.replicas() > 0).map(Object::plain_template);
        let template = running.clone().unwrap_or_else(|| source.plain_template());
        let wanted = replacement(cx, source, &template, target);
        let follows = running.is_some() || !source.is_paused();
        match present {
            None => {
                orphans::guard_against_adoption(cx, target)?;
                writes.push(Write::create(wanted));
            }
            Some(present) if follows && present.label(keys::TEMPLATE) != wanted.label(keys::TEMPLATE) => {
                writes.extend(Write::edit(present, |d| {
                    d.set(TEMPLATE, wanted.at(TEMPLATE).clone());
                    d.set_label(keys::TEMPLATE, wanted.label(keys::TEMPLATE));
                }));
            }
            Some(_) => {}
        }
    }
    apply(writes)
}
