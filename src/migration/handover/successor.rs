//! What the workload looks like after the migration.

use serde_json::json;

use crate::api::keys;
use crate::migration::context::Context;
use crate::migration::state::{Snapshot, Target};
use crate::object::{Kind, Object, managed_fields};
use crate::workload::{PAUSED, REPLICAS};

/// The snapshot with these sources as they are now and, for a merge in place, these as their running ReplicaSets.
pub fn brought_up_to_date(cx: &Context, sources: &[&Object], running: &[&Object]) -> Snapshot {
    let mut snapshot = cx.snapshot.clone();
    for stored in snapshot.sources_mut() {
        if let Some(live) = sources.iter().find(|live| live.uid() == stored.uid()) {
            *stored = as_written(cx, live);
        }
    }
    if let Some(merge) = snapshot.merge.as_mut().filter(|_| !running.is_empty()) {
        merge.running_sets = running.iter().map(|set| set.uid().into()).collect();
    }
    snapshot
}

/// The live source without our edits and without what changes by itself.
fn as_written(cx: &Context, source: &Object) -> Object {
    let mut written = source.fresh();
    written.set("/metadata/uid", source.uid());
    written.set_template_label(keys::BRIDGE, None);
    written.set_label(keys::LOCKED, None);
    if cx.paused_by_us(source) {
        written.remove(PAUSED);
    }
    if cx.snapshot.is_rolling() {
        written.set(REPLICAS, cx.wanted_replicas(source));
    }
    let mut entries = managed_fields::given_back(
        source,
        cx.snapshot.source_for(source.name()).items(managed_fields::POINTER),
    );
    entries.retain(|entry| entry["subresource"] != "status");
    entries.sort_by_key(|entry| ["manager", "operation", "subresource"].map(|key| entry[key].to_string()));
    written.set(managed_fields::POINTER, entries);
    written
}

/// The final object of one target.
pub fn successor(snapshot: &Snapshot, index: usize, target: &Target) -> Object {
    let source = snapshot.source_at(target.base);
    let mut object =
        snapshot.stateful_set.as_ref().map_or(source.fresh(), |change| change.applied_to(&source.fresh()));
    if target.name != source.name() {
        let rename = if snapshot.is_named_by_release { Object::renamed_ahead } else { Object::renamed };
        object = rename(object, &target.name);
    }
    // Without it, one that the user deleted before we recorded it would look as if it never was.
    object.set_finalizer(keys::SWAP_FINALIZER, true);
    object.set_selector(&target.change.selector);
    snapshot.relabel(&mut object, target.base, target);
    if source.kind != Kind::DaemonSet {
        object.set(REPLICAS, json!(snapshot.shares(snapshot.total()).get(index)));
    }
    if !snapshot.may_block_owners {
        let mut owners = object.owners();
        owners.iter_mut().for_each(|owner| owner.block_owner_deletion = None);
        object.set_owners(owners);
    }
    object
}
