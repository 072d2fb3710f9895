//! What only a preview looks at: kinds that are never edited, and kinds that no rule describes.

use serde::Deserialize;
use serde_json::{Value, json};

use super::kinds::{DependentKind, installed, sites};
use crate::api::Handling;
use crate::engine::Directory;
use crate::labels::{Cohort, Labels, Selector};
use crate::object::json::{child, field};
use crate::object::path::Path;
use crate::object::{Kind, Object};

/// Kubernetes' own groups that have a dot in their name and namespaced kinds, and ours.
const FAMILIAR: [&str; 10] = [
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "metrics.k8s.io",
    "networking.k8s.io",
    "rbac.authorization.k8s.io",
    "reselect.io",
    "resource.k8s.io",
    "storage.k8s.io",
];

/// The kinds whose objects [`warnings`] is for.
pub fn kinds(directory: &Directory) -> Vec<Kind> {
    let known = installed::kinds(directory);
    let custom = directory
        .served
        .iter()
        .filter(|s| s.is_namespaced && s.group.contains('.') && !FAMILIAR.contains(&&*s.group));
    let unknown = custom
        .map(|served| served.with_rule(Value::Null))
        .filter(|kind| known.iter().all(|k| k.kind != *kind));
    let warning = known.iter().filter(|known| known.rule.handling == Handling::Warn).map(|known| known.kind);
    warning.chain(unknown).collect()
}

/// Each part that could be a selector which the pods leave: its pointer, path, format and terms.
fn suspects(
    value: &Value,
    pointer: &str,
    path: &str,
    moved: &Cohort,
) -> Vec<(String, String, &'static str, Selector)> {
    let as_full = Selector::read(value).map(|selector| ("LabelSelector", selector));
    let as_map = Labels::deserialize(value).ok().map(|labels| ("Map", labels.into()));
    let mut readings = as_full.into_iter().chain(as_map).filter(|_| value.is_object());
    if let Some((format, selector)) = readings.find(|(_, selector)| moved.leaves(selector)) {
        return vec![(pointer.into(), path.into(), format, selector)];
    }
    // Metadata at any depth gives labels, and selects nothing.
    let fields = value
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| *key != "metadata" && (*key != "status" || !path.is_empty()));
    let fields = fields.map(|(key, inner)| (inner, child(pointer, key), format!("{path}.{key}")));
    let items = value.as_array().into_iter().flatten().enumerate();
    let items = items.map(|(index, inner)| (inner, format!("{pointer}/{index}"), format!("{path}[]")));
    fields.chain(items).flat_map(|(inner, pointer, path)| suspects(inner, &pointer, &path, moved)).collect()
}

pub fn warnings(object: &Object, namespace: &Object, moved: &Cohort) -> Vec<String> {
    if let Some(known) = DependentKind::of(object.kind) {
        let changing = sites(object, &known.rule, namespace).into_iter().filter_map(|site| {
            let effect = if moved.leaves(&site.selector) {
                "stop"
            } else {
                moved.joins(&site.selector).then_some("begin")?
            };
            Some(format!(
                "{object} will {effect} matching these pods by {} in {}; it is never edited",
                site.selector,
                field(&site.pointer)
            ))
        });
        return changing.collect();
    }
    let warning = |(pointer, path, format, selector): (String, String, _, Selector)| {
        let path = path.trim_start_matches('.');
        let spec = json!({"group": object.kind.group(), "kind": object.kind.name(), "selectors": [{"path": path, "format": format}]});
        let mut rule = Object::named(Kind::DependentRule, &object.kind.resource());
        rule.set("/spec", spec);
        let cure = match path.parse::<Path>() {
            Ok(_) => format!("If it selects pods, apply this rule: {}", rule.json()),
            Err(_) => "If it selects pods, change it yourself".into(),
        };
        format!("{object} has {selector} in {}, which the pods will no longer match. {cure}", field(&pointer))
    };
    suspects(object.json(), "", "", moved).into_iter().map(warning).collect()
}
