//! Who owns which field, for updates. A writer takes the fields that it changes from everyone else.

use serde_json::{Map, Value, json};

use super::{Read, Resource};

/// The keys from the object down to one field.
type Path<'a> = Vec<&'a str>;

/// Lists and selectors are owned whole.
fn changed<'a>(old: &'a Value, new: &'a Value, path: &mut Path<'a>, found: &mut Vec<(Path<'a>, bool)>) {
    if old == new {
        return;
    }
    let is_whole =
        matches!(path.last(), Some(&"selector" | &"podSelector")) || !old.is_object() && !new.is_object();
    if is_whole {
        return found.push((path.clone(), !new.is_null()));
    }
    let keys = |value: &'a Value| value.as_object().into_iter().flat_map(Map::keys);
    for key in keys(old).chain(keys(new).filter(|key| old.get(key).is_none())) {
        let is_tracked = match path.as_slice() {
            [] => ["metadata", "spec"].contains(&key.as_str()),
            ["metadata"] => ["labels", "annotations"].contains(&key.as_str()),
            _ => true,
        };
        if is_tracked {
            path.push(key);
            changed(&old[key], &new[key], path, found);
            path.pop();
        }
    }
}

fn disown(fields: &mut Value, path: &[&str]) {
    let (Some((first, rest)), Some(fields)) = (path.split_first(), fields.as_object_mut()) else { return };
    let key = format!("f:{first}");
    let Some(inner) = fields.get_mut(&key) else { return };
    disown(inner, rest);
    if rest.is_empty() || *inner == json!({}) {
        fields.remove(&key);
    }
}

pub fn track(resource: Resource, manager: &str, old: &Value, new: &mut Value) {
    if ["pods", "replicasets", "controllerrevisions", "endpointslices", "selectormigrations"]
        .contains(&resource)
    {
        return;
    }
    let given = new["metadata"]["managedFields"].items();
    let mut entries =
        if given.is_empty() { old["metadata"]["managedFields"].items() } else { given }.to_vec();
    entries.retain(|entry| entry["manager"].is_string());
    if entries.iter().all(|entry| entry["manager"] != manager) {
        entries.push(
            json!({"manager": manager, "operation": "Update", "fieldsType": "FieldsV1", "fieldsV1": {}}),
        );
    }
    let mut found = Vec::new();
    changed(old, new, &mut Vec::new(), &mut found);
    for (path, is_set) in found {
        for entry in &mut entries {
            let is_its = entry["manager"] == manager;
            disown(&mut entry["fieldsV1"], &path);
            if is_its && is_set {
                *path.iter().fold(&mut entry["fieldsV1"], |fields, key| &mut fields[format!("f:{key}")]) =
                    json!({});
            }
        }
    }
    entries.retain(|entry| entry["fieldsV1"] != json!({}));
    new["metadata"]["managedFields"] = entries.into();
}
