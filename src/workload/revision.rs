//! The ControllerRevisions that hold a StatefulSet's or DaemonSet's history.

use serde_json::json;

use super::{Relabeller, TEMPLATE};
use crate::api::keys::REVISION_HASH;
use crate::labels::Change;
use crate::object::{Kind, LABELS, Object};

/// The same revision under the new labels, with no owner. Name and hash stay, because the running
/// pods refer to them.
pub fn relabelled(revision: &Object, relabeller: &Relabeller, change: &Change) -> Object {
    let mut data = Object::verbatim(revision.kind, revision.at("/data").clone());
    relabeller.relabel(&mut data, change);
    let mut copy = revision.fresh();
    copy.set("/data", data.into_json());
    copy.set(LABELS, json!(change.apply(&revision.labels())));
    copy.set_owners(Vec::new());
    copy
}

/// Whether this revision records the workload's present template.
pub fn is_current(revision: &Object, workload: &Object) -> bool {
    let comparable = |json: &serde_json::Value| {
        let mut template = Object::verbatim(revision.kind, json.clone());
        template.remove("/$patch");
        template.remove("/metadata/creationTimestamp");
        template.into_json()
    };
    comparable(revision.at(&format!("/data{TEMPLATE}"))) == comparable(workload.at(TEMPLATE))
}

/// What the pods of this revision carry as `controller-revision-hash`.
pub fn pod_hash(revision: &Object, kind: Kind) -> &str {
    match kind {
        Kind::DaemonSet => revision.label(REVISION_HASH).unwrap_or_default(),
        _ => revision.name(),
    }
}
