//! Compares two renders or revisions of a release.

use std::collections::BTreeMap;

use serde_json::Value;

use super::overlay::{Dropped, Manifest, is_of};
use crate::object::SELECTOR;
use crate::object::json::{child, field};
use crate::workload::{WORKLOADS, stateful};

/// These make pods or describe a schema, and hold no selector that a migration is about.
const SKIPPED: [&str; 4] =
    ["/spec/template", "/spec/jobTemplate", "/spec/versions", "/spec/volumeClaimTemplates"];

/// Its namespace, and its kind and name.
fn identity(manifest: &Manifest, namespace: &str) -> (String, String) {
    (manifest.namespace(namespace).into(), manifest.title())
}

/// `namespace` is the release's.
pub fn dropped(earlier: &[Manifest], later: &[Manifest], namespace: &str) -> Dropped {
    let [earlier, later] =
        [earlier, later].map(|all| Dropped::from_iter(all.iter().map(|m| identity(m, namespace))));
    &earlier - &later
}

fn collect<'a>(value: &'a Value, pointer: String, found: &mut Vec<(String, &'a Value)>) {
    match value {
        _ if SKIPPED.contains(&pointer.as_str()) => {}
        _ if pointer.to_lowercase().ends_with("selector") || pointer.ends_with("/matchLabels") => {
            found.push((pointer, value))
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(key, inner)| collect(inner, child(&pointer, key), found))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| collect(item, format!("{pointer}/{index}"), found)),
        _ => {}
    }
}

/// By the object's identity and the pointer.
fn selectors(manifests: &[Manifest]) -> BTreeMap<((String, String), String), &Value> {
    let mut all = BTreeMap::new();
    for manifest in manifests.iter().filter(|manifest| manifest.is_lasting()) {
        let mut found = Vec::new();
        collect(&manifest.json["spec"], "/spec".into(), &mut found);
        all.extend(found.into_iter().map(|(pointer, value)| ((identity(manifest, ""), pointer), value)));
    }
    all
}

/// A selector that only one of the two has, or that differs, such as "spec.selector of Deployment web".
pub fn differing_selector(one: &[Manifest], other: &[Manifest]) -> Option<String> {
    let (one, other) = (selectors(one), selectors(other));
    let ((_, title), pointer) =
        one.keys().chain(other.keys()).find(|key| one.get(*key) != other.get(*key))?;
    Some(format!("{} of {title}", field(pointer)))
}

/// For each workload of `old`, whether its immutable fields are the same in `new`. `None` if it is missing there.
fn likenesses(old: &[Manifest], new: &[Manifest]) -> impl Iterator<Item = Option<bool>> {
    old.iter().filter(|old| WORKLOADS.into_iter().any(|kind| is_of(&old.json, kind))).map(|old| {
        let new = new.iter().find(|new| identity(new, "") == identity(old, ""))?;
        Some(
            [SELECTOR]
                .iter()
                .chain(&stateful::FIELDS)
                .all(|field| old.json.pointer(field) == new.json.pointer(field)),
        )
    })
}

/// Whether a workload of the one is missing from the other, or has other immutable fields there.
pub fn changes_a_workload(old: &[Manifest], new: &[Manifest]) -> bool {
    likenesses(old, new).any(|is_alike| is_alike != Some(true))
}

/// Whether the API server would refuse the step from the one to the other.
pub fn changes_an_immutable_field(old: &[Manifest], new: &[Manifest]) -> bool {
    likenesses(old, new).any(|is_alike| is_alike == Some(false))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn manifest(kind: &str, name: &str, spec: Value) -> Vec<Manifest> {
        vec![Manifest {
            origin: String::new(),
            json: json!({"kind": kind, "metadata": {"name": name}, "spec": spec}),
        }]
    }

    #[test]
    fn only_a_selector_or_the_name_of_an_object_that_has_one_makes_renders_differ() {
        type Render = fn(&str) -> Vec<Manifest>;
        let renders: [(Render, _); 5] = [
            (
                |x| manifest("Service", "web", json!({"selector": {"id": x}})),
                Some("spec.selector of Service web"),
            ),
            (|x| manifest("Deployment", x, json!({"selector": {}})), Some("spec.selector of Deployment a")),
            (
                |x| {
                    manifest(
                        "NetworkPolicy",
                        "web",
                        json!({"ingress": [{"from": [{"podSelector": {"id": x}}]}]}),
                    )
                },
                Some("spec.ingress[0].from[0].podSelector of NetworkPolicy web"),
            ),
            (
                |x| manifest("Deployment", "web", json!({"selector": {}, "template": {"nodeSelector": x}})),
                None,
            ),
            (|x| manifest("Job", x, json!({"backoffLimit": 1})), None),
        ];
        for (render, expected) in renders {
            assert_eq!(differing_selector(&render("a"), &render("b")).as_deref(), expected);
            assert_eq!(differing_selector(&render("a"), &render("a")), None);
        }
    }
}
