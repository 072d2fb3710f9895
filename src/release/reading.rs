//! What the API server would refuse in a manifest's selectors and labels, found without asking it.

use serde_json::Value;

use super::overlay::{Manifests, is_of, title};
use super::verdict::{Obstacle, REFUSED};
use crate::api::Format;
use crate::dependents::kinds::{DependentKind, selector_fields};
use crate::labels::{self, Selector};
use crate::object::json::{self, at, child, field};
use crate::object::{Kind, LABELS, Object, SELECTOR, TEMPLATE_LABELS};
use crate::workload::{ROLLING_UPDATE, WORKLOADS};

const LABEL_MAPS: [&str; 3] = [LABELS, TEMPLATE_LABELS, "/spec/jobTemplate/spec/template/metadata/labels"];

struct Fault {
    /// Completes "Deployment web in file:1 ...".
    text: String,
    /// Otherwise the client decides what becomes of it.
    is_refused: bool,
}

/// The pointers to every `matchLabels`, and to the values of every item of `matchExpressions`.
fn selector_parts(value: &Value, pointer: &str, parts: &mut Vec<String>) {
    for (key, inner) in value.as_object().into_iter().flatten().filter(|(_, v)| v.is_object() || v.is_array())
    {
        let pointer = child(pointer, key);
        match (key.as_str(), inner) {
            ("matchLabels", _) => parts.push(pointer),
            ("matchExpressions", Value::Array(terms)) => {
                parts.extend((0..terms.len()).map(|index| format!("{pointer}/{index}/values")))
            }
            _ => selector_parts(inner, &pointer, parts),
        }
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        selector_parts(item, &format!("{pointer}/{index}"), parts);
    }
}

/// Turns each value of the map or list into text, and says which were not.
fn mend_values(manifest: &mut Value, pointer: &str, selects: bool) -> Vec<Fault> {
    let place = field(pointer);
    let values: Vec<_> = match manifest.pointer_mut(pointer) {
        Some(Value::Object(map)) => map.iter_mut().map(|(key, v)| (format!("{key} in {place}"), v)).collect(),
        Some(Value::Array(list)) => {
            list.iter_mut().map(|value| (format!("an item of {place}"), value)).collect()
        }
        _ => Vec::new(),
    };
    let mend = |(what, value): (String, &mut Value)| {
        let (read_as, text) = match &*value {
            Value::Null => (None, String::new()),
            Value::Number(number) => (Some("number"), number.to_string()),
            Value::Bool(truth) => (Some("boolean"), truth.to_string()),
            _ => return None,
        };
        let fault = match read_as {
            Some(read_as) => {
                format!("has a value for {what} that YAML reads as the {read_as} {text}. Put it in quotes")
            }
            None => format!(
                "has no value for {what}, which one client drops and another sends as empty. Give it a value, or remove it"
            ),
        };
        *value = text.into();
        (selects || read_as.is_some()).then_some(Fault { text: fault, is_refused: read_as.is_some() })
    };
    values.into_iter().filter_map(mend).collect()
}

fn unreadable(manifest: &Value, pointer: &str, format: Format, is_built_in: bool) -> Option<String> {
    let mut value = at(manifest, pointer).clone();
    value.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, inner| !inner.is_null()));
    let read = match format {
        _ if value.is_null() => return None,
        Format::Expression => return None,
        Format::Map => serde_json::from_value::<labels::Labels>(value).map(Selector::from),
        Format::LabelSelector => serde_json::from_value(value),
    };
    let why = read.map_or_else(|why| Some(why.to_string()), |read| read.flaw().filter(|_| is_built_in))?;
    Some(format!("has a {} that can't be used: {why}. Correct it", field(pointer)))
}

fn fault_of_workload(workload: &Object) -> Option<String> {
    let (selector, labels) = (workload.selector(), workload.template_labels());
    if selector.is_empty() {
        return Some("has no spec.selector.matchLabels. Give it some of its pod template's labels".into());
    }
    if let Some(key) = selector.keys().find(|key| !selector.admits(key, labels.get(*key))) {
        let has = labels.get(key).map_or(format!("no label {key}"), |value| format!("{key}={value}"));
        return Some(format!(
            "has the selector {selector}, and its pod template has {has}. Change the selector along with the labels"
        ));
    }
    (workload.text("/spec/strategy/type") == "Recreate" && !workload.at(ROLLING_UPDATE).is_null())
        .then(|| "has rollingUpdate beside the strategy Recreate. Remove it".into())
}

fn mend_one(manifest: &mut Value, kinds: &[&DependentKind]) -> Vec<Fault> {
    // A schema describes selectors, and has none.
    if is_of(manifest, Kind::CustomResourceDefinition) {
        return Vec::new();
    }
    let workload = WORKLOADS.into_iter().find(|kind| is_of(manifest, *kind));
    let dependent = kinds.iter().find(|dependent| is_of(manifest, dependent.kind));
    let mut fields = dependent.map(|kind| selector_fields(manifest, &kind.rule)).unwrap_or_default();
    let mut parts = Vec::from_iter(fields.iter().filter(|(_, f)| *f == Format::Map).map(|(p, _)| p.clone()));
    selector_parts(manifest, "", &mut parts);
    let parts = parts.iter().map(|part| (part.as_str(), true)).chain(LABEL_MAPS.map(|map| (map, false)));
    let mut faults = Vec::from_iter(parts.flat_map(|(part, selects)| mend_values(manifest, part, selects)));

    let own = [(SELECTOR.into(), Format::LabelSelector), (TEMPLATE_LABELS.into(), Format::Map)];
    fields.extend(own.into_iter().filter(|_| workload.is_some()));
    let is_built_in = dependent.is_none_or(|dependent| !dependent.kind.is_optional());
    let mut refusal =
        fields.iter().find_map(|(pointer, format)| unreadable(manifest, pointer, *format, is_built_in));
    for (pointer, _) in fields.iter().filter(|(_, format)| *format == Format::LabelSelector) {
        // Beside the other, a part that is left blank is only empty. Alone, it leaves no selector.
        let (blank, filled): (Vec<_>, Vec<_>) = ["matchLabels", "matchExpressions"]
            .map(|part| child(pointer, part))
            .into_iter()
            .partition(|part| at(manifest, part).is_null());
        blank.iter().filter(|_| !filled.is_empty()).for_each(|part| json::set(manifest, part, Value::Null));
    }
    refusal = refusal.or_else(|| fault_of_workload(&Object::verbatim(workload?, manifest.clone())));
    faults.extend(refusal.map(|text| Fault { text, is_refused: true }));
    faults
}

/// The manifests as their writer will have meant them, so that the rest can be judged too.
pub struct Mended {
    pub manifests: Manifests,
    pub obstacles: Vec<Obstacle>,
    /// The kinds and names of those that the server is sure to refuse.
    pub refused: Vec<String>,
}

pub fn mend(mut manifests: Manifests, kinds: &[&DependentKind]) -> Mended {
    let (mut obstacles, mut refused) = (Vec::new(), Vec::new());
    manifests.old.iter_mut().flatten().for_each(|old| drop(mend_one(old, kinds)));
    for manifest in &mut manifests.new {
        let title = title(manifest);
        let origin = manifests.origins.get(&title).map_or(String::new(), |origin| format!(" in {origin}"));
        for Fault { text, is_refused } in mend_one(manifest, kinds) {
            let message = format!("{title}{origin} {text}.");
            obstacles.push(Obstacle::of_the_upgrade(&manifests.namespace, &title, REFUSED, message));
            refused.extend(is_refused.then(|| title.clone()));
        }
    }
    Mended { manifests, obstacles, refused }
}
