//! Everything of ours on other objects, and what may be done about it when its migration is gone.
//!
//! It goes by what the objects show, as there may be no snapshot. Nothing is removed that a pod or a
//! selector could still rest on; for that, the user is told what to do.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;

use super::autoscalers::FROZEN;
use super::handover::deployment::replica_sets::{is_gated, ungate};
use super::handover::revisioned::UPDATE_STRATEGY;
use super::state::stored;
use crate::api::{Status, keys};
use crate::dependents::kinds::{Scaler, installed, local_sites};
use crate::dependents::pin::{Pin, Record, hooks};
use crate::engine::{Progress, Propagation, Query, Store, View, Write};
use crate::labels::Selector;
use crate::object::managed_fields::{self, MANAGER};
use crate::object::{ANNOTATIONS, Kind, LABELS, Object, json};
use crate::workload::PAUSED;
use crate::workload::parking::{is_anchor, is_anchor_or_parking};

/// Longer than the admission request that a new record may be waiting for.
const YOUNG_SECONDS: i64 = 60;
const KINDS: [Kind; 6] = [
    Kind::Deployment,
    Kind::StatefulSet,
    Kind::DaemonSet,
    Kind::ReplicaSet,
    Kind::ControllerRevision,
    Kind::PersistentVolumeClaim,
];

pub struct Trace {
    pub kind: Kind,
    pub name: String,
    pub what: String,
    pub fate: Fate,
}

pub enum Fate {
    /// Completes "in use by ...".
    InUse(String),
    Removable(Write),
    /// It goes once the others have.
    Later,
    /// What the user has to do, and the arguments of kubectl for it.
    Yours(&'static str, Option<String>),
}

/// What one namespace has.
struct Namespace<'a> {
    objects: Vec<&'a Object>,
    /// Our label keys that some selector names.
    selected: BTreeSet<String>,
}

/// Those that a user writes are not traces.
fn is_ours(key: &str) -> bool {
    key.starts_with(keys::PREFIX) && ![keys::AUTOMATIC, keys::AUDIT_IGNORE].contains(&key)
}

fn keys_at(object: &Object, pointer: &str) -> Vec<String> {
    object
        .at(pointer)
        .as_object()
        .into_iter()
        .flat_map(|map| map.keys())
        .filter(|key| is_ours(key))
        .cloned()
        .collect()
}

fn reference(object: &Object) -> String {
    format!("{}/{}", object.kind.resource(), object.name())
}

fn yours(what: impl Into<String>, cure: &'static str, command: Option<String>) -> Option<(String, Fate)> {
    Some((what.into(), Fate::Yours(cure, command)))
}

fn edit(
    what: impl Into<String>,
    object: &Object,
    change: impl FnOnce(&mut Object),
) -> Option<(String, Fate)> {
    Some((what.into(), Fate::Removable(Write::edit(object, change)?)))
}

fn deletion(what: &str, object: &Object) -> Option<(String, Fate)> {
    Some((what.into(), Fate::Removable(Write::delete(object, Propagation::Background))))
}

fn has_pods(object: &Object) -> bool {
    object.replicas() > 0 || object.counted_replicas() > 0
}

const ONCE_SERVED: &str = "delete it once your workload is available and your Services select its pods";

impl Namespace<'_> {
    fn owner(&self, object: &Object) -> Option<&Object> {
        let is_workload = |other: &Object| KINDS[..3].contains(&other.kind) && !other.is_deleting();
        self.objects.iter().copied().find(|other| is_workload(other) && object.is_owned_by(other.uid()))
    }

    fn of_workload(&self, workload: &Object) -> Option<(String, Fate)> {
        let (name, is_temporary) = (reference(workload), workload.label(keys::MIGRATION).is_some());
        let finalizer = workload.finalizers().into_iter().find(|finalizer| is_ours(finalizer));
        let has_parked = self.objects.iter().any(|set| set.is_parked() && set.is_owned_by(workload.uid()));
        match finalizer {
            Some(keys::HOLD_FINALIZER) if workload.is_deleting() && !is_temporary => yours(
                "deleted, and kept by the finalizer reselect.io/hold",
                "save it if you have no manifest, then let it go",
                Some(format!(
                    r#"patch {name} -p '{{"metadata":{{"$deleteFromPrimitiveList/finalizers":["{}"]}}}}'"#,
                    keys::HOLD_FINALIZER
                )),
            ),
            Some(finalizer) => {
                edit(format!("finalizer {finalizer}"), workload, |w| w.set_finalizer(finalizer, false))
            }
            None if workload.is_deleting() => None,
            None if has_parked => Some(("its ReplicaSets are parked".into(), Fate::Later)),
            None if is_temporary && has_pods(workload) => {
                yours("temporary, with pods", ONCE_SERVED, Some(format!("delete {name}")))
            }
            None if is_temporary => deletion("temporary, with no pods", workload),
            None if workload.template_labels().contains_key(keys::BRIDGE) => yours(
                "the temporary label reselect.io/bridge in its pod template",
                "remove it once no selector names it; the pods roll",
                Some(format!(
                    r#"patch {name} -p '{{"spec":{{"template":{{"metadata":{{"labels":{{"{}":null}}}}}}}}}}'"#,
                    keys::BRIDGE
                )),
            ),
            None if workload.is_paused() && managed_fields::is_ours(workload, PAUSED) => yours(
                "paused",
                "resume it once your Services select its pods",
                Some(format!("rollout resume {name}")),
            ),
            None if workload.text(&format!("{UPDATE_STRATEGY}/type")) == "OnDelete"
                && managed_fields::managers(workload, &format!("{UPDATE_STRATEGY}/type")) == [MANAGER] =>
            {
                yours(
                    "updateStrategy OnDelete",
                    "give it yours again",
                    Some(format!(
                        r#"patch {name} -p '{{"spec":{{"updateStrategy":{{"type":"RollingUpdate"}}}}}}'"#
                    )),
                )
            }
            None => None,
        }
    }

    fn of_set(&self, set: &Object) -> Option<(String, Fate)> {
        let (is_bridged, owner) = (set.template_labels().contains_key(keys::BRIDGE), self.owner(set));
        let is_touched = is_bridged || is_gated(set) || set.label(keys::MIGRATION).is_some();
        match owner {
            _ if set.is_deleting() => None,
            Some(owner) if set.is_parked() => edit("parked", set, |set| set.unpark(Some(owner))),
            // An orphan that was sheltered from a replacement.
            None if set.is_parked() && !is_touched => yours(
                "a parked orphan",
                "free it; a Deployment that selects it will scale it away",
                Some(format!(
                    "patch {} --type merge -p '{{\"metadata\":{{\"ownerReferences\":null}}}}'",
                    reference(set)
                )),
            ),
            None if is_touched && has_pods(set) => {
                yours("pods with no Deployment", ONCE_SERVED, Some(format!("delete {}", reference(set))))
            }
            None if is_touched
                && self.objects.iter().any(|o| o.finalizers().contains(&keys::HOLD_FINALIZER)) =>
            {
                Some(("history".into(), Fate::Later))
            }
            None if is_touched => deletion("history with no Deployment", set),
            Some(owner) if is_bridged || is_gated(set) => {
                let mut clean = set.clone();
                clean.set_template_label(keys::BRIDGE, None);
                ungate(&mut clean);
                // A Deployment runs the oldest ReplicaSet that has its template.
                match (clean.plain_template() == owner.plain_template(), has_pods(set)) {
                    _ if owner.template_labels().contains_key(keys::BRIDGE)
                        || self.selected.contains(keys::BRIDGE) =>
                    {
                        Some(("its template".into(), Fate::Later))
                    }
                    (true, false) => deletion("a twin of the current revision", set),
                    _ => edit("its template", set, |set| *set = clean),
                }
            }
            _ => None,
        }
    }

    fn of_dependent(&self, object: &Object) -> Option<(String, Fate)> {
        let is_marked = object.label(keys::MARKER).is_some() || managed_fields::has_content_of_ours(object);
        let sites = local_sites(object);
        let is_our_hash =
            |key: &str| is_marked && [keys::POD_TEMPLATE_HASH, keys::REVISION_HASH].contains(&key);
        let named =
            sites.iter().flat_map(|site| site.selector.keys()).find(|key| is_ours(key) || is_our_hash(key));
        let named =
            named.map(String::as_str).or(sites.iter().any(|site| site.tag.is_some()).then_some(keys::PIN));
        let scaler = Scaler::of(object.kind);
        let pause = scaler.as_ref().and_then(|scaler| scaler.reference.annotation.as_ref());
        let pause = pause.filter(|key| managed_fields::is_ours(object, &json::child(ANNOTATIONS, key)));
        let replace = "write your manifest with `kubectl replace`, once the pods have its labels";
        match (named, pause) {
            _ if object.kind == Kind::Service && object.label(keys::MIGRATION).is_some() => {
                deletion("a probe", object)
            }
            (Some(key), _) => yours(format!("selects by {key}"), replace, None),
            _ if scaler.as_ref().is_some_and(|scaler| scaler.name(object).starts_with(FROZEN)) => {
                yours("suspended", "write your manifest with `kubectl replace`", None)
            }
            (_, Some(key)) => yours(
                "suspended",
                "resume it once its workload is there",
                Some(format!("annotate {} {key}-", reference(object))),
            ),
            _ => None,
        }
    }

    /// What any kind can have. By now, nothing else of ours is on the object.
    fn of_metadata(&self, object: &Object) -> Option<(String, Fate)> {
        let names = [keys_at(object, LABELS), keys_at(object, ANNOTATIONS)].concat();
        let is_anchored = object.owners().iter().any(is_anchor);
        // Nobody applies the other kinds.
        let is_applied = ![
            Kind::ReplicaSet,
            Kind::ControllerRevision,
            Kind::PersistentVolumeClaim,
            Kind::HorizontalPodAutoscaler,
        ]
        .contains(&object.kind);
        if !names.is_empty() {
            edit(names.join(", "), object, |object| {
                [LABELS, ANNOTATIONS]
                    .iter()
                    .for_each(|map| json::retain_keys(object.json_mut(), map, |key| !is_ours(key)))
            })
        } else if is_anchored && object.owners().len() == 1 && object.kind == Kind::ControllerRevision {
            yours("history with no workload", ONCE_SERVED, Some(format!("delete {}", reference(object))))
        } else if is_anchored && object.owners().len() == 1 {
            let command = format!(
                "patch {} --type merge -p '{{\"metadata\":{{\"ownerReferences\":null}}}}'",
                reference(object)
            );
            yours(
                "the Namespace as its only owner",
                "remove that, unless a deploy tool would then prune it",
                Some(command),
            )
        } else if is_anchored {
            edit("the Namespace as an owner", object, Object::unanchor)
        } else {
            edit("field manager reselect", object, |object| managed_fields::give_back(object, &[]))
                .filter(|_| is_applied)
        }
    }

    fn of_pod(&self, pod: &Object) -> Option<(String, Fate)> {
        let (ours, is_anchored) = (keys_at(pod, LABELS), pod.owners().iter().any(is_anchor_or_parking));
        let what = Vec::from_iter(
            ours.iter().map(String::as_str).chain(is_anchored.then_some("the Namespace as an owner")),
        )
        .join(", ");
        if what.is_empty() || pod.is_deleting() {
            None
        } else if ours.iter().any(|key| self.selected.contains(key)) {
            Some((what, Fate::Later))
        } else if pod.controller().is_none() {
            yours(
                format!("{what}, and no controller"),
                ONCE_SERVED,
                Some(format!("delete pod/{}", pod.name())),
            )
        } else {
            edit(what, pod, |pod| {
                ours.iter().for_each(|key| pod.set_label(key, None));
                if is_anchored {
                    pod.replace_owners(is_anchor_or_parking, None);
                }
            })
        }
    }

    fn is_record(object: &Object) -> bool {
        matches!(object.kind, Kind::ControllerRevision | Kind::ConfigMap)
            && object.name().starts_with("reselect-")
            && (object.label(keys::MIGRATION).is_some() || object.label(keys::PIN_RECORD).is_some())
    }

    /// A migration that has started, or a pin. They can't be told apart by object, so one keeps all.
    ///
    /// This is read last, so it finds whatever made the traces that were read. One that starts later writes
    /// to an object before it relies on it, which fails the guard of our removal.
    fn user(&self, view: &View, now: Timestamp) -> Progress<Option<String>> {
        let is_installed =
            view.store == Store::ConfigMaps || view.directory()?.serves(Kind::SelectorMigration);
        let migrations =
            if is_installed { view.list(Kind::SelectorMigration, Selector::everything())? } else { &[] };
        let has_started = |migration: &&Object| {
            let token = stored::token(migration.uid());
            !Status::from(*migration).is_finished()
                && (migration.finalizers().contains(&keys::MIGRATION_FINALIZER)
                    || self.objects.iter().any(|object| object.label(keys::MIGRATION) == Some(&token)))
        };
        let is_at_work = |record: &Record| {
            let dependent = self.objects.iter().find(|object| record.is_for(object));
            dependent.is_some_and(|dependent| Pin::of(dependent).is_some())
                || now.as_second().saturating_sub(record.began) < YOUNG_SECONDS
        };
        let mut records = view.list(view.records(), Record::any())?.iter().filter_map(Record::open);
        let pin = records
            .find(is_at_work)
            .map(|Record { dependent, .. }| format!("the pin of {} {}", dependent.kind, dependent.name));
        Ok(migrations.iter().find(has_started).map(ToString::to_string).or(pin))
    }
}

/// At most one for each object: the next thing to see to.
pub fn find(view: &View, now: Timestamp) -> Progress<Vec<Trace>> {
    let dependents = Vec::from_iter(
        installed::kinds(view.directory()?).iter().map(|d| d.kind).filter(|kind| kind.is_namespaced()),
    );
    let all = |kind: &Kind| Query::List(*kind, Selector::everything());
    view.prefetch(KINDS.iter().chain(&dependents).chain([&Kind::Pod]).map(all))?;
    let mut objects = Vec::new();
    for kind in KINDS.iter().chain(&dependents) {
        // A selector that we can't see may rest on a label.
        objects.extend(view.list(*kind, Selector::everything())?);
    }
    if view.store == Store::ConfigMaps {
        objects.extend(view.list(Kind::ConfigMap, Selector::having(keys::MIGRATION))?);
    }
    let selectors = objects
        .iter()
        .filter(|object| object.label(keys::MIGRATION).is_none())
        .flat_map(|object| local_sites(object));
    let selected = selectors.flat_map(|site| Vec::from_iter(site.selector.keys().cloned())).collect();
    let here = Namespace { objects, selected };

    let trace = |kind, name: &str, (what, fate)| Trace { kind, name: name.into(), what, fate };
    let (records, others): (Vec<&Object>, Vec<_>) =
        here.objects.iter().partition(|object| Namespace::is_record(object));
    let mut traces = Vec::from_iter(others.into_iter().filter_map(|object| {
        let own = match object.kind {
            Kind::Deployment | Kind::StatefulSet | Kind::DaemonSet => here.of_workload(object),
            Kind::ReplicaSet => here.of_set(object),
            _ => here.of_dependent(object),
        };
        Some(trace(
            object.kind,
            object.name(),
            own.or_else(|| here.of_metadata(object).filter(|_| !object.is_deleting()))?,
        ))
    }));
    let pods = view.list(Kind::Pod, Selector::everything())?.iter();
    traces.extend(pods.filter_map(|pod| Some(trace(Kind::Pod, pod.name(), here.of_pod(pod)?))));
    // A snapshot may be the only copy of a workload.
    let are_last = traces.is_empty();
    traces.extend(records.into_iter().filter_map(|record| {
        let found = if are_last { deletion("a record", record)? } else { ("a record".into(), Fate::Later) };
        Some(trace(record.kind, record.name(), found))
    }));
    if let Some(user) = here.user(view, now)? {
        traces.iter_mut().for_each(|trace| trace.fate = Fate::InUse(user.clone()));
    }
    Ok(traces)
}

/// The entry for a namespace's pods in the webhook configuration of this name.
pub fn of_pod_hook(view: &View, configuration: &str, namespace: &str) -> Progress<Option<Trace>> {
    let Some(found) = view.get(Kind::MutatingWebhookConfiguration, configuration)? else { return Ok(None) };
    let fate = match hooks::removal(found, namespace) {
        None => return Ok(None),
        Some(removal) if view.list(Kind::ControllerRevision, Record::any())?.is_empty() => {
            Fate::Removable(removal)
        }
        Some(_) => Fate::InUse("the namespace's pins".into()),
    };
    Ok(Some(Trace {
        kind: found.kind,
        name: configuration.into(),
        what: "an entry for the namespace's pods".into(),
        fate,
    }))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::engine::memory::{Memory, object};
    use crate::migration::testing::{pod, service};

    fn removals(traces: Progress<Vec<Trace>>) -> Vec<Write> {
        let removal = |trace: Trace| if let Fate::Removable(write) = trace.fate { Some(write) } else { None };
        traces.unwrap().into_iter().filter_map(removal).collect()
    }

    #[test]
    fn nothing_is_taken_from_a_migration_that_starts_between_two_reads() {
        let pod = |labels| pod("web-1", labels).under(Kind::ReplicaSet, "web");
        let mut idle = Memory::of([service("web", "app=web"), pod("app=web")]);
        let own = json!({"apiVersion": "reselect.io/v1", "kind": "SelectorMigration"});
        idle.offline.directory = Arc::new(installed::implied_by([&own]));
        let left = idle.clone().and([pod("app=web,reselect.io/bridge=a")]);
        let migration = object(Kind::SelectorMigration, "web", "", json!({}));
        let started = left
            .clone()
            .and([service("web", "reselect.io/bridge=a"), migration.finalized(&[keys::MIGRATION_FINALIZER])]);
        let step = |view: &View| find(view, Timestamp::UNIX_EPOCH);
        for reads in 0..20 {
            assert_eq!(removals(idle.overtaken(reads, &started, step)), [], "after {reads} reads");
        }
        // One that starts after the last read writes to the pod, which fails the guard.
        let unlabel = Write::edit(&left.get(Kind::Pod, "web-1"), |pod| pod.set_label(keys::BRIDGE, None));
        assert_eq!(removals(left.run(step)), Vec::from_iter(unlabel));
    }
}
