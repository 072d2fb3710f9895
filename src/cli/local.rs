//! `--local`: the controller in this process, for its own migrations and the pins of its namespace.

use std::time::Duration;

use futures::future::try_join_all;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::ListParams;
use tokio::time::{Instant, sleep};

use super::Error;
use crate::api::keys::RUNNER;
use crate::controller::Operator;
use crate::controller::runner::{LEASE_LASTS, Runner, leased_by_another};
use crate::dependents::pin::Timing;
use crate::engine::Write;
use crate::engine::cluster::{Cluster, Failure, Fence, timed};
use crate::object::{Kind, Object};
use crate::runtime::lease;

const INSTALL_NAMESPACE: &str = "reselect-system";
/// An operator without a Lease sees the lease at its next status write or pass.
const TAKEOVER_PAUSE: Duration = Duration::from_secs(3);

pub fn runner(migrations: Vec<String>) -> Runner {
    Runner { migrations, id: super::run::identity() }
}

pub fn operator(cluster: &Cluster) -> Operator {
    Operator {
        client: cluster.client.clone(),
        namespace: Some(cluster.namespace.clone()),
        fence: Fence::default(),
        cache: cluster.cache.clone(),
        pool: cluster.pool.clone(),
        metrics: Default::default(),
        timing: Timing::DEFAULT,
        webhook_configuration: None,
        runner: None,
    }
}

fn live_holder(lease: &Lease) -> Option<String> {
    let renewed = lease.spec.as_ref()?.renew_time.as_ref()?.0;
    let fresh = Timestamp::now().duration_since(renewed).unsigned_abs() < lease::LASTS;
    lease::holder(lease).filter(|_| fresh).map(Into::into)
}

/// Of the operator in its usual namespace, if we may look.
async fn leader(cluster: &Cluster) -> Option<String> {
    live_holder(
        &timed(Api::namespaced(cluster.client.clone(), INSTALL_NAMESPACE).get(lease::NAME)).await.ok()?,
    )
}

/// Whether we can see that no namespace has an operator that leads.
pub async fn is_leaderless(cluster: &Cluster) -> bool {
    let named = ListParams::default().fields(&format!("metadata.name={}", lease::NAME));
    let leases = timed(Api::all(cluster.client.clone()).list(&named)).await;
    leases.is_ok_and(|leases| leases.iter().all(|lease| live_holder(lease).is_none()))
}

/// Whether the lease is ours after this. Of several, one may have expired.
async fn take_one(cluster: &Cluster, runner: &Runner, name: &str) -> Result<bool, Failure> {
    loop {
        let Some(migration) = cluster.get(Kind::SelectorMigration, name).await? else {
            return Ok(runner.migrations.len() > 1);
        };
        if leased_by_another(&migration, Some(runner)).and(leased_by_another(&migration, None)).is_some() {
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

async fn take_lease(cluster: &Cluster, runner: &Runner) -> Result<bool, Failure> {
    let taken = try_join_all(runner.migrations.iter().map(|name| take_one(cluster, runner, name))).await?;
    Ok(!taken.contains(&false))
}

/// Those that it has the lease of.
async fn leased(cluster: &Cluster, runner: &Runner) -> Result<Vec<Object>, Failure> {
    let found =
        try_join_all(runner.migrations.iter().map(|name| cluster.get(Kind::SelectorMigration, name))).await?;
    Ok(found.into_iter().flatten().filter(|m| leased_by_another(m, Some(runner)).is_none()).collect())
}

/// Runs the migrations until dropped. Returns early if they are, or end up, in other hands.
pub async fn run(cluster: &Cluster, runner: &Runner) -> Result<(), Error> {
    let born_ours = leased(cluster, runner).await?.len() == runner.migrations.len();
    if !born_ours {
        if let Some(operator) = leader(cluster).await {
            eprintln!("the operator {operator} is running this migration, so it is only followed");
            return Ok(());
        }
        if !take_lease(cluster, runner).await? {
            eprintln!("another --local process is running this migration, so it is only followed");
            return Ok(());
        }
        sleep(TAKEOVER_PAUSE).await;
    }
    let fence = Fence::default();
    fence.open_until(Instant::now());
    let renew = async {
        loop {
            let sent = Instant::now();
            match take_lease(cluster, runner).await {
                Ok(true) => fence.open_until(sent + LEASE_LASTS / 2),
                Ok(false) => return Ok(()),
                Err(Failure::Unavailable(_)) => {}
                Err(failure) => return Err(failure.into()),
            }
            sleep(LEASE_LASTS / 5).await;
        }
    };
    let operator = Operator { fence: fence.clone(), runner: Some(runner.clone()), ..operator(cluster) };
    tokio::select! {
        lost = renew => lost,
        () = operator.run() => Ok(()),
    }
}

/// Lets an operator take over at once. If this fails, the lease lapses by itself.
pub async fn end_lease(cluster: &Cluster, runner: &Runner) {
    for migration in leased(cluster, runner).await.unwrap_or_default() {
        if let Some(write) = Write::edit(&migration, |m| m.set_annotation(RUNNER, None)) {
            cluster.write(&write.unguarded()).await.ok();
        }
    }
}
