//! Gives the source's children an owner for as long as they have no controller, so that nothing prunes them.
//!
//! An anchor also keeps a child from the garbage collector. So there are anchors only while the source or its
//! successor has a finalizer of ours, and a user's delete is seen before it can end.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{canary, revisioned};
use crate::api::keys::BRIDGE;
use crate::engine::{Progress, Write, apply};
use crate::migration::context::Context;
use crate::migration::selectors;
use crate::object::{Kind, Object, Pod};
use crate::workload::parking::{anchor_for, is_anchor, is_anchor_or_parking};

/// What the hand-over leaves without a controller.
struct Children<'a> {
    objects: Vec<&'a Object>,
    pods: Vec<&'a Pod>,
}

fn children<'a>(cx: &Context<'a>) -> Progress<Children<'a>> {
    let mut objects = cx.view.find_all(cx.snapshot.owned.iter().map(|(identity, _)| identity))?;
    let mut pods = Vec::new();
    if cx.snapshot.is_deployment() {
        objects.extend(cx.marked_sets()?);
    } else {
        objects.extend(revisioned::present(cx)?);
        pods = cx.source_pods()?;
    }
    Ok(Children { objects, pods })
}

fn anchor_of(pod: &Pod) -> Option<&OwnerReference> {
    pod.owners.iter().find(|owner| is_anchor(owner))
}

/// The writes that anchor whatever is not anchored yet.
pub fn castings(cx: &Context) -> Progress<Vec<Write>> {
    if !cx.snapshot.anchored {
        return Ok(Vec::new());
    }
    let (Children { objects, pods }, namespace) = (children(cx)?, cx.namespace_object()?);
    let cast = |pod: &Pod| {
        // It saves the patch that would follow.
        let mut labels = pod.labels.clone();
        labels.extend(cx.snapshot.bridged.then(|| (BRIDGE.into(), cx.token.into())));
        Write::pod_with_owners(pod, &labels, None, Some(anchor_for(pod, &pod.labels, namespace)?))
    };
    let mut writes: Vec<_> = pods.into_iter().filter_map(cast).collect();
    for write in
        objects.into_iter().filter_map(|object| Write::edit(object, |object| object.anchor(namespace)))
    {
        if may_change_owners(cx, &write)? {
            writes.push(write);
        }
    }
    Ok(writes)
}

/// Some clusters take a change of owner for a deletion, which we may not do to a volume claim.
pub(super) fn may_change_owners(cx: &Context, write: &Write) -> Progress<bool> {
    Ok(write.kind != Kind::PersistentVolumeClaim
        || cx.view.dry_run(write)?.is_none_or(|refusal| refusal.code != 403))
}

fn lift_where(cx: &Context, is_due: fn(bool) -> bool) -> Progress {
    let Children { objects, pods } = children(cx)?;
    let objects = objects.into_iter().filter(|object| is_due(object.controller().is_some()));
    let pods = pods.into_iter().filter(|pod| is_due(pod.controller().is_some()));
    let pods: Vec<_> = pods.filter(|pod| anchor_of(pod).is_some()).collect();
    let is_bridge_needed = !pods.is_empty() && selectors::is_any_refused(cx)?;
    let unanchor = |pod: &Pod| {
        let mut labels = pod.labels.clone();
        labels.retain(|key, _| key != BRIDGE || is_bridge_needed);
        Write::pod_with_owners(pod, &labels, Some(anchor_of(pod)?), None)
    };
    apply(
        objects
            .filter_map(|object| Write::edit(object, Object::unanchor))
            .chain(pods.into_iter().filter_map(unanchor)),
    )
}

pub fn lift_from_adopted(cx: &Context) -> Progress {
    lift_where(cx, |is_controlled| is_controlled)
}

pub fn lift(cx: &Context) -> Progress {
    lift_where(cx, |_| true)
}

/// A delete in the foreground only disowns a child that has another owner. This gives the child back, to go
/// with the source. A volume claim is never sent that way by us.
pub fn pass_on_deletion(cx: &Context, source: &Object) -> Progress {
    if !canary::has_cascaded(cx, source)? {
        return Ok(());
    }
    let Children { objects, pods } = children(cx)?;
    let objects = objects.into_iter().filter(|object| {
        let is_disowned =
            !object.is_owned_by(source.uid()) && object.owners().iter().any(is_anchor_or_parking);
        let owned = cx.snapshot.owned.iter().find(|(identity, _)| identity.uid == object.uid());
        let former = owned.map_or(cx.snapshot.source_at(cx.source_of(object)).uid(), |(_, owner)| &owner.uid);
        is_disowned
            && former == source.uid()
            && object.kind != Kind::PersistentVolumeClaim
            && cx.target_of(object).is_none()
    });
    let owner = |kind| if kind == Kind::ReplicaSet { source.as_controller() } else { source.as_owner() };
    let give_back = |object: &mut Object| object.replace_owners(is_anchor_or_parking, [owner(object.kind)]);
    let pods = pods.into_iter().filter(|pod| pod.controller().is_none()).filter_map(|pod| {
        Write::pod_with_owners(pod, &pod.labels, Some(anchor_of(pod)?), Some(source.as_owner()))
    });
    apply(objects.filter_map(|object| Write::edit(object, give_back)).chain(pods))
}
