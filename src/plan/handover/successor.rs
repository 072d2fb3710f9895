//! What the workload looks like after the migration.

use serde_json::json;

use crate::api::keys;
use crate::object::{ANNOTATIONS, Kind, LABELS, Object, json, managed_fields};
use crate::plan::context::Context;
use crate::plan::rolling;
use crate::plan::snapshot::{Snapshot, Target};
use crate::workload::{PAUSED, REPLICAS};

/// Labels and annotations by which a deployment tool claims an object, and may prune it.
const OWNERSHIP_MARKS: [&str; 10] = [
    "app.kubernetes.io/managed-by",
    "helm.sh/",
    "meta.helm.sh/",
    "kubectl.kubernetes.io/last-applied-configuration",
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "kapp.k14s.io/",
    "config.k8s.io/",
];

/// The live source without our edits and without what changes by itself.
pub fn as_wished(cx: &Context, source: &Object) -> Object {
    let mut wished = source.fresh();
    wished.set("/metadata/uid", source.uid());
    wished.set_template_label(keys::BRIDGE, None);
    if cx.paused_by_us(source) {
        wished.remove(PAUSED);
    }
    if cx.snapshot.is_rolling() {
        wished.set(REPLICAS, rolling::wanted(cx, source));
    }
    let mut entries = managed_fields::given_back(source, cx.snapshot.source.items(managed_fields::POINTER));
    entries.retain(|entry| entry["subresource"] != "status");
    entries.sort_by_key(|entry| ["manager", "operation", "subresource"].map(|key| entry[key].to_string()));
    wished.set(managed_fields::POINTER, entries);
    wished
}

/// A copy under a name that no manifest knows yet, so no tool may take it for its own.
pub fn renamed(mut object: Object, name: &str) -> Object {
    object.set("/metadata/name", name);
    for map in [LABELS, ANNOTATIONS] {
        json::retain_keys(&mut object.json, map, |key| {
            !OWNERSHIP_MARKS.iter().any(|mark| key.starts_with(mark))
        });
    }
    object
}

/// The final object of one target.
pub fn successor(snapshot: &Snapshot, index: usize, target: &Target) -> Object {
    let source = &snapshot.source;
    let mut object = source.fresh();
    if target.name != source.name() {
        object = renamed(object, &target.name);
    }
    // Without it, one that the user deleted before we recorded it would look as if it never was.
    object.set_finalizer(keys::SWAP_FINALIZER, true);
    object.set_selector(&target.change.selector);
    snapshot.relabeller().relabel(&mut object, &target.change);
    if source.kind != Kind::DaemonSet {
        object.set(REPLICAS, json!(snapshot.shares(source.replicas()).get(index)));
    }
    if !snapshot.may_block_owners {
        let mut owners = object.owners();
        owners.iter_mut().for_each(|owner| owner.block_owner_deletion = None);
        object.set_owners(owners);
    }
    object
}
