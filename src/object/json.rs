//! Edits by JSON pointer that never panic, and the merge patch between two documents.

use serde_json::{Map, Value};

use super::folded::unfolded;

/// The value there, or null.
pub fn at<'a>(json: &'a Value, pointer: &str) -> &'a Value {
    // `Value::pointer` allocates for each step, and this is the operator's most frequent call.
    let step = |json: &'a Value, key: &str| {
        if json.is_array() { json.get(key.parse::<usize>().ok()?) } else { json.get(key) }
    };
    let found = if pointer.contains('~') {
        json.pointer(pointer)
    } else {
        pointer.split('/').skip(1).try_fold(json, step)
    };
    found.unwrap_or(&Value::Null)
}

/// The array there, or an empty one.
pub fn items<'a>(json: &'a Value, pointer: &str) -> &'a [Value] {
    at(json, pointer).as_array().map_or(&[], Vec::as_slice)
}

/// Puts a value there and makes the objects on the way. Null removes it.
pub fn set(json: &mut Value, pointer: &str, value: impl Into<Value>) {
    let value = value.into();
    let Some((parent, key)) = pointer.rsplit_once('/') else {
        return;
    };
    if at(json, parent).is_null() && !value.is_null() {
        set(json, parent, Map::new());
    }
    let key = key.replace("~1", "/").replace("~0", "~");
    match (json.pointer_mut(parent), value) {
        (Some(Value::Object(map)), Value::Null) => drop(map.remove(&key)),
        (Some(Value::Object(map)), value) => drop(map.insert(key, value)),
        (Some(Value::Array(list)), value) if !value.is_null() => {
            if let Some(item) = key.parse().ok().and_then(|index: usize| list.get_mut(index)) {
                *item = value;
            }
        }
        _ => {}
    }
}

/// The pointer to one key of the map at `parent`.
pub fn child(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// Keeps the keys of the map there that pass.
pub fn retain_keys(json: &mut Value, pointer: &str, keep: impl Fn(&str) -> bool) {
    if let Some(Value::Object(map)) = json.pointer_mut(pointer) {
        map.retain(|key, _| keep(key));
    }
}

/// The RFC 7386 patch that turns `old` into `new`.
pub fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return new.clone();
    };
    let removed = old.keys().filter(|key| !new.contains_key(*key));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    let patches = changed.map(|(k, v)| (k.clone(), merge_patch(old.get(k).unwrap_or(&Value::Null), v)));
    removed.map(|key| (key.clone(), Value::Null)).chain(patches).collect()
}

/// The fields at which two documents differ, such as `spec.containers[0].env`.
pub fn differences(old: &Value, new: &Value) -> Vec<String> {
    if old == new {
        return Vec::new();
    }
    let changes = json_patch::diff(&unfolded(old), &unfolded(new));
    changes.iter().map(|change| field(change.path().as_str())).collect()
}

/// A pointer as people write it.
pub fn field(pointer: &str) -> String {
    let parts = pointer.split('/').skip(1).map(|part| match part.parse::<usize>() {
        Ok(index) => format!("[{index}]"),
        Err(_) => format!(".{}", part.replace("~1", "/").replace("~0", "~")),
    });
    parts.collect::<String>().trim_start_matches('.').into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn set_makes_parents_and_treats_keys_as_text() {
        let mut json = json!({"a": 1});
        set(&mut json, &child("/m/labels", "x.io/~y"), "v");
        set(&mut json, "/missing/deep", Value::Null);
        set(&mut json, "/a/under-a-number", 2);
        assert_eq!(json, json!({"a": 1, "m": {"labels": {"x.io/~y": "v"}}}));
    }

    #[test]
    fn the_merge_patch_holds_only_the_difference() {
        let old = json!({"same": 1, "gone": 1, "map": {"a": 1, "b": 1}, "list": [1, 2]});
        let new = json!({"same": 1, "map": {"a": 1, "c": 1}, "list": [1]});
        assert_eq!(merge_patch(&old, &new), json!({"gone": null, "map": {"b": null, "c": 1}, "list": [1]}));
    }
}
