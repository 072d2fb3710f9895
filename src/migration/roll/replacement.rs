//! The temporary Deployments that run the new pods until the hand-over.

use serde_json::{Value, json};

use crate::api::keys;
use crate::engine::{Progress, Write, apply};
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
