//! A command's lease on the migrations that it runs, and the operator's Lease.

use futures::future::try_join_all;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::ListParams;
use serde_json::json;
use tokio::time::Instant;

use super::{Error, PATIENCE, rights};
use crate::api::keys::RUNNER;
use crate::api::{Status, stored_time};
use crate::controller::runner::{LEASE_LASTS, Runner, leased_by_another};
use crate::engine::cluster::{Cluster, Failure, timed};
use crate::engine::{Store, Write, clock, pause};
use crate::object::{Kind, Object};
use crate::runtime::lease;

const INSTALL_NAMESPACE: &str = "reselect-system";

#[derive(Clone, Copy, PartialEq)]
pub enum Taken {
    /// This process has created them.
    FromTheStart,
    Over,
    No,
}

fn live_holder(lease: &Lease) -> Option<String> {
    let renewed = lease.spec.as_ref()?.renew_time.as_ref()?.0;
    let fresh = Timestamp::now().duration_since(renewed).unsigned_abs() < lease::LASTS;
    lease::holder(lease).filter(|_| fresh).map(Into::into)
}

/// Of the operator in its usual namespace, if we may look and the migrations are where it looks.
async fn leader(cluster: &Cluster) -> Option<String> {
    let api = (cluster.store == Store::Resources)
        .then(|| Api::namespaced(cluster.client.clone(), INSTALL_NAMESPACE))?;
    live_holder(&timed(api.get(lease::NAME)).await.ok()?)
}

/// Whether we can see that no namespace has an operator that leads.
pub async fn is_leaderless(cluster: &Cluster) -> bool {
    let named = ListParams::default().fields(&format!("metadata.name={}", lease::NAME));
    let leases = timed(Api::all(cluster.client.clone()).list(&named)).await;
    leases.is_ok_and(|leases| leases.iter().all(|lease| live_holder(lease).is_none()))
}

/// Of several, one may have expired.
async fn read(cluster: &Cluster, runner: &Runner) -> Result<Vec<Object>, Failure> {
    let found = runner.migrations.iter().map(|name| cluster.get(Kind::SelectorMigration, name));
    Ok(try_join_all(found).await?.into_iter().flatten().collect())
}

fn is_ours(migration: &Object, runner: &Runner) -> bool {
    leased_by_another(migration, Some(runner)).is_none()
}

/// Those that it has the lease of.
pub async fn held(cluster: &Cluster, runner: &Runner) -> Result<Vec<Object>, Failure> {
    Ok(read(cluster, runner).await?.into_iter().filter(|migration| is_ours(migration, runner)).collect())
}

/// Whether the lease is ours after this.
async fn renew_one(cluster: &Cluster, runner: &Runner, name: &str) -> Result<bool, Failure> {
    loop {
        let Some(migration) = cluster.get(Kind::SelectorMigration, name).await? else { return Ok(true) };
        if !is_ours(&migration, runner) && leased_by_another(&migration, None).is_some() {
            return Ok(false);
        }
        let Some(write) = Write::edit(&migration, |m| m.set_annotation(RUNNER, Some(&runner.lease()))) else {
            return Ok(true);
        };
        match cluster.write(&write).await {
            Err(Failure::Stale(_)) => {}
            written => return written.map(|_| true),
        }
    }
}

/// In order, so that of two processes that begin at once, one gets them all.
pub async fn renew(cluster: &Cluster, runner: &Runner) -> Result<bool, Failure> {
    let Some((first, rest)) = runner.migrations.split_first() else { return Ok(true) };
    Ok(renew_one(cluster, runner, first).await?
        && !try_join_all(rest.iter().map(|name| renew_one(cluster, runner, name))).await?.contains(&false))
}

/// A stall or a pause that status still shows may be over, and the time that nobody ran it was no lack of progress.
async fn wake(cluster: &Cluster, migration: &Object) -> Result<(), Failure> {
    let write = Write::edit(migration, |migration| {
        migration.set("/status/observedGeneration", -1);
        migration.set("/status/lastProgressTime", json!(stored_time(clock::now())));
    });
    match write.filter(|_| !Status::from(migration).is_finished()) {
        Some(write) => cluster.write(&write.unguarded().of_status()).await.map(drop),
        None => Ok(()),
    }
}

pub async fn take(cluster: &Cluster, runner: &Runner) -> Result<Taken, Failure> {
    if leader(cluster).await.is_some() || !renew(cluster, runner).await? {
        return Ok(Taken::No);
    }
    try_join_all(held(cluster, runner).await?.iter().map(|migration| wake(cluster, migration))).await?;
    Ok(Taken::Over)
}

/// The first try, which says who has them otherwise.
pub async fn take_or_follow(cluster: &Cluster, runner: &Runner) -> Result<Taken, Error> {
    let all = read(cluster, runner).await?;
    if all.iter().all(|migration| is_ours(migration, runner)) {
        return Ok(Taken::FromTheStart);
    }
    if let Some(operator) = leader(cluster).await {
        eprintln!("The operator {operator} is running this migration, so this command only follows it.");
        return Ok(Taken::No);
    }
    rights::check(cluster, &all).await?;
    let began = Instant::now();
    let taken = loop {
        match take(cluster, runner).await {
            Err(Failure::Unavailable(_)) if began.elapsed() < PATIENCE => pause(began).await,
            taken => break taken?,
        }
    };
    if taken == Taken::No {
        eprintln!(
            "Another reselect command has this migration. If that has ended, this one takes over within {} seconds.",
            LEASE_LASTS.as_secs()
        );
    }
    Ok(taken)
}

/// Lets the next command or an operator take over at once. If this fails, the lease lapses by itself.
pub async fn end(cluster: &Cluster, runner: &Runner) {
    for migration in held(cluster, runner).await.unwrap_or_default() {
        if let Some(write) = Write::edit(&migration, |m| m.set_annotation(RUNNER, None)) {
            cluster.write(&write.unguarded()).await.ok();
        }
    }
}
