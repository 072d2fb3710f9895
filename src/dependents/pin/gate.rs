//! With the operator down nothing covers a new pod, so a rollout would take a pinned Service's pods away one by one.
//! This entry of the webhook configuration then refuses the write that would start it.

use serde_json::{Value, json};

use super::entry::{Carrier, Entry};
use super::record::Record;
use super::state::pinned;
use crate::api::keys;
use crate::engine::{Progress, View};
use crate::object::Kind;
use crate::workload::WORKLOADS;

/// Kubernetes' refusal shows only the entry's name, so that has to say what is wrong.
pub const NAME_PREFIX: &str = "a-selector-is-pinned.start-the-operator.";
/// It is called here, after the webhook's own path, and any answer will do.
pub const PATH: &str = "/running";

/// New labels pass, and so does a new workload: a selector that is not pinned may be waiting for those pods.
const ONLY_REPLACES_PODS: &str = "object.spec.template != oldObject.spec.template \
    && object.spec.template.?metadata.?labels == oldObject.spec.template.?metadata.?labels";

/// A pin that stays on its pods' own labels may last for weeks, and covers their replacements by itself.
pub(super) fn is_needed(view: &View) -> Progress<bool> {
    let rests = |entry: &Entry| entry.carrier == Carrier::Own && entry.stay.is_some();
    let resting = pinned(view)?.into_iter().filter(|(_, pin)| pin.entries.values().all(rests));
    Ok(resting.count() < view.list(view.records(), Record::any())?.len())
}

/// Made from the namespace's entry for pods.
pub(super) fn hook(name: &str, mut hook: Value) -> Value {
    hook["name"] = name.into();
    hook["failurePolicy"] = "Fail".into();
    // Elsewhere nobody may have noticed that the API server can't reach the webhook.
    hook["namespaceSelector"]["matchLabels"][keys::AUTOMATIC] = "enabled".into();
    hook["rules"] = json!([{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": WORKLOADS.map(Kind::plural)}]);
    hook["matchConditions"] = json!([
        hook["matchConditions"][0],
        {"name": "not-opted-out", "expression": format!("object.metadata.?annotations[?'{}'].orValue('') != 'disabled'", keys::AUTOMATIC)},
        {"name": "only-replaces-pods", "expression": ONLY_REPLACES_PODS},
    ]);
    for pointer in ["/clientConfig/url", "/clientConfig/service/path"] {
        if let Some(Value::String(address)) = hook.pointer_mut(pointer) {
            *address = path_of(address);
        }
    }
    hook
}

pub fn path_of(webhook: &str) -> String {
    format!("{}{PATH}", webhook.trim_end_matches('/'))
}
