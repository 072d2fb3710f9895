//! Immutable fields that no migration changes, and what people do about each. A dry run finds more, but takes
//! a cluster and the right to write.

use std::collections::HashMap;

use serde_json::Value;

use super::overlay::{Manifests, is_of};
use super::verdict::{IMMUTABLE, Obstacle};
use crate::engine::{Progress, Query, View};
use crate::labels::Selector;
use crate::object::Kind;
use crate::object::json::{at, field};
use crate::workload::is_equivalent;

const NEW_JOB: &str = "Delete the Job before the upgrade, give it a new name, or make it a Helm hook";
const NEW_CLAIM: &str = "Create a claim under a new name, and copy the data";
const NEW_BINDING: &str = "Delete the binding before the upgrade, or give it a new name";
const NEW_CONFIGURATION: &str = "Give it a new name";

/// The kind, the field and the cure. A ConfigMap or Secret counts only if it says that it is immutable.
const FIXED: [(&str, &str, &str); 10] = [
    ("Job", "/spec/template/spec", NEW_JOB),
    ("Job", "/spec/template/metadata", NEW_JOB),
    ("Job", "/spec/completionMode", NEW_JOB),
    ("Service", "/spec/clusterIP", "Leave clusterIP as it is, or add a Service under a new name"),
    ("PersistentVolumeClaim", "/spec/storageClassName", NEW_CLAIM),
    ("PersistentVolumeClaim", "/spec/accessModes", NEW_CLAIM),
    ("RoleBinding", "/roleRef/name", NEW_BINDING),
    ("ClusterRoleBinding", "/roleRef/name", NEW_BINDING),
    ("ConfigMap", "/data", NEW_CONFIGURATION),
    ("Secret", "/data", NEW_CONFIGURATION),
];
/// Those that are compared with a cluster. The `view` role reads no binding or Secret.
pub const READ: [Kind; 3] = [Kind::Job, Kind::Service, Kind::PersistentVolumeClaim];

fn differs(old: &Value, new: &Value, pointer: &str) -> bool {
    let [mut before, after] = [old, new].map(|object| at(object, pointer).clone());
    // The server adds labels to a Job's template.
    crate::object::json::retain_keys(&mut before, "/labels", |key| {
        !key.ends_with("controller-uid") && !key.ends_with("job-name") || after["labels"].get(key).is_some()
    });
    let applies = pointer != "/data" || old["immutable"] == true;
    applies && !after.is_null() && after != "" && !before.is_null() && !is_equivalent(&before, &after)
}

pub fn obstacles(view: &View, manifests: &Manifests) -> Progress<Vec<Obstacle>> {
    let mut present: Vec<_> = manifests.old.iter().flatten().collect();
    for kind in READ
        .into_iter()
        .filter(|kind| manifests.old.is_none() && manifests.new.iter().any(|m| is_of(m, *kind)))
    {
        present.extend(
            view.if_allowed(Query::List(kind, Selector::everything()))?
                .unwrap_or_default()
                .iter()
                .map(|o| o.json()),
        );
    }
    let key = |object: &Value| {
        ["/apiVersion", "/kind", "/metadata/name"]
            .map(|part| at(object, part).as_str().unwrap_or_default().to_string())
    };
    let present: HashMap<_, _> = present.into_iter().map(|object| (key(object), object)).collect();
    let obstacle = |new: &Value| {
        let (old, [api_version, kind, name]) = (present.get(&key(new))?, key(new));
        let is_built_in = !api_version.contains('.') || api_version.starts_with("rbac.authorization.k8s.io/");
        let (_, pointer, cure) = FIXED
            .iter()
            .find(|(fixed, pointer, _)| is_built_in && *fixed == kind && differs(old, new, pointer))?;
        let message = format!(
            "{kind} {name} changes {}, which is immutable and which reselect does not migrate. {cure}.",
            field(pointer)
        );
        Some(Obstacle::of_the_upgrade(&manifests.namespace, &format!("{kind} {name}"), IMMUTABLE, message))
    };
    Ok(manifests.new.iter().filter_map(obstacle).collect())
}
