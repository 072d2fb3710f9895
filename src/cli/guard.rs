//! Tells a user whom no guard protects how to roll back.

use super::output::one_line;
use crate::api::{GuardSpec, Spec, keys};
use crate::engine::Write;
use crate::engine::cluster::{Cluster, Failure};
use crate::migration::guard::way_back;
use crate::object::{Kind, Object};

async fn is_absent(cluster: &Cluster, migration: &Object) -> bool {
    let mut probe = Object::named(Kind::SelectorMigration, migration.name());
    probe.set("/spec", migration.at("/spec").clone());
    probe.set_annotation(keys::GUARD_PROBE, Some("true"));
    // The chart has a policy that refuses this dry run, wherever it has the guard.
    if matches!(cluster.request(&Write::create(probe), true).await, Ok(_) | Err(Failure::Stale(_))) {
        return true;
    }
    // With --local, it was for this user to write the workload's SelectorGuard.
    let mut trial = Object::named(Kind::SelectorGuard, migration.name());
    trial.set("/spec", serde_json::json!(GuardSpec::default()));
    migration.annotation(keys::RUNNER).is_some()
        && matches!(cluster.request(&Write::create(trial), true).await, Err(Failure::Refused(_)))
}

/// For migrations that are complete. It is a courtesy, so it never fails.
pub async fn warn_if_absent(cluster: &Cluster, migrations: &[Object]) {
    for migration in migrations {
        let (cluster, spec) = (cluster.within(migration.namespace()), Spec::read(migration));
        let Some(spec) = spec.ok().filter(|spec| !spec.only_relabels()) else { continue };
        if !is_absent(&cluster, migration).await {
            return;
        }
        if let Ok(Some(workload)) = cluster.get(spec.workload_ref.kind.into(), spec.final_name()).await {
            let (namespace, way_back) = (&cluster.namespace, one_line(&way_back(&workload)));
            eprintln!(
                "No guard is installed in namespace {namespace}, so a plain rollback would empty the Services. To roll back, {way_back}."
            );
            return;
        }
    }
}
