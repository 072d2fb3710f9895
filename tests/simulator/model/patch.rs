//! The part of a strategic merge patch that goes beyond a merge patch.

use serde_json::Value;

use super::Read;

fn merge_by(key: &str, list: &mut Value, patches: Option<Value>) {
    let Some(patches) = patches else { return };
    let mut items = list.items().to_vec();
    for patch in patches.items() {
        match items.iter().position(|item| item[key] == patch[key]) {
            Some(place) if patch["$patch"] == "delete" => drop(items.remove(place)),
            Some(place) => json_patch::merge(&mut items[place], patch),
            None => items.extend(patch["$patch"].is_null().then(|| patch.clone())),
        }
    }
    *list = items.into();
}

pub fn strategic(object: &mut Value, patch: &Value) {
    let mut patch = patch.clone();
    let mut take = |parent: &str, key: &str| patch.pointer_mut(parent)?.as_object_mut()?.remove(key);
    take("", "$setElementOrder/webhooks");
    if let Some(hooks) = take("", "webhooks") {
        merge_by("name", &mut object["webhooks"], Some(hooks));
    }
    merge_by("uid", &mut object["metadata"]["ownerReferences"], take("/metadata", "ownerReferences"));
    let dropped = take("/metadata", "$deleteFromPrimitiveList/finalizers").unwrap_or_default();
    if let Value::Array(finalizers) = &mut object["metadata"]["finalizers"] {
        finalizers.retain(|finalizer| !dropped.items().contains(finalizer));
    }
    json_patch::merge(object, &patch);
}
