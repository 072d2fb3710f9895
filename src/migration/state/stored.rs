//! The snapshot in the cluster.
//!
//! It lives in a ControllerRevision, which is immutable and which the `edit` role can't write, or else in a ConfigMap. Status
//! names it by UID and hash, so a changed snapshot is a new object with the next revision number. The
//! first is named after the workload, which makes it the lock that keeps a second migration out. The other
//! sources of a merge each get an empty one.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::snapshot::Snapshot;
use crate::api::{Reason, SnapshotRef, WorkloadRef, keys};
use crate::dependents::pin::Mover;
pub use crate::engine::token;
use crate::engine::{Blocker, Progress, Propagation, Store, View, Write, apply};
use crate::labels::Selector;
use crate::object::{Object, RESOURCE_VERSION, derived_name, digest, folded};

/// Each format only adds fields, which the earlier ones are read without.
const VERSION: u32 = 4;
const TEXT: &str = "/data/snapshot";
const ENCODING: &str = "/data/encoding";
/// A larger one is compressed. With its field managers and in base64, it could be more than etcd takes.
const MOST_PLAIN_BYTES: usize = 256 << 10;
const MOST_BYTES: u64 = 64 << 20;
const NUMBER: &str = "/revision";

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    snapshot: T,
}

pub fn lock_name(workload: &WorkloadRef) -> String {
    derived_name(&format!("reselect-{}", workload.name), &digest(&workload.to_string(), 10))
}

pub fn number(stored: &Object) -> i64 {
    stored.count(NUMBER)
}

/// Of its JSON, as far as that is known without opening it.
pub fn least_bytes(stored: &Object) -> usize {
    if stored.text(ENCODING).is_empty() { stored.text(TEXT).len() / 4 * 3 } else { MOST_PLAIN_BYTES }
}

/// The record for a migration's snapshot of this number, from 1.
pub fn object(
    store: Store,
    snapshot: &Snapshot,
    workload: &WorkloadRef,
    migration: &Object,
    number: i64,
) -> Object {
    let (plain, mut packed) = (folded::encode(&json!(Envelope { version: VERSION, snapshot })), Vec::new());
    let is_packed = plain.len() > MOST_PLAIN_BYTES
        && GzEncoder::new(plain.as_bytes(), Compression::default()).read_to_end(&mut packed).is_ok();
    let text = BASE64_STANDARD.encode(if is_packed { &packed } else { plain.as_bytes() });
    let name = match (number, lock_name(workload)) {
        (1, lock) => lock,
        (_, lock) => format!("{lock}-{}", digest(&format!("{number}/{text}"), 8)),
    };
    let mut object = Object::named(store.records(), &name);
    object.set_label(keys::MIGRATION, Some(&token(migration.uid())));
    object.set_annotation(keys::MIGRATION_NAME, Some(migration.name()));
    object.set(NUMBER, number);
    object.set(TEXT, text);
    object.set(ENCODING, is_packed.then_some("gzip"));
    object
}

/// The lock on another source, made like the one that the migration has already.
pub fn lock_like(held: &Object, workload: &WorkloadRef) -> Object {
    let mut lock = held.fresh();
    lock.set("/metadata/name", lock_name(workload));
    lock.remove(TEXT);
    lock.remove(ENCODING);
    lock
}

pub fn reference(stored: &Object) -> SnapshotRef {
    SnapshotRef { name: stored.name().into(), uid: stored.uid().into(), hash: digest(stored.text(TEXT), 64) }
}

/// The error completes "the record ...".
fn decode(stored: &Object) -> Result<Snapshot, String> {
    let damaged = |e: &dyn std::error::Error| format!("is damaged: {e}");
    let mut bytes = BASE64_STANDARD.decode(stored.text(TEXT)).map_err(|e| damaged(&e))?;
    if stored.text(ENCODING) == "gzip" {
        let packed = std::mem::take(&mut bytes);
        GzDecoder::new(packed.as_slice())
            .take(MOST_BYTES)
            .read_to_end(&mut bytes)
            .map_err(|e| damaged(&e))?;
    }
    let json = folded::parse(&String::from_utf8(bytes).map_err(|e| damaged(&e))?);
    let envelope: Envelope<Value> = json.and_then(serde_json::from_value).map_err(|e| damaged(&e))?;
    if !(1..=VERSION).contains(&envelope.version) {
        return Err(format!("has format {}, which needs a newer reselect", envelope.version));
    }
    serde_json::from_value(envelope.snapshot).map_err(|e| damaged(&e))
}

/// Opens the stored snapshot if it is the very one that status names, and is this migration's.
pub fn open(
    store: Store,
    stored: Option<&Object>,
    named: &SnapshotRef,
    token: &str,
) -> Result<Snapshot, Blocker> {
    let opened = match stored {
        None => Err("has this migration's snapshot and is gone".into()),
        Some(stored) if reference(stored) == *named && stored.label(keys::MIGRATION) == Some(token) => {
            decode(stored)
        }
        Some(_) => Err("is not the snapshot that this migration stored".into()),
    };
    opened.map_err(|why| {
        Reason::SnapshotUnusable.because(format!(
            "{} {} {why}. The pods are left as they are; see \"Finishing by hand\" in the troubleshooting guide.",
            store.records(),
            named.name
        ))
    })
}

fn snapshots(view: &View, selector: Selector) -> Progress<impl Iterator<Item = &Object>> {
    let labelled = view.list(view.records(), selector)?.iter();
    Ok(labelled.filter(|revision| {
        revision.annotation(keys::MIGRATION_NAME).is_some() && !revision.text(TEXT).is_empty()
    }))
}

/// The snapshots of the namespace's other migrations, opened one at a time. `None` for one that can't be read.
pub fn of_others(view: &View, token: &str) -> Progress<impl Iterator<Item = Option<Snapshot>>> {
    let all = snapshots(view, Selector::having(keys::MIGRATION))?;
    Ok(all
        .filter(move |stored| stored.label(keys::MIGRATION) != Some(token))
        .map(|stored| decode(stored).ok()))
}

/// The migrations that have started and not ended, once for each of their snapshots.
pub fn movers(view: &View) -> Progress<Vec<Mover>> {
    let mut movers = Vec::new();
    for stored in snapshots(view, Selector::having(keys::MIGRATION))? {
        let (Ok(snapshot), Some(token)) = (decode(stored), stored.label(keys::MIGRATION)) else { continue };
        let bridge_key = if snapshot.bridge_hash.is_some() { keys::POD_TEMPLATE_HASH } else { keys::BRIDGE };
        movers.extend(snapshot.sources().enumerate().map(|(index, source)| Mover {
            token: token.into(),
            selector: source.selector(),
            changes: snapshot.relabeller(index).changes,
            bridge_key,
            bridged: snapshot.dependents.clone(),
        }));
    }
    Ok(movers)
}

/// The snapshots that other migrations stored before this one took its lock, each with its object.
pub fn of_earlier<'a>(view: &'a View, token: &str) -> Progress<Vec<(&'a Object, Snapshot)>> {
    // A snapshot is never changed, so its version tells the order of creation.
    let version = |stored: &Object| stored.text(RESOURCE_VERSION).parse::<u128>().unwrap_or_default();
    let all = snapshots(view, Selector::having(keys::MIGRATION))?;
    let (ours, theirs): (Vec<_>, Vec<_>) =
        all.partition(|stored| stored.label(keys::MIGRATION) == Some(token));
    let locked = ours.into_iter().map(version).min().unwrap_or(u128::MAX);
    let earlier = theirs.into_iter().filter(|stored| version(stored) < locked);
    Ok(earlier.filter_map(|stored| Some((stored, decode(stored).ok()?))).collect())
}

/// Deletes the snapshots that status will never name again, now that it names `current`. One with a
/// higher number may be another operator's next.
pub fn prune(view: &View, token: &str, workload: &WorkloadRef, current: &Object) -> Progress {
    let spent = snapshots(view, Selector::label(keys::MIGRATION, token))?.filter(|other| {
        let is_needed = other.name() == lock_name(workload) || other.uid() == current.uid();
        !is_needed && !other.is_deleting() && number(other) <= number(current)
    });
    apply(spent.map(|stored| Write::delete(stored, Propagation::Background)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::memory::Memory;
    use crate::migration::testing::{Story, stored};
    use crate::object::Kind;

    #[test]
    fn pruning_spares_the_lock_the_current_snapshot_and_any_later_one() {
        let story = Story::in_place("app=site");
        let [lock, spent, current, later] = [1, 2, 3, 4].map(|number| stored(&story, "mine", number));
        let rival = current.clone().with(json!({"metadata": {"name": "rival", "uid": "rival"}}));
        let cluster = Memory::of([lock, spent.clone(), current.clone(), later, rival]);
        let token = current.label(keys::MIGRATION).unwrap();
        assert_eq!(
            cluster.outcome(|view| prune(view, token, &story.spec.workload_ref, &current)),
            format!("delete {spent}, delete ControllerRevision rival")
        );
    }

    #[test]
    fn the_snapshot_of_a_workload_as_large_as_etcd_takes_is_smaller_and_opens_whole() {
        let Story { mut snapshot, spec, .. } = Story::in_place("app=site");
        let settings = (0..35_000).map(|n| json!({"name": format!("SETTING_{n}"), "value": "value"}));
        snapshot.source.set("/spec/template/spec/containers", json!([{"env": Value::from_iter(settings)}]));
        *snapshot.source.json_mut() = folded::refolded(snapshot.source.json().clone());
        let migration = crate::engine::memory::object(Kind::SelectorMigration, "web", "", json!({}));
        let stored = object(Store::default(), &snapshot, &spec.workload_ref, &migration, 1);
        assert!(stored.json().to_string().len() < 1 << 20);
        assert!(decode(&stored) == Ok(snapshot));
    }
}
