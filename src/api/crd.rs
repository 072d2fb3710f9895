//! The CustomResourceDefinitions, generated from the types.

use kube::CustomResourceExt;
use serde_json::json;

use super::{DependentRule, SelectorGuard, SelectorMigration};
use crate::object::json::set;

pub fn crd_yaml() -> Result<String, serde_saphyr::SerializeError> {
    let mut crd = json!(SelectorMigration::crd());
    // Without this, kstatus readers call a migration done before the operator has seen it.
    set(
        &mut crd,
        "/spec/versions/0/schema/openAPIV3Schema/properties/status/default",
        json!({"observedGeneration": -1}),
    );
    let all = [crd, json!(DependentRule::crd()), json!(SelectorGuard::crd())];
    Ok(all.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?.join("---\n"))
}
