//! The controller in this process, for its own migrations and the pins of their namespaces.

use std::io::{Write as _, stderr};
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

use super::lease::{self, Taken};
use super::{Error, PATIENCE, pins, stores};
use crate::api::{Phase, Status};
use crate::controller::Operator;
use crate::controller::runner::{LEASE_LASTS, Runner};
use crate::engine::cluster::{Cluster, Failure, Fence};
use crate::engine::{Propagation, Store, Write, clock};
use crate::migration::protocol::Step;
use crate::object::Object;

const POLL: Duration = Duration::from_millis(200);
/// An operator without a Lease sees our lease at its next status write or pass.
const TAKEOVER_PAUSE: Duration = Duration::from_secs(3);
/// For how long a hand-over that is refused is tried again before the command gives up.
const STALL_SECONDS: i64 = 60;

/// `None` where an operator is to run the migrations.
pub fn runner(cluster: &Cluster, is_asked_for: bool, no_wait: bool) -> Result<Option<Runner>, Error> {
    match is_asked_for || cluster.store == Store::ConfigMaps {
        true if no_wait => {
            Err(Error::Other("no operator would run this migration, so leave out --no-wait".into()))
        }
        is_local => Ok(is_local.then(|| Runner::new(super::run::identity()))),
    }
}

/// `None` after Ctrl-C or SIGTERM.
pub async fn unless_interrupted<T>(work: impl Future<Output = Result<T, Error>>) -> Result<Option<T>, Error> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        done = work => done.map(Some),
        _ = interrupt.recv() => Ok(None),
        _ = terminate.recv() => Ok(None),
    }
}

/// One namespace's migrations, and our lease on them.
struct Charge {
    cluster: Cluster,
    runner: Runner,
}

/// Whether it would leave its workload parked or deleted, were nobody to go on with it.
pub fn is_in_mid_step(migration: &Object) -> bool {
    let status = Status::from(migration);
    let Some(step) = Step::of(&status).filter(|step| *step != Step::UndoRoll) else { return false };
    match status.stalled() {
        Some(stall) => {
            let age = clock::now().as_second() - stall.last_transition_time.0.as_second();
            step.is_in_hand_over() && age < STALL_SECONDS
        }
        None => status.phase != Some(Phase::Paused),
    }
}

impl Charge {
    /// Runs the migrations whenever they are in nobody else's hands. Returns only to fail.
    async fn run(&self, mut taken: Taken) -> Result<(), Error> {
        loop {
            match taken {
                Taken::FromTheStart => self.run_while_leased().await?,
                Taken::Over if self.cluster.store == Store::ConfigMaps => self.run_while_leased().await?,
                Taken::Over => {
                    sleep(TAKEOVER_PAUSE).await;
                    self.run_while_leased().await?
                }
                Taken::No => sleep(Duration::from_secs(1)).await,
            }
            taken = match lease::take(&self.cluster, &self.runner).await {
                Err(Failure::Unavailable(_)) => Taken::No,
                taken => taken?,
            };
        }
    }

    async fn run_while_leased(&self) -> Result<(), Failure> {
        let fence = Fence::default();
        fence.open_until(Instant::now());
        let operator = Operator {
            fence: fence.clone(),
            runner: Some(self.runner.clone()),
            ..Operator::of(&self.cluster)
        };
        let (renewed, mut first) = tokio::sync::watch::channel(());
        let renew = async {
            loop {
                let sent = Instant::now();
                match lease::renew(&self.cluster, &self.runner).await {
                    Ok(true) => renewed.send_modify(|()| fence.open_until(sent + LEASE_LASTS / 2)),
                    Ok(false) => return Ok(()),
                    Err(Failure::Unavailable(_)) => {}
                    Err(failure) => return Err(failure),
                }
                sleep(LEASE_LASTS / 5).await;
            }
        };
        let run = async {
            first.changed().await.ok();
            operator.run().await
        };
        tokio::select! { lost = renew => lost, () = run => Ok(()) }
    }

    /// Has each migration stop at a safe point, or go on to its end if its workload is deleted already.
    async fn wind_down(&self) {
        self.runner.leave();
        self.until_none_is_in_mid_step().await;
        pins::await_unpinning(&self.cluster).await;
        // One that had stalled may have been cured meanwhile.
        self.until_none_is_in_mid_step().await;
    }

    async fn until_none_is_in_mid_step(&self) {
        let (mut heard, mut has_said) = (Instant::now(), false);
        while heard.elapsed() < PATIENCE {
            match lease::held(&self.cluster, &self.runner).await {
                Ok(ours) => {
                    let Some(busy) = ours.iter().find(|migration| is_in_mid_step(migration)) else { break };
                    if !std::mem::replace(&mut has_said, true) {
                        // The terminal may be gone, and `eprintln` would panic.
                        writeln!(
                            stderr(),
                            "\nBringing {busy} to a point where it can stop. Ctrl-C stops at once."
                        )
                        .ok();
                    }
                    heard = Instant::now();
                }
                Err(Failure::Unavailable(_)) => {}
                Err(_) => break,
            }
            sleep(POLL).await;
        }
    }

    /// There may be no operator to see to their time to live.
    async fn remove_expired(&self) -> Result<(), Failure> {
        let (cluster, all) = (&self.cluster, self.cluster.migrations().await?);
        let is_ours = |one: &&Object| {
            cluster.store == Store::ConfigMaps || self.runner.migrations.iter().any(|name| name == one.name())
        };
        // The members of a release count each other.
        for migration in
            all.iter().filter(is_ours).filter(|_| all.iter().all(|one| Status::from(one).is_finished()))
        {
            let (ended, ttl) = (
                Status::from(migration).completion_time,
                migration.at("/spec/ttlSecondsAfterFinished").as_i64(),
            );
            if ended.zip(ttl).is_some_and(|(end, ttl)| clock::now().as_second() - end.0.as_second() >= ttl) {
                cluster.write(&Write::delete(migration, Propagation::Background)).await?;
            }
        }
        Ok(())
    }

    async fn leave(&self) {
        lease::end(&self.cluster, &self.runner).await;
        self.remove_expired().await.ok();
        if self.cluster.store == Store::ConfigMaps {
            pins::warn_of_those_left(&self.cluster).await;
        }
    }
}

/// Runs the migrations, if there is a runner, for as long as `watch` takes and then until none is in mid-step. `None`
/// if it was interrupted.
pub async fn attend<T>(
    cluster: &Cluster,
    migrations: &[Object],
    runner: Option<&Runner>,
    watch: impl Future<Output = Result<T, Error>>,
) -> Result<Option<T>, Error> {
    // A connection that drops must not end the process in a hand-over.
    let _hang_ups = runner.map(|_| signal(SignalKind::hangup())).transpose()?;
    let mut charges = Vec::new();
    for own in migrations.chunk_by(|one, other| one.namespace() == other.namespace()) {
        let names = own.iter().map(|migration| migration.name().into()).collect();
        charges.extend(own.first().zip(runner).map(|(first, runner)| Charge {
            cluster: stores::home(cluster, first),
            runner: runner.of(names),
        }));
    }
    let taken =
        try_join_all(charges.iter().map(|one| lease::take_or_follow(&one.cluster, &one.runner))).await?;
    let running = async {
        try_join_all(charges.iter().zip(taken).map(|(charge, taken)| charge.run(taken))).await?;
        std::future::pending().await
    };
    let attending = async {
        let watched = unless_interrupted(watch).await;
        let safe = async {
            join_all(charges.iter().map(Charge::wind_down)).await;
            Ok(())
        };
        unless_interrupted(safe).await?;
        watched
    };
    let ended = tokio::select! { ended = attending => ended, failed = running => failed };
    join_all(charges.iter().map(Charge::leave)).await;
    ended
}
