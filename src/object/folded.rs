//! Keeps the bulk of a large pod spec as text, from the API server's answer to our next request. As a tree it would take
//! up to fifty times the memory, and a migration only compares it or copies it whole.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Result, Value, json};

/// The lists of a pod spec that can be long. Each has a twin among the field managers, with `f:` before its name.
const BULK: [&str; 6] =
    ["containers", "initContainers", "volumes", "tolerations", "hostAliases", "imagePullSecrets"];
const MOST_UNFOLDED_BYTES: usize = 8 << 10;
/// The only key of what stands in for the bulk. No field, label or annotation can have this name.
const FOLDED: &str = "$folded";

fn is_bulk(key: &str, text: &str) -> bool {
    let (list, start) = key.strip_prefix("f:").map_or((key, '['), |list| (list, '{'));
    BULK.contains(&list) && text.starts_with(start) && text.len() > MOST_UNFOLDED_BYTES
}

fn fields(text: &str) -> Result<BTreeMap<String, &RawValue>> {
    serde_json::from_str(text)
}

fn items(text: &str) -> Result<Vec<&RawValue>> {
    serde_json::from_str(text)
}

/// For a built-in kind, or what is made of those. No bulk is ever built as a tree.
pub fn parse(text: &str) -> Result<Value> {
    let field = |(key, value): (String, &RawValue)| {
        let text = value.get();
        let value = if is_bulk(&key, text) { json!({FOLDED: normalised(text)?}) } else { parse(text)? };
        Ok((key, value))
    };
    match text.chars().next().filter(|_| text.len() > MOST_UNFOLDED_BYTES) {
        Some('{') => fields(text)?.into_iter().map(field).collect(),
        Some('[') => items(text)?.into_iter().map(|item| parse(item.get())).collect(),
        _ => serde_json::from_str(text),
    }
}

/// The server orders a workload's fields in one way and its revision's in another.
fn normalised(text: &str) -> Result<String> {
    let field = |(key, value): (String, &RawValue)| Ok((key, normalised(value.get())?));
    Ok(match text.chars().next().filter(|_| text.len() > MOST_UNFOLDED_BYTES) {
        Some('{') => map(fields(text)?.into_iter().map(field).collect::<Result<_>>()?),
        Some('[') => {
            list(items(text)?.into_iter().map(|item| normalised(item.get())).collect::<Result<_>>()?)
        }
        _ => encode(&serde_json::from_str(text)?),
    })
}

fn list(items: Vec<String>) -> String {
    format!("[{}]", items.join(","))
}

fn map(fields: BTreeMap<String, String>) -> String {
    let fields = fields.into_iter().map(|(key, value)| format!("{}:{value}", encode(&key.into())));
    format!("{{{}}}", Vec::from_iter(fields).join(","))
}

/// What this stands in for, if it is folded.
pub fn text(json: &Value) -> Option<&str> {
    json.get(FOLDED)?.as_str()
}

/// Undoes [`parse`], and encodes as Go does: a ControllerRevision's data is compared byte for byte with Go's output.
pub fn encode(json: &Value) -> String {
    match (json, text(json)) {
        (_, Some(bulk)) => bulk.into(),
        (Value::Object(fields), _) => {
            map(fields.iter().map(|(key, value)| (key.clone(), encode(value))).collect())
        }
        (Value::Array(items), _) => list(items.iter().map(encode).collect()),
        _ => ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(json.to_string(), |text, c| {
            if text.contains(c) { text.replace(c, &format!("\\u{:04x}", u32::from(c))) } else { text }
        }),
    }
}

/// The whole tree.
pub fn unfolded(json: &Value) -> Value {
    match (json, text(json)) {
        (_, Some(bulk)) => serde_json::from_str(bulk).unwrap_or_default(),
        (Value::Object(fields), _) => fields.iter().map(|(key, value)| (key, unfolded(value))).collect(),
        (Value::Array(items), _) => items.iter().map(unfolded).collect(),
        _ => json.clone(),
    }
}

/// Undoes [`unfolded`].
pub fn refolded(json: Value) -> Value {
    parse(&json.to_string()).unwrap_or(json)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn many(item: &str) -> String {
        vec![item; 1000].join(",")
    }

    #[test]
    fn only_long_bulk_is_folded_and_every_field_comes_back() {
        let env = many(r#"{"name":"A","future":1.5,"value":"a \u0026\u0026 \"b\""}"#);
        let owned = Vec::from_iter((0..1000).map(|n| format!(r#""k:{n}":{{}}"#))).join(",");
        let text = format!(
            r#"{{"annotations":{{"volumes":"{}"}},"f:containers":{{{owned}}},"spec":{{"containers":[{{"env":[{env}]}}],"terms":[{env}],"volumes":[1]}}}}"#,
            "x".repeat(10_000)
        );
        let (json, whole) = (parse(&text).unwrap(), serde_json::from_str::<Value>(&text).unwrap());
        let places =
            ["/annotations/volumes", "/f:containers", "/spec/containers", "/spec/terms", "/spec/volumes"];
        let are_folded = places.map(|place| super::text(json.pointer(place).unwrap()).is_some());
        assert_eq!(are_folded, [false, true, true, false, false]);
        assert!(unfolded(&json) == whole && refolded(whole.clone()) == json);
        assert!(encode(&json) == encode(&whole));
    }

    #[test]
    fn the_order_of_fields_and_the_spelling_of_text_make_no_difference() {
        let spec = |item| parse(&format!(r#"{{"volumes":[{}]}}"#, many(item))).unwrap();
        assert!(spec(r#"{"name":"<","a":1}"#) == spec(r#"{"a":1,"name":"\u003c"}"#));
        assert!(spec(r#"{"name":"<","a":1}"#) != spec(r#"{"name":"<","a":2}"#));
    }

    #[test]
    fn go_sorts_keys_and_escapes_html_characters() {
        assert_eq!(
            encode(&json!({"b": "x && y > z", "a": ["é", null]})),
            r#"{"a":["é",null],"b":"x \u0026\u0026 y \u003e z"}"#
        );
    }
}
