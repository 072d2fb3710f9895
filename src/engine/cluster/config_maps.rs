//! [`Store::ConfigMaps`]: does for a migration in a ConfigMap what the API server does for the resource, and gives a
//! record in a ConfigMap the shape of a ControllerRevision. No step can tell the difference.

use serde_json::{Value, json};

use super::{Cluster, Failure};
use crate::api::{Spec, keys};
use crate::engine::request::Refusal;
use crate::engine::store::Store;
use crate::engine::write::{Action, Write};
use crate::object::{Kind, Object, RESOURCE_VERSION};

const MIGRATION: Kind = Kind::SelectorMigration;
const GENERATION: &str = "/metadata/generation";
/// The keys of a ConfigMap's data, and the fields that they hold as JSON. A finalizer that no operator removes would
/// keep the namespace from being deleted, so it is only noted.
const OF_A_MIGRATION: [(&str, &str); 3] =
    [("spec", "/spec"), ("status", "/status"), ("finalizers", "/metadata/finalizers")];
const OF_A_RECORD: [(&str, &str); 2] = [("revision", "/revision"), ("record", "/data")];

fn packed(object: &Object, fields: &[(&str, &str)]) -> Object {
    let mut map = Object::new(Kind::ConfigMap, json!({"metadata": object.at("/metadata")}));
    map.remove("/metadata/finalizers");
    for (key, pointer) in fields {
        map.set(&format!("/data/{key}"), object.json().pointer(pointer).map(Value::to_string));
    }
    map
}

fn unpacked(kind: Kind, map: &Object, fields: &[(&str, &str)]) -> Object {
    let mut object = Object::new(kind, json!({"metadata": map.at("/metadata")}));
    for (key, pointer) in fields {
        // What is no JSON stays text, and so is reported as damaged.
        let text = map.at("/data")[key].as_str();
        object.set(pointer, text.map(|text| text.parse().unwrap_or_else(|_| Value::from(text))));
    }
    object
}

fn name_of_map(migration: &str) -> String {
    format!("{}{migration}", Store::ConfigMaps.carrier(MIGRATION).prefix)
}

fn as_map(migration: &Object) -> Object {
    let mut map = packed(migration, &OF_A_MIGRATION);
    map.set("/metadata/name", name_of_map(migration.name()));
    map.set_label(keys::STORES, Some(MIGRATION.name()));
    map.set_annotation(keys::GENERATION, Some(&migration.count(GENERATION).to_string()));
    map.remove(GENERATION);
    map
}

/// `None` for any other ConfigMap.
pub(super) fn as_migration(map: &Object) -> Option<Object> {
    let name = map.name().strip_prefix(&name_of_map("")).filter(|_| map.label(keys::STORES).is_some())?;
    let mut migration = unpacked(MIGRATION, map, &OF_A_MIGRATION);
    migration.set("/metadata/name", name);
    migration.set(GENERATION, map.annotation(keys::GENERATION).and_then(|text| text.parse::<i64>().ok()));
    Some(migration)
}

/// Any other object comes back as it is.
pub(super) fn as_record(object: Object) -> Object {
    let is_record = object.kind == Kind::ConfigMap
        && [keys::MIGRATION, keys::PIN_RECORD].iter().any(|key| object.label(key).is_some());
    if is_record { unpacked(object.kind, &object, &OF_A_RECORD) } else { object }
}

fn refusal(code: u16, message: String) -> Refusal {
    Refusal { code, message }
}

/// With the defaults of the CRD.
fn created(json: &Value) -> Result<Object, Failure> {
    let mut migration = Object::new(MIGRATION, json.clone());
    let spec = Spec::read(&migration);
    migration.set("/spec", json!(spec.map_err(|why| Failure::Refused(refusal(422, why.to_string())))?));
    migration.set("/status/observedGeneration", -1);
    migration.set(GENERATION, 1);
    Ok(migration)
}

fn patched(old: &Object, patch: &Value) -> Result<Object, Failure> {
    let mut new = old.clone();
    json_patch::merge(new.json_mut(), patch);
    if new.uid() != old.uid() || new.at(RESOURCE_VERSION) != old.at(RESOURCE_VERSION) {
        return Err(Failure::Stale(refusal(409, format!("{old} has changed"))));
    }
    if old.text("/spec/mode") == "Abort" && new.text("/spec/mode") != "Abort" {
        return Err(Failure::Refused(refusal(
            422,
            format!("{old} is being aborted, which can't be taken back"),
        )));
    }
    new.set(GENERATION, old.count(GENERATION).saturating_add((new.at("/spec") != old.at("/spec")).into()));
    Ok(new)
}

/// Whoever may write a ConfigMap may have named the kind. They must not get the next user's rights elsewhere, or on
/// what limits them: roles, quotas, and the other kinds of the groups with no domain.
fn is_within_bounds(kind: Kind) -> bool {
    let sets_limits = match kind {
        Kind::Custom(_) => !kind.group().contains('.') || kind.group() == "rbac.authorization.k8s.io",
        _ => kind == Kind::ResourceQuota,
    };
    let is_plain = |part: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    !sets_limits
        && kind.is_namespaced()
        && kind.api_version().splitn(2, '/').chain([kind.plural()]).all(is_plain)
}

/// Where the API server guards `blockOwnerDeletion`, it takes a right that `edit` lacks. All that the flag does is make
/// a deletion in the foreground wait.
fn without_blocking_owners(write: &Write) -> Write {
    let mut write = write.clone();
    let owners = write.body_mut().pointer_mut(crate::object::OWNERS).and_then(Value::as_array_mut);
    for owner in owners.into_iter().flatten().filter(|owner| owner["apiVersion"] == "apps/v1") {
        crate::object::json::set(owner, "/blockOwnerDeletion", Value::Null);
    }
    write
}

impl Cluster {
    pub(super) async fn migration_in_a_map(&self, name: &str) -> Result<Option<Object>, Failure> {
        Ok(self.fetch(Kind::ConfigMap, &name_of_map(name)).await?.as_ref().and_then(as_migration))
    }

    pub(super) async fn request_with_maps(&self, write: &Write, dry_run: bool) -> Result<String, Failure> {
        if !is_within_bounds(write.kind) {
            let message = format!("a migration in a ConfigMap may not {write}");
            return Err(Failure::Refused(refusal(403, message)));
        }
        match (write.kind, &write.action) {
            (MIGRATION, _) => {
                let map =
                    Object::parse(Kind::ConfigMap, &self.request_of_a_migration(write, dry_run).await?)?;
                Ok(as_migration(&map).unwrap_or(map).json().to_string())
            }
            (Kind::ConfigMap, Action::Create(json)) => {
                let mut map = packed(&Object::new(write.kind, Value::clone(json)), &OF_A_RECORD);
                map.set("/immutable", true);
                self.request_as_owner(&Write::create(map), dry_run).await
            }
            _ => self.request_as_owner(write, dry_run).await,
        }
    }

    async fn request_as_owner(&self, write: &Write, dry_run: bool) -> Result<String, Failure> {
        let plain = without_blocking_owners(write);
        match self.request_now(write, dry_run).await {
            Err(Failure::Refused(why)) if plain != *write && why.message.contains("blockOwnerDeletion") => {
                self.request_now(&plain, dry_run).await
            }
            answer => answer,
        }
    }

    async fn request_of_a_migration(&self, write: &Write, dry_run: bool) -> Result<String, Failure> {
        let patch = match &write.action {
            Action::Create(json) => {
                return self.request_now(&Write::create(as_map(&created(json)?)), dry_run).await;
            }
            Action::Delete(_) => {
                let deletion =
                    Write { kind: Kind::ConfigMap, name: name_of_map(&write.name), ..write.clone() };
                return self.request_now(&deletion, dry_run).await;
            }
            Action::Merge(patch) | Action::MergeStatus(patch) | Action::StrategicMerge(patch) => patch,
        };
        loop {
            let gone = || Failure::Stale(refusal(404, format!("{MIGRATION} {} is gone", write.name)));
            let old = self.migration_in_a_map(&write.name).await?.ok_or_else(gone)?;
            let (map, new) = (as_map(&old), as_map(&patched(&old, patch)?));
            let Some(edit) = Write::edit(&map, |map| *map = new) else { return Ok(map.json().to_string()) };
            match self.request_now(&edit, dry_run).await {
                Err(Failure::Stale(_)) if write.at(RESOURCE_VERSION).is_null() => {}
                answer => return answer,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::WorkloadKind;
    use crate::engine::memory::object;
    use crate::object::Definition;

    fn stored() -> Object {
        let asked = Spec::of(WorkloadKind::Deployment, "web").resource("web", None);
        let map = as_map(&created(asked.json()).unwrap());
        as_migration(&map.with(json!({"metadata": {"uid": "u", "resourceVersion": "7"}}))).unwrap()
    }

    #[test]
    fn a_patch_is_guarded_and_counts_generations_as_for_the_resource() {
        let aborted = patched(&stored(), &json!({"spec": {"mode": "Abort"}})).unwrap();
        for (old, patch, expected) in [
            (&stored(), json!({"status": {"step": "Swap"}, "metadata": {"resourceVersion": "7"}}), Ok(1)),
            (&stored(), json!({"spec": {"mode": "Run"}}), Ok(1)),
            (&stored(), json!({"spec": {"mode": "Pause"}}), Ok(2)),
            (&stored(), json!({"metadata": {"resourceVersion": "6"}}), Err("conflict")),
            (&stored(), json!({"metadata": {"uid": "another"}}), Err("conflict")),
            (&aborted, json!({"spec": {"mode": "Run"}}), Err("refused")),
        ] {
            let new = patched(old, &patch).map(|new| as_migration(&as_map(&new)).unwrap());
            assert_eq!(new.map(|new| new.count(GENERATION)).map_err(|why| why.kind()), expected, "{patch}");
        }
    }

    #[test]
    fn a_finalizer_is_only_noted_and_a_users_config_map_is_nothing_of_ours() {
        let map = as_map(&stored().with(json!({"metadata": {"finalizers": ["ours"]}})));
        assert!(map.finalizers().is_empty());
        assert_eq!(as_migration(&map).unwrap().finalizers(), ["ours"]);
        let theirs =
            object(Kind::ConfigMap, "reselect.web", "", json!({"data": {"record": "1", "spec": "{}"}}));
        assert_eq!((as_migration(&theirs), as_record(theirs.clone())), (None, theirs));
    }

    #[test]
    fn a_record_comes_back_whole() {
        let content = json!({"revision": 2, "data": {"snapshot": "text", "version": 3}});
        let record = object(Kind::ConfigMap, "lock", "reselect.io/migration=token", content);
        assert_eq!(as_record(packed(&record, &OF_A_RECORD)), record);
    }

    #[test]
    fn a_kind_that_a_config_map_names_leads_nowhere_else() {
        for (api_version, plural, is_namespaced, expected) in [
            ("keda.sh/v1", "scaledobjects", true, true),
            ("rbac.authorization.k8s.io/v1", "clusterroles", false, false),
            ("rbac.authorization.k8s.io/v1", "rolebindings", true, false),
            ("v1", "limitranges", true, false),
            ("apps/v1/namespaces/other/deployments/x?", "a", true, false),
            ("apps/v1", "../../other/deployments", true, false),
        ] {
            let (api_version, plural) = (api_version.into(), plural.into());
            let kind = Definition { api_version, name: "A".into(), plural, is_namespaced, rule: Value::Null };
            assert_eq!(is_within_bounds(Kind::Custom(kind.into())), expected);
        }
    }
}
