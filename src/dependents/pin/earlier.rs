//! Reads the pins that earlier releases stored.

use serde_json::{Value, json};

use crate::api::keys;
use crate::dependents::kinds::selector_of;
use crate::labels::Selector;
use crate::object::{Kind, Object};

/// For an object that has none of today's, whose entries each have a goal.
pub(super) fn pin(object: &Object) -> Option<Value> {
    let stated = object.annotation(keys::PIN).and_then(|text| text.parse::<Value>().ok());
    let mut stated = stated.or_else(|| of_format_1(object).filter(|_| object.kind == Kind::Service))?;
    stated.get_mut("entries")?.as_object_mut()?.values_mut().for_each(|entry| _ = upgrade(entry));
    Some(stated)
}

/// Format 1 pinned Services only, always by label, and kept the rest in the record.
fn of_format_1(service: &Object) -> Option<Value> {
    let key = selector_of(service).into_keys().find(|key| key.starts_with(keys::PIN_PREFIX))?;
    let wish = service.annotation(keys::WISH).and_then(|text| text.parse::<Value>().ok());
    let entry = json!({"wish": wish.map(|wish| json!({"matchLabels": wish})), "term": {&key: "true"}, "members": [], "had": Selector::nothing()});
    Some(json!({"token": key.strip_prefix(keys::PIN_PREFIX), "next": 1, "entries": {"0": entry}}))
}

/// Format 2 spread an entry's state over flags, and had the old selector as its first member.
fn upgrade(entry: &mut Value) -> Option<()> {
    let old = entry.is_object().then(|| entry.clone())?;
    let goal = match (&old["wish"], old["planned"].is_object(), old["rescued"] == true) {
        (Value::Null, ..) => json!("Follow"),
        (wish, true, _) if old["writer"].is_null() => json!({"Planned": wish}),
        (wish, _, true) => json!({"Rescued": wish}),
        (wish, ..) => json!({"Written": wish}),
    };
    let is_labelled = old["needsLabel"] == true || old["term"].to_string().contains(keys::PIN_PREFIX);
    let is_hashed = old["term"].is_object() && old["pointer"].is_null() && old["rescued"] != true;
    entry["carrier"] = json!(if is_labelled {
        "Label"
    } else if is_hashed {
        "Hash"
    } else {
        "Own"
    });
    entry["stay"] =
        json!(old["awaits"].as_str().map(|a| json!({"awaits": a, "forGood": old["forGood"] == true})));
    entry["goal"] = goal;
    let (had, later) = old["members"].as_array()?.split_first()?;
    entry["had"] = had.clone();
    old["planned"].is_object().then(|| entry["members"] = json!(later))
}
