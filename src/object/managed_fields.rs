//! Field ownership. Whoever changes a field owns it, so each of our writes takes fields from their
//! manager. Unless they are given back, the next server-side apply conflicts or stops pruning.

use serde_json::{Map, Value};

use super::folded::{refolded, unfolded};
use super::{Object, json};

/// The field manager of every write.
pub const MANAGER: &str = "reselect";
pub const POINTER: &str = "/metadata/managedFields";

/// Maps whose keys a migration may remove. Owning an absent key would cause a false conflict.
const PRUNED: [&str; 3] = [super::LABELS, super::ANNOTATIONS, super::TEMPLATE_LABELS];

fn fields_pointer(pointer: &str) -> String {
    format!("/fieldsV1{}", pointer.replace('/', "/f:"))
}

/// Who owns the field at a pointer that leads through objects only.
pub fn managers<'a>(object: &'a Object, pointer: &str) -> Vec<&'a str> {
    let fields = fields_pointer(pointer);
    let owning = object.items(POINTER).iter().filter(|entry| entry.pointer(&fields).is_some());
    owning.filter_map(|entry| entry["manager"].as_str()).collect()
}

/// Whether anyone owns this key of the map at the pointer.
pub fn is_key_owned(object: &Object, map: &str, key: &str) -> bool {
    let field = json::child(&fields_pointer(map), &format!("f:{key}"));
    object.items(POINTER).iter().any(|entry| entry.pointer(&field).is_some())
}

/// The manager that deploys the workload by server-side apply, if one does.
pub fn applier(workload: &Object) -> Option<&str> {
    let selector = fields_pointer(super::SELECTOR);
    let mut entries = workload.items(POINTER).iter();
    entries.find(|entry| entry["operation"] == "Apply" && entry.pointer(&selector).is_some())?["manager"]
        .as_str()
}

pub fn is_ours(object: &Object, pointer: &str) -> bool {
    managers(object, pointer).contains(&MANAGER)
}

/// Whether the entry owns more than metadata and status.
pub fn owns_content(entry: &Value) -> bool {
    let mut roots = entry["fieldsV1"].as_object().into_iter().flat_map(Map::keys);
    roots.any(|root| root != "f:metadata" && root != "f:status")
}

pub fn has_content_of_ours(object: &Object) -> bool {
    object.items(POINTER).iter().any(|entry| entry["manager"] == MANAGER && owns_content(entry))
}

/// Who has written the field by the `scale` subresource, as autoscalers do.
pub fn scalers<'a>(object: &'a Object, pointer: &str) -> Vec<&'a str> {
    let scaling = object.items(POINTER).iter().filter(|entry| entry["subresource"] == "scale");
    scaling
        .filter(|entry| entry.pointer(&fields_pointer(pointer)).is_some())
        .filter_map(|e| e["manager"].as_str())
        .collect()
}

/// Names who last wrote a field, for a message.
pub fn writer(object: &Object, pointer: &str) -> String {
    let other = managers(object, pointer).into_iter().find(|m| *m != MANAGER);
    other.map_or("another writer".into(), |manager| format!("field manager {manager:?}"))
}

/// The entries, with these keys of a map added to those that own the field at `owning`.
pub fn extended<'k>(
    entries: &[Value],
    owning: &str,
    map: &str,
    keys: impl Iterator<Item = &'k String> + Clone,
) -> Vec<Value> {
    let mut entries = entries.to_vec();
    for entry in entries.iter_mut().filter(|entry| entry.pointer(&fields_pointer(owning)).is_some()) {
        for key in keys.clone() {
            json::set(entry, &json::child(&fields_pointer(map), &format!("f:{key}")), Map::new());
        }
    }
    entries
}

/// The object's entries with what we own handed back to its `earlier` managers.
pub fn given_back(object: &Object, earlier: &[Value]) -> Vec<Value> {
    let entries = object.items(POINTER).iter().map(unfolded);
    let (ours, mut entries): (Vec<_>, Vec<_>) = entries.partition(|e| e["manager"] == MANAGER);
    let mut taken = Value::Object(Map::new());
    for entry in &ours {
        json_patch::merge(&mut taken, &entry["fieldsV1"]);
    }
    for entry in earlier.iter().filter(|e| e["manager"] != MANAGER && e["subresource"] != "status") {
        let Some(fields) = intersection(&unfolded(&entry["fieldsV1"]), &taken) else {
            continue;
        };
        let same =
            |other: &Value| ["manager", "operation", "subresource"].iter().all(|k| other[k] == entry[k]);
        match entries.iter_mut().find(|e| same(e)).and_then(|e| e.get_mut("fieldsV1")) {
            Some(present) => json_patch::merge(present, &fields),
            None => {
                let mut entry = entry.clone();
                json::set(&mut entry, "/fieldsV1", fields);
                entries.push(entry);
            }
        }
    }
    for entry in &mut entries {
        for pointer in PRUNED {
            let exists =
                |key: &str| key.strip_prefix("f:").is_none_or(|k| object.at(pointer).get(k).is_some());
            json::retain_keys(entry, &fields_pointer(pointer), exists);
        }
    }
    entries.into_iter().map(refolded).collect()
}

/// Gives our fields back. An empty list would mean "no change", so one empty entry stands for none.
pub fn give_back(object: &mut Object, earlier: &[Value]) {
    if object.items(POINTER).iter().any(|entry| entry["manager"] == MANAGER) {
        let entries = given_back(object, earlier);
        object.set(POINTER, if entries.is_empty() { vec![Map::new().into()] } else { entries });
    }
}

/// The same, but the fields at these pointers stay ours.
pub fn give_back_all_but(object: &mut Object, earlier: &[Value], kept: &[&str]) {
    let mut entries = object.items(POINTER).to_vec();
    let mut rest = Vec::new();
    for entry in entries.iter_mut().filter(|entry| entry["manager"] == MANAGER) {
        let mut remainder = entry.clone();
        json::set(&mut remainder, "/fieldsV1", Map::new());
        for fields in kept.iter().map(|pointer| fields_pointer(pointer)) {
            json::set(&mut remainder, &fields, json::at(entry, &fields).clone());
            json::set(entry, &fields, Value::Null);
        }
        rest.extend(Some(remainder).filter(owns_content));
    }
    object.set(POINTER, entries);
    give_back(object, earlier);
    if !rest.is_empty() {
        let others = object.items(POINTER).iter().filter(|entry| entry["manager"].is_string()).cloned();
        object.set(POINTER, Vec::from_iter(others.chain(rest)));
    }
}

/// The part of `set` that `taken` also has. In this format `{}` is a member with no children.
fn intersection(set: &Value, taken: &Value) -> Option<Value> {
    let (set, taken) = (set.as_object()?, taken.as_object()?);
    if set.is_empty() {
        return (taken.is_empty() || taken.contains_key(".")).then(|| Map::new().into());
    }
    let shared: Map<_, _> = set
        .iter()
        .filter_map(|(key, child)| Some((key.clone(), intersection(child, taken.get(key)?)?)))
        .collect();
    (!shared.is_empty()).then(|| shared.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Kind;

    fn entry(manager: &str, spec: Value) -> Value {
        json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": spec}})
    }

    #[test]
    fn returns_only_what_we_took() {
        let earlier = [
            entry("helm", json!({"f:selector": {}, "f:ports": {}, "f:type": {}})),
            entry("scaler", json!({"f:replicas": {}})),
        ];
        let now = json!({"metadata": {"managedFields": [
            entry("helm", json!({"f:ports": {}})),
            entry("editor", json!({"f:type": {}})),
            entry("reselect", json!({"f:selector": {}, "f:replicas": {}, "f:paused": {}})),
        ]}});
        assert_eq!(
            given_back(&Object::new(Kind::Service, now), &earlier),
            [
                entry("helm", json!({"f:selector": {}, "f:ports": {}})),
                entry("editor", json!({"f:type": {}})),
                entry("scaler", json!({"f:replicas": {}})),
            ]
        );
    }

    #[test]
    fn what_is_kept_stays_ours_whoever_had_it() {
        let (selector, paused) = (json!({"f:selector": {}}), json!({"f:paused": {}}));
        let both = json!({"f:selector": {}, "f:paused": {}});
        let helm = [entry("helm", both.clone())];
        for (ours, earlier, expected) in [
            (&both, &helm[..], vec![entry("helm", selector.clone()), entry("reselect", paused.clone())]),
            (&selector, &helm[..], vec![entry("helm", selector.clone())]),
            (&both, &[][..], vec![entry("reselect", paused.clone())]),
            (&selector, &[][..], vec![json!({})]),
        ] {
            let json = json!({"metadata": {"managedFields": [entry("reselect", ours.clone())]}});
            let mut object = Object::new(Kind::Deployment, json);
            give_back_all_but(&mut object, earlier, &["/spec/paused"]);
            assert_eq!(object.items(POINTER), expected);
        }
    }

    #[test]
    fn nobody_keeps_a_label_that_is_gone() {
        let labels = |keys: Value| json!({"f:template": {"f:metadata": {"f:labels": keys}}});
        let now = json!({
            "metadata": {"managedFields": [entry("helm", labels(json!({"f:app": {}, "f:tier": {}})))]},
            "spec": {"template": {"metadata": {"labels": {"tier": "ui"}}}},
        });
        assert_eq!(
            given_back(&Object::new(Kind::Deployment, now), &[]),
            [entry("helm", labels(json!({"f:tier": {}})))]
        );
    }
}
