//! What the user of a command may do, asked before anything moves.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;

use super::Error;
use crate::api::{Spec, WorkloadKind};
use crate::dependents::kinds::installed;
use crate::engine::Store;
use crate::engine::cluster::{Cluster, Failure};
use crate::object::{Kind, Object};

/// A resource, as `kubectl auth can-i` names it, and verbs.
pub type Need = (&'static str, &'static [&'static str]);

const READ: &[&str] = &["get", "list", "watch"];
const LIST: &[&str] = &["list"];
const MANAGE: &[&str] = &["get", "list", "watch", "create", "patch", "delete"];

/// Whatever the workload. Dry runs find out about the dependents that a migration really has to edit.
pub const ALWAYS: [Need; 12] = [
    ("namespaces", &["get"]),
    // Where the API server guards owner references, changing them counts as a deletion.
    ("pods", &["get", "list", "watch", "patch", "delete"]),
    ("services", MANAGE),
    ("endpointslices.discovery.k8s.io", &["list", "watch"]),
    ("deployments.apps", READ),
    ("replicasets.apps", READ),
    ("statefulsets.apps", READ),
    ("daemonsets.apps", READ),
    // An operator's lock is one.
    ("controllerrevisions.apps", &["get", "list"]),
    ("poddisruptionbudgets.policy", LIST),
    ("networkpolicies.networking.k8s.io", LIST),
    ("horizontalpodautoscalers.autoscaling", LIST),
];
const REVISIONS: Need = ("controllerrevisions.apps", MANAGE);

pub fn for_workload(kind: WorkloadKind) -> &'static [Need] {
    match kind {
        WorkloadKind::Deployment => &[("deployments.apps", MANAGE), ("replicasets.apps", MANAGE)],
        WorkloadKind::StatefulSet => {
            &[("statefulsets.apps", MANAGE), ("statefulsets.apps/status", &["patch"]), REVISIONS]
        }
        WorkloadKind::DaemonSet => &[("daemonsets.apps", MANAGE), REVISIONS],
    }
}

pub fn for_store(store: Store) -> &'static [Need] {
    match store {
        Store::Resources => &[
            ("selectormigrations.reselect.io", &["get", "list", "watch", "patch"]),
            ("selectormigrations.reselect.io/status", &["patch"]),
            REVISIONS,
        ],
        Store::ConfigMaps => &[("configmaps", MANAGE)],
    }
}

/// The verbs that this user lacks, by resource.
pub async fn lacking(
    cluster: &Cluster,
    needs: impl IntoIterator<Item = &Need>,
) -> Result<BTreeMap<&'static str, Vec<&'static str>>, Failure> {
    let asked = BTreeSet::from_iter(
        needs.into_iter().flat_map(|(resource, verbs)| verbs.iter().map(move |verb| (*resource, *verb))),
    );
    let answers = try_join_all(asked.iter().map(|(resource, verb)| cluster.may(verb, resource))).await?;
    let mut lacking = BTreeMap::<_, Vec<_>>::new();
    for ((resource, verb), _) in asked.into_iter().zip(answers).filter(|(_, is_allowed)| !is_allowed) {
        lacking.entry(resource).or_default().push(verb);
    }
    Ok(lacking)
}

/// Fails if this user could not see these migrations through.
pub async fn check<'a>(cluster: &Cluster, all: impl IntoIterator<Item = &'a Object>) -> Result<(), Error> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for migration in all {
        let spec = Spec::read(migration).unwrap_or_default();
        kinds.entry(migration.namespace()).or_default().push(spec.workload_ref.kind);
    }
    for (namespace, kinds) in kinds {
        check_kinds(&cluster.within(namespace), kinds).await?;
    }
    Ok(())
}

async fn check_kinds(cluster: &Cluster, kinds: impl IntoIterator<Item = WorkloadKind>) -> Result<(), Error> {
    let own = Vec::from_iter(kinds.into_iter().flat_map(for_workload));
    let lacking = lacking(cluster, ALWAYS.iter().chain(for_store(cluster.store)).chain(own)).await?;
    if lacking.is_empty() {
        return Ok(());
    }
    let named = lacking.iter().map(|(resource, verbs)| format!("{} {resource}", verbs.join(", ")));
    let why = match lacking.contains_key(REVISIONS.0) {
        true => {
            " The roles edit and admin are enough only for a Deployment: a StatefulSet or DaemonSet keeps its history in controllerrevisions."
        }
        false => "",
    };
    Err(Error::Other(format!(
        "this command runs the migration with your rights, and in namespace {} you may not: {}. It has stopped before changing anything.{why} Ask an administrator for a Role with those rights, or to install the operator.",
        cluster.namespace,
        Vec::from_iter(named).join("; ")
    )))
}

/// The admission policy refuses a migration that could edit a kind which its writer may not. This one leaves such kinds
/// alone, and blocks only if an object of theirs would have to change.
pub async fn limit(cluster: &Cluster, migration: &mut Object) -> Result<(), Failure> {
    let may_edit = async |kind: Kind| cluster.may("patch", &kind.resource()).await;
    installed::withhold(&*cluster.directory().await?, migration, may_edit).await
}
