//! With the operator down a pin can miss new pods, so a rollout could take a pinned Service's pods away one by one.
//! This entry of the webhook configuration then refuses the write that would start it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::entry::Carrier;
use super::state::pinned;
use crate::api::keys;
use crate::engine::{Progress, View};
use crate::object::Kind;
use crate::workload::WORKLOADS;

/// Kubernetes' refusal shows only the entry's name, so that has to say what is wrong.
pub const NAME_PREFIX: &str = "a-selector-is-pinned.start-the-operator.";
/// It is called here, after the webhook's own path, and any answer will do.
pub const PATH: &str = "/running";

/// New labels pass, and so does a workload with no ready pod: a selector that is not pinned may be waiting for those.
const ONLY_REPLACES_PODS: &str = "object.spec.template != oldObject.spec.template \
    && object.spec.template.?metadata.?labels == oldObject.spec.template.?metadata.?labels \
    && ['readyReplicas', 'numberReady'].exists(field, oldObject.?status[?field].orValue(0) > 0)";
/// Every namespace's entry has to fit in one object.
const MOST_SELECTORS: usize = 50;

/// An expression for the workloads whose new pods a pin would miss. One on its pods' own labels misses none.
fn concerned(view: &View) -> Progress<Option<String>> {
    let pins = pinned(view)?;
    let entries = pins.iter().flat_map(|(_, pin)| pin.entries.values()).filter(|e| e.carrier != Carrier::Own);
    let selectors = entries.flat_map(|entry| entry.members.iter().chain(entry.wish()));
    let all = BTreeSet::from_iter(selectors.map(|one| &one.match_labels).filter(|terms| !terms.is_empty()));
    let list = json!(Vec::from_iter(all.iter().take(MOST_SELECTORS)));
    let has_term = "object.spec.template.?metadata.?labels[?key] == optional.of(terms[key])";
    Ok((!all.is_empty()).then(|| format!("{list}.exists(terms, terms.all(key, {has_term}))")))
}

/// Made from the namespace's entry for pods, if a pin needs it.
pub(super) fn hook(view: &View, name: &str, mut hook: Value) -> Progress<Option<Value>> {
    let Some(concerned) = concerned(view)? else { return Ok(None) };
    hook["name"] = name.into();
    hook["failurePolicy"] = "Fail".into();
    // Elsewhere nobody may have noticed that the API server can't reach the webhook.
    hook["namespaceSelector"]["matchLabels"][keys::AUTOMATIC] = "enabled".into();
    hook["rules"] = json!([{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": WORKLOADS.map(Kind::plural)}]);
    hook["matchConditions"] = json!([
        hook["matchConditions"][0],
        {"name": "not-opted-out", "expression": format!("object.metadata.?annotations[?'{}'].orValue('') != 'disabled'", keys::AUTOMATIC)},
        {"name": "only-replaces-pods", "expression": ONLY_REPLACES_PODS},
        {"name": "of-a-pin", "expression": concerned},
    ]);
    for pointer in ["/clientConfig/url", "/clientConfig/service/path"] {
        if let Some(Value::String(address)) = hook.pointer_mut(pointer) {
            *address = path_of(address);
        }
    }
    Ok(Some(hook))
}

pub fn path_of(webhook: &str) -> String {
    format!("{}{PATH}", webhook.trim_end_matches('/'))
}
