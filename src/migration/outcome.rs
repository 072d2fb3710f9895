//! The Deployments and autoscalers that a migration ends with, as manifests.

use super::autoscalers;
use super::context::Context;
use super::handover::successor;
use super::state::{Input, Snapshot};
use crate::api::keys;
use crate::dependents::kinds::{Scaler, installed};
use crate::engine::{Progress, Query, View, together};
use crate::object::{ANNOTATIONS, Object};

/// Without what the cluster, a deploy tool's bookkeeping or we have added.
fn as_manifest(object: &Object) -> Object {
    let mut manifest = object.fresh();
    manifest.set_owners(Vec::new());
    manifest.remove("/spec/template/metadata/creationTimestamp");
    [keys::REVISION, keys::LAST_APPLIED].iter().for_each(|key| manifest.set_annotation(key, None));
    if manifest.at(ANNOTATIONS).as_object().is_some_and(|annotations| annotations.is_empty()) {
        manifest.remove(ANNOTATIONS);
    }
    manifest
}

/// The live Deployments of these names, and whatever scales them.
fn as_they_are(view: &View, snapshot: &Snapshot, names: Vec<&String>) -> Progress<Vec<Object>> {
    let found = together(names.into_iter().map(|name| view.get(snapshot.source.kind, name)))?;
    let mut objects = Vec::from_iter(found.iter().flatten().copied().cloned());
    for kind in installed::kinds(view.directory()?) {
        let Some(scaler) = Scaler::of(kind.kind).filter(|_| kind.can_follow()) else { continue };
        for outline in view.if_allowed(Query::Outlines(kind.kind))?.unwrap_or_default() {
            if outline.controller().is_none()
                && found.iter().flatten().any(|shard| scaler.names(outline, shard))
            {
                objects.extend(view.find(&outline.into())?.cloned());
            }
        }
    }
    Ok(objects)
}

/// For one that has not started, from the snapshot that preflight took.
pub fn manifests(input: &Input, view: &View, snapshot: &Snapshot) -> Progress<Vec<Object>> {
    let mut objects = match snapshot.strategy {
        None => as_they_are(view, snapshot, snapshot.targets.iter().map(|target| &target.name).collect())?,
        Some(_) => {
            as_they_are(view, snapshot, snapshot.untouched().iter().map(|shard| &shard.name).collect())?
        }
    };
    if snapshot.strategy.is_some() {
        let (scalers, mut snapshot) =
            (autoscalers::survey(&Context::new(input, view, snapshot))?.following, snapshot.clone());
        autoscalers::take_in(&mut snapshot, &scalers);
        let cx = Context::new(input, view, &snapshot);
        objects.extend(
            snapshot.targets.iter().enumerate().map(|(index, target)| successor(&snapshot, index, target)),
        );
        objects
            .extend(scalers.iter().filter_map(|(scaler, object)| autoscalers::thawed(&cx, scaler, object)));
        objects.extend(autoscalers::copies(&cx, &scalers)?);
    }
    objects.sort_by_key(|object| (object.kind.name(), object.name().len(), object.name().to_string()));
    Ok(objects.iter().map(as_manifest).collect())
}
