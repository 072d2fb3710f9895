//! What an earlier `migrate -f` of the same manifests has left.

use std::collections::BTreeMap;

use tokio::time::Instant;

use crate::api::{Phase, Spec, Status};
use crate::cli::Error;
use crate::cli::PATIENCE;
use crate::engine::cluster::{Cluster, Failure};
use crate::engine::{Driver, Propagation, Store, View, Write, pause, sweep, token};
use crate::object::Object;
use crate::release::Manifests;

async fn remove(cluster: &Cluster, migration: &Object) -> Result<(), Error> {
    let began = Instant::now();
    while let Some(live) = cluster.get(migration.kind, migration.name()).await? {
        if began.elapsed() > PATIENCE {
            return Err(Error::Other(format!(
                "{migration} of an earlier try is still being deleted; try again"
            )));
        }
        match cluster.write(&Write::delete(&live, Propagation::Background)).await {
            Ok(_) | Err(Failure::Stale(_)) => pause(began).await,
            Err(failure) => return Err(failure.into()),
        }
    }
    if cluster.store == Store::ConfigMaps {
        // It may have stored its lock, and has no finalizer to see to that.
        let sweep = |view: &View| sweep(view, &token(migration.uid()));
        Driver::new(cluster).finish(began + PATIENCE, sweep).await?;
    }
    Ok(())
}

/// The migrations to follow before the release is planned again. Of one that has lost a member, those that
/// have changed nothing are deleted, to be made anew.
pub async fn under_way(
    cluster: &Cluster,
    manifests: &Manifests,
    may_wait: bool,
) -> Result<Vec<Object>, Error> {
    let mut releases = BTreeMap::<String, Vec<Object>>::new();
    let all = match cluster.migrations().await {
        // A release with nothing to migrate needs neither the CRD nor a right on it.
        Err(Failure::Stale(_) | Failure::Refused(_)) => Vec::new(),
        all => all?,
    };
    for member in all.into_iter().filter(|m| m.at("/spec/release").is_object()) {
        releases.entry(member.text("/spec/release/id").into()).or_default().push(member);
    }
    // `None` for a workload that the manifests lack, such as one that the release removes.
    let is_asked_for = |migration: &Object| {
        let spec = Spec::read(migration).unwrap_or_default();
        let wanted = manifests.of_kind(spec.workload_ref.kind.into()).remove(spec.final_name());
        wanted.map(|wanted| spec.is_met_by(&wanted))
    };
    let is_of_these = |members: &Vec<Object>| {
        let answers = Vec::from_iter(members.iter().filter_map(is_asked_for));
        !answers.is_empty() && !answers.contains(&false)
    };
    let mut running = Vec::new();
    for members in releases.into_values().filter(is_of_these) {
        let is_aborted = |member: &Object| Status::from(member).phase == Some(Phase::Aborted);
        let is_whole =
            members.iter().all(|m| m.count("/spec/release/size") <= members.len() as i64 && !is_aborted(m));
        let (void, kept): (Vec<_>, Vec<_>) = members
            .into_iter()
            .partition(|m| !is_whole && (is_aborted(m) || Status::from(m).start_time.is_none()));
        let unfinished = kept.iter().find(|member| !Status::from(*member).is_finished());
        if let Some(member) = unfinished.filter(|_| !is_whole && !may_wait) {
            return Err(Error::Other(format!(
                "{member} of an earlier try is still running; run this again when it has ended, or without --no-wait"
            )));
        }
        for member in &void {
            remove(cluster, member).await?;
        }
        if unfinished.is_some() {
            running.extend(kept);
        }
    }
    Ok(running)
}
