//! The temporary Deployments that run the new pods until the hand-over.

use serde_json::{Value, json};

use crate::api::{Reason, keys};
use crate::engine::{Blocker, Progress, Write, apply};
use crate::migration::budget::Budget;
use crate::migration::context::Context;
use crate::migration::state::Target;
use crate::migration::{disruption, orphans, quota};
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

/// Asks admission about a new pod in a dry run, where the roll can't leave that to its first real one: with no surge an
/// old pod has to go before it, and under a budget that counts from the replicas a full quota would stop the roll.
pub fn pod_refusal(cx: &Context) -> Progress<Option<Blocker>> {
    let snapshot = cx.snapshot;
    if !snapshot.is_rolling() || snapshot.total() == 0 {
        return Ok(None);
    }
    let has_surge = Budget::resolve(cx.spec, &snapshot.source, snapshot.total()).is_ok_and(|b| b.surge > 0);
    let counting = disruption::relative(cx, &cx.source_pods()?)?.first().copied();
    let is_asked = !has_surge || counting.is_some() && cx.status.step.is_none();
    for target in snapshot.targets.iter().filter(|_| is_asked) {
        let source = snapshot.source_at(target.base);
        let maker = replacement(cx, source, &source.plain_template(), target);
        let mut pod = Object::new(Kind::Pod, maker.at(TEMPLATE).clone());
        pod.set("/metadata/name", maker.name());
        // A policy may forbid a pod that has no ReplicaSet.
        pod.set_owners(Vec::from_iter(cx.sets_from(target.base)?.first().map(|set| set.as_controller())));
        match (cx.view.dry_run(&Write::create(pod))?.map(|refusal| refusal.message.as_str()), counting) {
            (Some(refusal), Some(budget)) if is_of_a_quota(refusal) => {
                return Ok(Some(disruption::needs_room(budget, refusal)));
            }
            (Some(refusal), _) if !lacks_only_room(cx, refusal)? => {
                return Ok(Some(pods_refused(source, refusal)));
            }
            _ => {}
        }
    }
    Ok(None)
}

/// The quota is asked last, and an old pod's going makes room in one that is only full.
pub fn lacks_only_room(cx: &Context, refusal: &str) -> Progress<bool> {
    Ok(is_of_a_quota(refusal) && quota::on_pods(cx.view)?.iter().all(|(_, is_overdrawn)| !is_overdrawn))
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
