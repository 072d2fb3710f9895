//! The object as it would be after a deploy: the manifest, plus whatever the live object has from
//! others. Sending the manifest alone would blame fields that the server filled in, and merging it
//! over the live object would miss what the manifest has dropped.

use serde_json::{Map, Value, json};

use crate::api::keys;
use crate::object::json::{self, at, items};
use crate::object::{ANNOTATIONS, TEMPLATE_LABELS, managed_fields};
use crate::workload::{ROLLING_UPDATE, is_equivalent};

/// By these a patch finds the items of a pod spec's lists. It replaces any other list whole.
const MERGE_KEYS: [&str; 6] = ["mountPath", "devicePath", "containerPort", "topologyKey", "ip", "name"];

pub fn after_deploy(live: &Value, manifest: &Value) -> Value {
    let entries = items(live, managed_fields::POINTER).iter().filter(|entry| entry["subresource"].is_null());
    // Whoever owns most of what the manifest sets is who deployed the last one.
    let mut owned: Vec<_> = entries.map(|entry| &entry["fieldsV1"]).collect();
    owned.sort_by_key(|owned| overlap(owned, manifest));
    let (deployer, mut others) = (owned.pop(), Value::Null);
    owned.into_iter().for_each(|fields| json_patch::merge(&mut others, fields));
    let mut result = rebase(live, manifest, [deployer.unwrap_or(&Value::Null), &others]);
    if let Some(selector) = manifest.pointer("/spec/selector") {
        json::set(&mut result, "/spec/selector", selector.clone());
    }
    // kubectl removes a label that its last manifest had, even one that a migration had set first and nobody owns.
    let annotations = at(live, ANNOTATIONS);
    let last: Value = annotations[keys::LAST_APPLIED]
        .as_str()
        .filter(|_| annotations["meta.helm.sh/release-name"].is_null())
        .and_then(|text| text.parse().ok())
        .unwrap_or_default();
    let [had, has] = [&last, manifest].map(|one| at(one, TEMPLATE_LABELS));
    json::retain_keys(&mut result, TEMPLATE_LABELS, |key| had[key].is_null() || !has[key].is_null());
    // A client that patches drops it along with the strategy that it belongs to.
    if at(&result, "/spec/strategy/type") == "Recreate" && at(manifest, ROLLING_UPDATE).is_null() {
        json::set(&mut result, ROLLING_UPDATE, Value::Null);
    }
    result
}

fn is_a_deployments_default(key: &str, value: &Value) -> bool {
    let budgets = json!({"maxSurge": "25%", "maxUnavailable": "25%"});
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": budgets});
    json!({"progressDeadlineSeconds": 600, "revisionHistoryLimit": 10, "strategy": strategy, "type": "RollingUpdate"})
        [key]
        == *value
}

/// The name of a field of `old` that a patch would leave if it only set what `new` has.
pub fn left_by_a_take_over(old: &Value, new: &Value) -> Option<String> {
    let merge_key = |item: &Value| MERGE_KEYS.into_iter().find(|key| !item[key].is_null());
    match (old, new) {
        (Value::Object(fields), Value::Object(_)) => fields.iter().find_map(|(key, value)| match &new[key] {
            // The migration removes the labels, and the patch a strategy's other fields. The size is best kept.
            _ if ["labels", "selector", "rollingUpdate", "replicas"].contains(&key.as_str()) => None,
            Value::Null if is_a_deployments_default(key, value) => None,
            Value::Null => (!is_equivalent(&json!({key: value}), &json!({}))).then(|| format!(".{key}")),
            theirs => Some(format!(".{key}{}", left_by_a_take_over(value, theirs)?)),
        }),
        (Value::Array(ours), Value::Array(theirs)) => ours.iter().enumerate().find_map(|(index, item)| {
            let key = merge_key(item)?;
            let twin = theirs.iter().find(|other| other[key] == item[key]);
            Some(format!(
                "[{index}]{}",
                twin.map_or(Some(String::new()), |twin| left_by_a_take_over(item, twin))?
            ))
        }),
        _ => None,
    }
}

fn overlap(owned: &Value, manifest: &Value) -> usize {
    let fields = manifest.as_object().into_iter().flatten();
    fields.filter_map(|(key, value)| Some(1 + overlap(owned.get(format!("f:{key}"))?, value))).sum()
}

/// In a field set, `{}` stands for a value that is owned whole.
fn is_whole(owned: &Value) -> bool {
    owned.as_object().is_some_and(Map::is_empty)
}

/// With the fields that the deployer owns, and those that anyone else does.
fn rebase(live: &Value, manifest: &Value, [owned, others]: [&Value; 2]) -> Value {
    match (live, manifest) {
        _ if is_whole(owned) => manifest.clone(),
        // What the server filled in, such as a volume's mode, goes with the last field that somebody set.
        (_, Value::Null) if !owned.is_null() && others.is_null() => Value::Null,
        (Value::Object(fields), Value::Object(_) | Value::Null)
            if !owned.is_null() || !manifest.is_null() =>
        {
            let mut result = manifest.as_object().cloned().unwrap_or_default();
            result.extend(fields.iter().map(|(key, value)| {
                (
                    key.clone(),
                    rebase(value, &manifest[key], [owned, others].map(|set| &set[format!("f:{key}")])),
                )
            }));
            result.retain(|_, value| !value.is_null());
            if result.is_empty() && manifest.is_null() { Value::Null } else { result.into() }
        }
        (Value::Array(present), Value::Array(_) | Value::Null) if !owned.is_null() => {
            let wanted = items(manifest, "");
            let twin = |item: &Value| {
                present.iter().find(|other| item["name"].is_string() && other["name"] == item["name"])
            };
            let own = wanted.iter().map(|item| {
                twin(item).map_or(item.clone(), |twin| {
                    rebase(twin, item, [owned, others].map(|set| item_fields(set, twin)))
                })
            });
            let injected = present.iter().filter(|item| {
                item["name"].is_string()
                    && item_fields(owned, item).is_null()
                    && wanted.iter().all(|other| other["name"] != item["name"])
            });
            let result: Vec<_> = own.chain(injected.cloned()).collect();
            if result.is_empty() && manifest.is_null() { Value::Null } else { result.into() }
        }
        (_, Value::Null) if owned.is_null() => live.clone(),
        _ => manifest.clone(),
    }
}

/// The part of a list's field set that is about this item.
fn item_fields<'a>(owned: &'a Value, item: &Value) -> &'a Value {
    let names_item = |key: &str| {
        let keys = key.strip_prefix("k:").and_then(|keys| keys.parse::<Map<String, Value>>().ok());
        keys.is_some_and(|keys| keys.iter().all(|(key, value)| item[key] == *value))
    };
    owned
        .as_object()
        .into_iter()
        .flatten()
        .find(|(key, _)| names_item(key))
        .map_or(at(&Value::Null, ""), |(_, fields)| fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_goes_with_the_field_that_it_was_filled_in_under() {
        let owned = json!({"f:spec": {"f:volumes": {r#"k:{"name":"v"}"#: {"f:name": {}, "f:configMap": {"f:name": {}}}}}});
        let volume = json!({"name": "v", "configMap": {"name": "c", "defaultMode": 420}});
        let live =
            json!({"metadata": {"managedFields": [{"fieldsV1": owned}]}, "spec": {"volumes": [volume]}});
        let manifest = json!({"spec": {"volumes": [{"name": "v", "secret": {"secretName": "s"}}]}});
        assert_eq!(after_deploy(&live, &manifest)["spec"], manifest["spec"]);
    }

    #[test]
    fn drops_what_the_deployer_dropped_and_keeps_what_others_added() {
        let helm = json!({"f:spec": {"f:size": {}, "f:dropped": {}, "f:map": {"f:a": {}}, "f:containers": {
            r#"k:{"name":"app"}"#: {"f:image": {}, "f:args": {}}, r#"k:{"name":"old"}"#: {"f:image": {}},
        }}});
        let metadata =
            json!({"managedFields": [{"fieldsV1": helm}, {"fieldsV1": {"f:spec": {"f:volumeName": {}}}}]});
        let live = json!({"metadata": metadata, "spec": {
            "size": 1, "dropped": 1, "volumeName": "pv", "clusterIP": "x", "map": {"a": 1},
            "containers": [{"name": "app", "image": "1", "args": ["x"], "mounts": [1]}, {"name": "old"}, {"name": "sidecar"}],
        }});
        let manifest = json!({"spec": {"size": 2, "containers": [{"name": "app", "image": "2"}]}});
        assert_eq!(
            after_deploy(&live, &manifest)["spec"],
            json!({"size": 2, "volumeName": "pv", "clusterIP": "x", "containers": [{"name": "app", "image": "2", "mounts": [1]}, {"name": "sidecar"}]})
        );
    }
}
