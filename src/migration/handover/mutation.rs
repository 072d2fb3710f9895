//! A mutating webhook sees the successor and each copy of a ReplicaSet as new. If it changes a template, every pod restarts.

use super::deployment::replica_sets;
use super::successor::successor;
use crate::api::Reason;
use crate::engine::{Blocker, Progress, Query, Write};
use crate::migration::context::Context;
use crate::object::Object;
use crate::object::json::differences;

const MOST_NAMED: usize = 5;

/// A roll replaces the pods anyway, and its replacement gets the same change.
pub fn blocker(cx: &Context) -> Progress<Option<Blocker>> {
    if cx.snapshot.is_rolling() { Ok(None) } else { Ok(of_the_successor(cx)?.or(of_the_gates(cx)?)) }
}

/// Without its gate, a ReplicaSet would make up for each pod that has yet to move to it, or has left it.
fn of_the_gates(cx: &Context) -> Progress<Option<Blocker>> {
    let writes = replica_sets::gatings(cx)?;
    cx.view.prefetch(writes.iter().cloned().map(Query::DryRun))?;
    for write in writes {
        let Some(admitted) = cx.view.as_admitted(write.clone())? else { continue };
        let mut fields = match write.is_creation() {
            true => differences(
                &Object::verbatim(write.kind, write.at("").clone()).plain_template(),
                &admitted.plain_template(),
            ),
            false => {
                Vec::from_iter((!replica_sets::is_gated(admitted)).then(|| "spec.priorityClassName".into()))
            }
        };
        fields.truncate(MOST_NAMED);
        if !fields.is_empty() {
            return Ok(Some(Reason::TemplateWouldChange.because(format!(
                "admission would change {} in the pod template of ReplicaSet {}, which would then start pods of its own. Exempt ReplicaSets from the mutating webhook or policy, or use strategy RollingUpdate.",
                fields.join(", "),
                write.name
            ))));
        }
    }
    Ok(None)
}

fn of_the_successor(cx: &Context) -> Progress<Option<Blocker>> {
    let Some(target) = cx.snapshot.targets.first() else { return Ok(None) };
    // Under its own name, which is taken, a dry run would get no object back.
    let (mut sent, alias) = (successor(cx.snapshot, 0, target), cx.name_for(&target.name, "rehearsal"));
    sent.set("/metadata/name", alias.as_str());
    let Some(admitted) = cx.view.as_admitted(Write::create(sent.clone()))? else {
        return Ok(None);
    };
    if !cx.snapshot.stateful_set.iter().all(|change| change.is_met_by(admitted)) {
        return Ok(Some(Reason::TemplateWouldChange.because(format!(
            "admission would change what spec.statefulSet asks for when {} is created again. Ask for what the mutating webhook or policy makes of it, or exempt it.",
            cx.snapshot.source
        ))));
    }
    let template =
        admitted.plain_template().to_string().replace(&alias, &target.name).parse().unwrap_or_default();
    let mut fields = differences(&sent.plain_template(), &template);
    fields.truncate(MOST_NAMED);
    let source = &cx.snapshot.source;
    Ok((!fields.is_empty()).then(|| {
        Reason::TemplateWouldChange.because(format!(
            "admission would change {} in the pod template when {source} is created again, and every pod would restart. Make that change to {source} first, or exempt it from the mutating webhook or policy.",
            fields.join(", ")
        ))
    }))
}
