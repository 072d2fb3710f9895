//! HorizontalPodAutoscalers, which follow a name and not a selector. One would undo each step down,
//! even with scaling disabled, so it points at a missing name until the targets exist.

use super::context::Context;
use super::halt::apply_then;
use super::snapshot::{Dependent, Snapshot, Target};
use super::{Blocker, Note, Progress, Write, apply};
use crate::api::{DependentAction, PlannedDependent, Reason};
use crate::object::{Kind, Object, managed_fields};

const TARGET: &str = "/spec/scaleTargetRef/name";
const BOUNDS: [&str; 2] = ["/spec/minReplicas", "/spec/maxReplicas"];

/// In place and under the same name, an autoscaler can go on writing to the workload throughout.
pub fn are_affected(snapshot: &Snapshot) -> bool {
    snapshot.is_rolling() || !snapshot.keeps_name()
}

fn frozen_name(cx: &Context) -> String {
    format!("reselect-frozen-{}", cx.token)
}

/// Those that scale the source.
pub fn attached<'a>(cx: &Context<'a>) -> Progress<Vec<&'a Object>> {
    let source = &cx.snapshot.source;
    let scales_source = |hpa: &&Object| {
        hpa.text("/spec/scaleTargetRef/kind") == source.kind.name() && hpa.text(TARGET) == source.name()
    };
    let outlines = cx.view.outlines(Kind::HorizontalPodAutoscaler)?.iter();
    let identities: Vec<_> = outlines.filter(scales_source).map(Into::into).collect();
    cx.find_all(identities.iter())
}

pub fn planned(cx: &Context, hpa: &Object) -> PlannedDependent {
    let action = cx.spec.dependent_policy.autoscalers;
    let change = match cx.snapshot.targets.as_slice() {
        _ if action != DependentAction::Update => "left as it is".into(),
        [only] => format!("suspended, then scales {}", only.name),
        targets => format!("suspended, then split into {}", targets.len()),
    };
    PlannedDependent { kind: hpa.kind.to_string(), name: hpa.name().into(), action, change }
}

pub fn blocker(hpa: &Object) -> Blocker {
    Reason::DependentBlocked.because(format!(
        "{hpa} scales this workload and would have to be suspended. Set spec.dependentPolicy.autoscalers to Update, or use strategy InPlace under the same name."
    ))
}

pub fn freeze_write(cx: &Context, hpa: &Object) -> Option<Write> {
    Write::edit(hpa, |hpa| hpa.set(TARGET, frozen_name(cx)))
}

pub fn freeze(cx: &Context) -> Progress {
    let attached = match cx.spec.dependent_policy.autoscalers {
        DependentAction::Ignore => return Ok(()),
        DependentAction::Block => {
            return attached(cx)?.first().map_or(Ok(()), |hpa| Err(blocker(hpa).into()));
        }
        DependentAction::Update => attached(cx)?,
    };
    cx.amend(|snapshot| {
        for hpa in &attached {
            if snapshot.dependents.iter().all(|known| known.identity.uid != hpa.uid()) {
                let managed_fields = hpa.items(managed_fields::POINTER).to_vec();
                snapshot.dependents.push(Dependent {
                    identity: (*hpa).into(),
                    managed_fields,
                    edits: Vec::new(),
                });
            }
        }
    })?;
    attached.iter().try_for_each(|hpa| cx.may_take_over(hpa, TARGET))?;
    apply_then(attached.iter().filter_map(|hpa| freeze_write(cx, hpa)), Some(Note::Contended))
}

fn frozen<'a>(cx: &Context<'a>) -> Progress<Vec<&'a Object>> {
    let known = cx.snapshot.dependents.iter().map(|d| &d.identity);
    let mut found = cx.find_all(known.filter(|identity| identity.kind == Kind::HorizontalPodAutoscaler))?;
    found.retain(|hpa| hpa.text(TARGET) == frozen_name(cx));
    Ok(found)
}

pub fn twin_name(cx: &Context, hpa: &Object, target: &Target) -> String {
    match hpa.name() == cx.snapshot.source.name() && hpa.name() != target.name {
        true => target.name.clone(),
        false => cx.name_for(&target.name, hpa.name()),
    }
}

/// Points the autoscaler at a target, with that target's share of the bounds.
fn aim(cx: &Context, hpa: &mut Object, index: usize, target: &Target) {
    let share = |total: i64| cx.snapshot.shares(total).get(index).copied().unwrap_or_default();
    let [least, most] = BOUNDS.map(|bound| hpa.count(bound));
    let least = share(least).max(least.min(1));
    hpa.set(BOUNDS[0], least);
    hpa.set(BOUNDS[1], share(most).max(least).max(1));
    hpa.set(TARGET, target.name.as_str());
}

/// The original goes last, because the other shards' bounds are worked out from its own.
pub fn thaw(cx: &Context) -> Progress {
    let heir = cx.snapshot.heir();
    for hpa in frozen(cx)? {
        let present = cx.view.outlines(Kind::HorizontalPodAutoscaler)?;
        let targets = || cx.snapshot.targets.iter().enumerate();
        let unserved =
            targets().filter(|(i, t)| *i != heir && present.iter().all(|other| other.text(TARGET) != t.name));
        apply(unserved.map(|(index, target)| {
            let mut twin = super::handover::renamed(hpa.fresh(), &twin_name(cx, hpa, target));
            twin.set_owners(Vec::new());
            aim(cx, &mut twin, index, target);
            Write::create(twin)
        }))?;
        apply(
            targets()
                .nth(heir)
                .and_then(|(index, target)| Write::edit(hpa, |hpa| aim(cx, hpa, index, target))),
        )?;
    }
    Ok(())
}

pub fn restore(cx: &Context) -> Progress {
    let frozen = frozen(cx)?.into_iter();
    apply(frozen.filter_map(|hpa| Write::edit(hpa, |hpa| hpa.set(TARGET, cx.snapshot.source.name()))))
}
