//! With the operator down nothing covers a new pod, so a rollout would take a pinned Service's pods away one by one.
//! This entry of the webhook configuration then refuses the write that would start it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::entry::{Carrier, Entry};
use super::record::Record;
use super::state::pinned;
use crate::api::keys;
use crate::engine::{Progress, View, clock};
use crate::object::Kind;
use crate::workload::WORKLOADS;

/// Kubernetes' refusal shows only the entry's name, so that has to say what is wrong.
pub const NAME_PREFIX: &str = "a-selector-is-pinned.start-the-operator.";
/// It is called here, after the webhook's own path, and any answer will do.
pub const PATH: &str = "/running";
/// Most pins end sooner, and so cost the shared configuration no write to narrow the entry.
const YOUNG_SECONDS: i64 = 10;
/// Every namespace's entry has to fit in one object.
const LONGEST_LIST: usize = 2000;

/// An expression for whether a pin needs the operator for the pods of the workload in `object`.
fn concerns(view: &View) -> Progress<String> {
    let entries = Vec::from_iter(pinned(view)?.into_iter().flat_map(|(_, pin)| pin.entries.into_values()));
    let records = view.list(view.records(), Record::any())?.iter().filter_map(Record::open);
    let latest = records.map(|record| record.began).chain(entries.iter().map(|entry| entry.since)).max();
    let members = |entry: &&Entry| entry.carrier != Carrier::Own;
    let members = entries.iter().filter(members).flat_map(|entry| &entry.members);
    let terms = entries.iter().filter_map(Entry::wish).chain(members).map(|selector| &selector.match_labels);
    let terms = BTreeSet::from_iter(terms);
    let list = json!(terms).to_string();
    let is_young = latest.is_some_and(|time| clock::now().as_second() < time.saturating_add(YOUNG_SECONDS));
    Ok(if is_young || list.len() > LONGEST_LIST || terms.iter().any(|terms| terms.is_empty()) {
        "true".into()
    } else if terms.is_empty() {
        "false".into()
    } else {
        format!(
            "{list}.exists(terms, terms.all(key, object.spec.template.?metadata.?labels[?key] == optional.of(terms[key])))"
        )
    })
}

/// Made from the namespace's entry for pods.
pub(super) fn hook(view: &View, name: &str, mut hook: Value) -> Progress<Value> {
    hook["name"] = name.into();
    hook["failurePolicy"] = "Fail".into();
    hook["rules"] = json!([{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": WORKLOADS.map(Kind::plural)}]);
    hook["matchConditions"] = json!([
        hook["matchConditions"][0],
        {"name": "not-opted-out", "expression": format!("object.metadata.?annotations[?'{}'].orValue('') != 'disabled'", keys::AUTOMATIC)},
        {"name": "makes-new-pods", "expression": "oldObject == null || object.spec.template != oldObject.spec.template"},
        {"name": "for-a-pin", "expression": concerns(view)?},
    ]);
    for pointer in ["/clientConfig/url", "/clientConfig/service/path"] {
        if let Some(Value::String(address)) = hook.pointer_mut(pointer) {
            *address = path_of(address);
        }
    }
    Ok(hook)
}

pub fn path_of(webhook: &str) -> String {
    format!("{}{PATH}", webhook.trim_end_matches('/'))
}
