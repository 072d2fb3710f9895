//! A namespace's own entries of the webhook configuration. A webhook on pods is too costly to have everywhere, so a
//! namespace has one only while it has a pin.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::brake;
use super::record::Record;
use super::state::pinned;
use crate::engine::{Progress, Query, View, Write, apply};
use crate::object::{Kind, Object};
use crate::workload::WORKLOADS;

/// Enough for a policy to wait for the network and switch to its label.
pub const TIMEOUT_SECONDS: u64 = 10;

fn configuration<'a>(view: &'a View, name: &str) -> Progress<Option<&'a Object>> {
    Ok(view.if_allowed(Query::Get(Kind::MutatingWebhookConfiguration, name.into()))?.and_then(<[_]>::first))
}

fn has_pins(view: &View) -> Progress<bool> {
    Ok(!view.list(view.records(), Record::any())?.is_empty())
}

/// Adds the namespace's entry to the webhook configuration of this name, or removes it.
pub fn watch_while_pinned(view: &View, name: &str, namespace: &str) -> Progress {
    if !has_pins(view)? {
        return let_go_unless_pinned(view, name, namespace);
    }
    apply(configuration(view, name)?.and_then(|one| with(one, hook(one, namespace)?)))
}

/// The brake too, which goes by the pins that are stored, and so can't be made during their admission.
pub fn watch_and_brake(view: &View, name: &str, namespace: &str) -> Progress {
    watch_while_pinned(view, name, namespace)?;
    let Some(configuration) = configuration(view, name)? else { return Ok(()) };
    let ([_, brakes_name], Some(pods)) = (hook_names(namespace), hook(configuration, namespace)) else {
        return Ok(());
    };
    match brake::hook(view, &brakes_name, pods)? {
        Some(brake) => apply(with(configuration, brake)),
        None => lift_brake(view, name, namespace),
    }
}

/// Whether a record is ahead of its pin, or has outlived it.
pub fn is_changing(view: &View) -> Progress<bool> {
    Ok(pinned(view)?.len() < view.list(view.records(), Record::any())?.len())
}

pub fn let_go_unless_pinned(view: &View, name: &str, namespace: &str) -> Progress {
    let configuration = if has_pins(view)? { None } else { configuration(view, name)? };
    let Some(removal) = configuration.and_then(|one| removal(one, namespace)) else { return Ok(()) };
    view.confirm("the end of the webhook on pods")?;
    apply([removal])
}

pub type Upkeep = fn(&View, &str, &str) -> Progress;

const NAME_PREFIXES: [&str; 2] = ["pods.", brake::NAME_PREFIX];

fn hook_names(namespace: &str) -> [String; 2] {
    NAME_PREFIXES.map(|prefix| format!("{prefix}{namespace}.reselect.io"))
}

/// The namespaces that the configuration has an entry for.
pub fn watched(configuration: &Object) -> BTreeSet<&str> {
    let names = configuration.items("/webhooks").iter().filter_map(|hook| hook["name"].as_str());
    let rests = names.flat_map(|name| NAME_PREFIXES.map(|prefix| name.strip_prefix(prefix)));
    rests.filter_map(|rest| rest?.strip_suffix(".reselect.io")).collect()
}

/// All namespaces share the list, so each patches only its own entries. Writes of the whole list would
/// conflict, and one could lose to the others until its admission ran out of time.
fn with(configuration: &Object, new: Value) -> Option<Write> {
    let hooks = configuration.items("/webhooks");
    let is_there =
        hooks.iter().any(|hook| ["name", "matchConditions"].iter().all(|field| hook[field] == new[field]));
    let others = hooks.iter().filter(|hook| hook["name"] != new["name"]);
    let order = Vec::from_iter(others.chain([&new]).map(|hook| json!({"name": hook["name"]})));
    let patch = json!({"$setElementOrder/webhooks": order, "webhooks": [new]});
    (!is_there).then(|| Write::by_key(configuration, patch))
}

fn without(configuration: &Object, names: &[String]) -> Option<Write> {
    let is_there = |name: &String| configuration.items("/webhooks").iter().any(|hook| hook["name"] == *name);
    let deletions = Vec::from_iter(names.iter().map(|name| json!({"$patch": "delete", "name": name})));
    names.iter().any(is_there).then(|| Write::by_key(configuration, json!({"webhooks": deletions})))
}

pub fn removal(configuration: &Object, namespace: &str) -> Option<Write> {
    without(configuration, &hook_names(namespace))
}

pub fn lift_brake(view: &View, name: &str, namespace: &str) -> Progress {
    let [_, brake] = hook_names(namespace);
    apply(configuration(view, name)?.and_then(|configuration| without(configuration, &[brake])))
}

/// The namespaces that the configuration of this name has an entry for.
pub fn namespaces(view: &View, name: &str) -> Progress<Vec<String>> {
    Ok(configuration(view, name)?.into_iter().flat_map(watched).map(String::from).collect())
}

fn hook(configuration: &Object, namespace: &str) -> Option<Value> {
    // A certificate that changes meanwhile is published again, to this entry too.
    let ([name, _], client) =
        (hook_names(namespace), &configuration.items("/webhooks").first()?["clientConfig"]);
    let creation = |group, resources: &[&str]| json!({"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": resources});
    Some(json!({
        "name": name,
        "clientConfig": client,
        "admissionReviewVersions": ["v1"],
        "failurePolicy": "Ignore",
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": TIMEOUT_SECONDS,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "matchConditions": [{"name": "not-from-reselect", "expression": "!has(request.options.fieldManager) || request.options.fieldManager != 'reselect'"}],
        "rules": [creation("", &["pods"]), creation("apps", &WORKLOADS.map(Kind::plural))],
    }))
}
