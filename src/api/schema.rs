//! Schema fragments and validation rules that the derive macros can't express.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::labels::schema::rule;

const NAME: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";

pub const QUANTITY: &str = "^[0-9]+([.][0-9]+)?([kMGTPEm]|[KMGTPE]i|[eE][0-9]+)?$";

pub fn name(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "maxLength": 253, "pattern": NAME})
}

pub fn merge_from(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": name(generator), "minItems": 1, "maxItems": 63, "x-kubernetes-list-type": "set"})
}

pub fn group(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "maxLength": 253, "pattern": format!("^$|{NAME}")})
}

pub struct PathText;

impl JsonSchema for PathText {
    fn schema_name() -> Cow<'static, str> {
        "Path".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": 256, "pattern": crate::object::path::PATTERN})
    }
}

/// Whoever wrote a migration was checked against the rules as they were then.
pub fn rule_rules() -> Value {
    let lists = "has(self.selectors) && size(self.selectors) > 0 || has(self.references) && size(self.references) > 0";
    let mut rules = vec![
        rule(lists, "give selectors or references"),
        rule("self.kind != '*' || self.handling == 'Warn'", "only a rule that warns may have the kind *"),
    ];
    rules.extend(["group", "kind", "policy", "handling"].map(|f| {
        rule(
            &format!("self.{f} == oldSelf.{f}"),
            &format!("{f} is immutable; delete this rule and create another"),
        )
    }));
    rules.into()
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

pub fn pod_label_rules() -> Value {
    json!([rule(
        "!has(self.set) || !has(self.remove) || self.remove.all(k, !(k in self.set))",
        "a key can't be in both set and remove",
    )])
}

/// These sit on `spec`: a rule on an optional field is skipped when the field is added or removed.
pub fn spec_rules() -> Value {
    let mut rules = vec![
        rule(
            "has(self.selector) || has(self.targets) || has(self.mergeFrom) || has(self.statefulSet) || \
             has(self.podLabels) && has(self.release) && self.?strategy.?type.orValue('') == 'InPlace'",
            "give a selector, targets, or both; or mergeFrom; or statefulSet",
        ),
        rule(
            "!has(self.statefulSet) || self.workloadRef.kind == 'StatefulSet'",
            "statefulSet is only for a StatefulSet",
        ),
        rule(
            "!has(self.targets) || self.workloadRef.kind == 'Deployment'",
            "only a Deployment can be renamed or split",
        ),
        rule(
            "!has(self.mergeFrom) || self.workloadRef.kind == 'Deployment'",
            "only a Deployment can be merged",
        ),
        rule(
            "!has(self.mergeFrom) || !(self.workloadRef.name in self.mergeFrom)",
            "mergeFrom names the sources besides the one in workloadRef",
        ),
        rule("oldSelf.mode != 'Abort' || self.mode == 'Abort'", "mode is immutable once it is Abort"),
    ];
    rules.push(rule(
        "has(self.release) == has(oldSelf.release) && (!has(self.release) || self.release.id == oldSelf.release.id)",
        "release is immutable; delete this migration and create another",
    ));
    rules.extend(["workloadRef", "selector", "podLabels", "mergeFrom", "targets", "statefulSet"].map(|f| {
        rule(
            &format!("has(self.{f}) == has(oldSelf.{f}) && (!has(self.{f}) || self.{f} == oldSelf.{f})"),
            &format!("{f} is immutable; delete this migration and create another"),
        )
    }));
    rules.into()
}
