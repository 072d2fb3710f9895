//! Which namespaces' pods one selector of an object applies to.

use serde_json::Value;

use crate::api::{Reach, SelectorField};
use crate::labels::{Operator, Requirement, Selector};
use crate::object::Object;
use crate::object::json::items;
use crate::object::path::{Path, Place};

pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// The value at another of the rule's paths, in the same list items.
pub(super) fn beside<'a>(object: &'a Object, place: &Place, path: &Option<String>) -> &'a Value {
    let pointer = path.as_ref().and_then(|text| text.parse::<Path>().ok()?.beside(place));
    pointer.map_or(&Value::Null, |pointer| object.at(&pointer))
}

fn named(name: &str) -> Selector {
    Selector::label(NAMESPACE_NAME, name)
}

fn by_names(names: &Value) -> Option<Selector> {
    let listed =
        items(names, "/matchNames").iter().chain(items(names, "")).chain([names]).filter_map(Value::as_str);
    let term =
        Requirement::new(NAMESPACE_NAME, Operator::In, listed.filter(|n| !n.is_empty()).map(String::from));
    // A pattern is not read.
    if names["any"] == true || term.values.iter().any(|name| name.contains(['*', '?', '['])) {
        return Some(Selector::everything());
    }
    (!term.values.is_empty()).then(|| Selector { match_expressions: vec![term], ..Selector::default() })
}

/// The Service that a host name stands for, and its namespace unless that is the object's own.
pub(super) fn service_of(host: &str) -> Option<(&str, Option<&str>)> {
    match Vec::from_iter(host.split('.')).as_slice() {
        [name] => Some((*name, None)),
        [name, namespace, "svc", ..] => Some((*name, Some(*namespace))),
        _ => None,
    }
    .filter(|(name, _)| !name.is_empty() && !name.starts_with('*'))
}

/// A selector of namespaces. `by_keys` is what the selector's own keys say of them, which counts
/// only for a peer or where it reaches all.
pub(super) fn namespaces(
    object: &Object,
    field: &SelectorField,
    place: &Place,
    by_keys: Selector,
) -> Selector {
    let host = beside(object, place, &field.host).as_str().unwrap_or_default();
    let by_selector = match beside(object, place, &field.namespace_selector) {
        // An expression, which is not read.
        Value::String(text) => (!text.is_empty()).then(Selector::everything),
        selector => Selector::read(selector),
    };
    let is_everywhere = field.reach != Reach::Namespace
        || !object.kind.is_namespaced()
        || field.root_namespace.as_deref() == Some(object.namespace())
        || host.starts_with('*');
    by_selector
        .or_else(|| by_names(beside(object, place, &field.namespace_names)))
        .or((!by_keys.is_empty() && (field.alternatives || is_everywhere)).then_some(by_keys))
        .or_else(|| service_of(host)?.1.map(named))
        .unwrap_or_else(|| if is_everywhere { Selector::everything() } else { named(object.namespace()) })
}
