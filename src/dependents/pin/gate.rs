//! With the operator down nothing covers a new pod, so a rollout would take a pinned Service's pods away one by one.
//! This entry of the webhook configuration then stops the namespace's releases. It stops all of one, because a
//! Service that passed without its workload would be empty.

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

/// A deletion counts, as the creation after it would be refused. Ours and the garbage collector's have
/// preconditions, and a namespace's has no name.
const MOVES_PODS: &str = "object == null ? has(request.name) && !has(request.options.preconditions) : oldObject == null \
    || ['template', 'updateStrategy', 'selector', 'podSelector'].exists(field, object.spec[?field] != oldObject.spec[?field]) \
    || oldObject.spec.?paused.orValue(false) && !object.spec.?paused.orValue(false)";

/// A pin that stays on its pods' own labels may last for weeks, and covers their replacements by itself.
pub(super) fn is_needed(view: &View) -> Progress<bool> {
    let rests = |entry: &Entry| entry.carrier == Carrier::Own && entry.stay.is_some();
    let resting = pinned(view)?.into_iter().filter(|(_, pin)| pin.entries.values().all(rests));
    Ok(resting.count() < view.list(view.records(), Record::any())?.len())
}

/// Made from the namespace's entry for pods.
pub(super) fn hook(name: &str, mut hook: Value) -> Value {
    let dependents = [Kind::Service, Kind::PodDisruptionBudget, Kind::NetworkPolicy];
    let opted_out =
        format!("(object == null ? oldObject : object).metadata.?annotations[?'{}']", keys::AUTOMATIC);
    hook["name"] = name.into();
    hook["failurePolicy"] = "Fail".into();
    // Elsewhere nobody may have noticed that the API server can't reach the webhook.
    hook["namespaceSelector"]["matchLabels"][keys::AUTOMATIC] = "enabled".into();
    hook["rules"] = json!([
        {"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE", "DELETE"], "resources": WORKLOADS.map(Kind::plural)},
        {"apiGroups": ["", "policy", "networking.k8s.io"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": dependents.map(Kind::plural)},
    ]);
    hook["matchConditions"] = json!([
        hook["matchConditions"][0],
        {"name": "not-opted-out", "expression": format!("{opted_out}.orValue('') != 'disabled'")},
        {"name": "moves-pods", "expression": MOVES_PODS},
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
