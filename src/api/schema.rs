//! Schema fragments and validation rules that the derive macros can't express.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

const KEY: &str = "^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";
const VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";
const NAME: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
const RESERVED: &str = "pod-template-hash, controller-revision-hash and reselect.io/ keys are reserved";
const MOST_LABELS: u32 = 128;

fn rule(rule: &str, message: &str) -> Value {
    json!({"rule": rule, "message": message})
}

fn unreserved(key: &str) -> String {
    format!(
        "{key} != 'pod-template-hash' && {key} != 'controller-revision-hash' && !{key}.startsWith('reselect.io/')"
    )
}

fn label_value() -> Value {
    json!({"type": "string", "maxLength": 63, "pattern": VALUE})
}

pub fn name(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "maxLength": 253, "pattern": NAME})
}

pub fn labels(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": MOST_LABELS,
        "additionalProperties": label_value(),
        "x-kubernetes-validations": [
            rule(
                &format!("self.all(k, k.matches('{KEY}') && k.indexOf('/') <= 253)"),
                "a label key is an optional DNS name and '/', then up to 63 letters, digits, '-', '_' or '.'",
            ),
            rule(&format!("self.all(k, {})", unreserved("k")), RESERVED),
        ],
    })
}

pub fn label_key(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 317,
        "pattern": KEY,
        "x-kubernetes-validations": [rule(&unreserved("self"), RESERVED)],
    })
}

pub fn label_keys(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "maxItems": MOST_LABELS, "items": label_key(generator)})
}

pub fn label_values(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "maxItems": MOST_LABELS, "items": label_value()})
}

fn budget(percent: &str, message: &str) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "maxLength": 5,
        "x-kubernetes-validations": [rule(
            &format!("type(self) == int ? self >= 0 && self <= 2147483647 : self.matches('^{percent}%$')"),
            message,
        )],
    })
}

pub fn surge(_: &mut SchemaGenerator) -> Schema {
    budget("(0|[1-9][0-9]{0,3})", "must be a count such as 2 or a percentage such as 25%")
}

pub fn unavailable(_: &mut SchemaGenerator) -> Schema {
    budget("(100|[1-9]?[0-9])", "must be a count such as 2 or a percentage up to 100%")
}

pub fn budget_rules() -> Value {
    let zero = |f: &str| format!("has(self.{f}) && string(self.{f}) in ['0', '0%']");
    json!([rule(
        &format!("!({} && {})", zero("maxSurge"), zero("maxUnavailable")),
        "maxSurge and maxUnavailable can't both be 0",
    )])
}

pub fn selector_rules() -> Value {
    json!([rule(
        "(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
        "the selector must not be empty",
    )])
}

pub fn requirement_rules() -> Value {
    json!([rule(
        "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
        "In and NotIn need values; Exists and DoesNotExist take none",
    )])
}

pub fn pod_label_rules() -> Value {
    json!([rule(
        "!has(self.set) || !has(self.remove) || self.remove.all(k, !(k in self.set))",
        "a key can't be in both set and remove",
    )])
}

/// These sit on `spec`: a rule on an optional field is skipped when the field is added or removed.
pub fn spec_rules() -> Value {
    let mut rules = vec![
        rule("has(self.selector) || has(self.targets)", "give a selector, targets, or both"),
        rule(
            "!has(self.targets) || self.workloadRef.kind == 'Deployment'",
            "only a Deployment can be renamed or split",
        ),
        rule("oldSelf.mode != 'Abort' || self.mode == 'Abort'", "mode is immutable once it is Abort"),
    ];
    rules.extend(["workloadRef", "selector", "podLabels", "targets"].map(|f| {
        rule(
            &format!("has(self.{f}) == has(oldSelf.{f}) && (!has(self.{f}) || self.{f} == oldSelf.{f})"),
            &format!("{f} is immutable; delete this migration and create another"),
        )
    }));
    rules.into()
}
