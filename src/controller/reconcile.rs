//! One pass over one migration: observe, decide, execute, until there is only waiting left.

use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;

use super::migration::Migration;
use super::report::{self, State};
use super::runner::claimed_by_another;
use super::{Next, Pass, pace};
use crate::api::{Contention, Mode, Phase, Status};
use crate::cluster::Failure;
use crate::object::Kind;
use crate::plan::snapshot::Snapshot;
use crate::plan::{
    self, Batch, Blocker, Decision, Halt, Note, Progress, Propagation, Rest, View, Write, progress, protocol,
};

/// How long changes gather before a pass, and how long a pass rests when nothing changes.
const WAITING: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(15));
/// A cure such as a raised quota or a new right shows in no object that we watch.
const BLOCKED: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));
const AT_EASE: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(300));
/// More tries than this at one step mean that something undoes our writes, so we slow down.
const TRIES_A_STEP: u32 = 25;
/// How long a refused automatic migration stays, so that the webhook can tell its client why.
const WEBHOOK_READS_SECONDS: i64 = 5;

pub async fn reconcile(pass: Pass) -> Next {
    let has_turn = || pass.pace.take_turn(&pass.key, Instant::now());
    // Before the read, so that waiting costs no requests.
    if pass.pace.is_waiting(&pass.key) && !has_turn() {
        return Ok(Some(pace::ASK_AGAIN));
    }
    let Some(object) = pass.cluster.get(Kind::SelectorMigration, &pass.key.name).await? else {
        pass.pace.end_turn(&pass.key);
        return Ok(None);
    };
    let migration = Migration::new(object)?;
    if migration.status.step.is_none() && !migration.status.is_finished() && !has_turn() {
        return Ok(Some(pace::ASK_AGAIN));
    }
    let mut run = Run { migration, pass, view: View::default(), tries: 0 };
    let next = run.until_rest().await;
    // A roll goes at the pace of its pods.
    let status = &run.migration.stored;
    if status.phase != Some(Phase::Migrating) || status.step.as_deref() == Some(protocol::ROLL) {
        run.pass.pace.end_turn(&run.pass.key);
    }
    next
}

struct Run {
    pass: Pass,
    migration: Migration,
    view: View,
    tries: u32,
}

impl Run {
    async fn until_rest(&mut self) -> Next {
        self.migration.open_snapshot(&self.pass).await?;
        loop {
            if let Some(after) =
                claimed_by_another(&self.migration.object, self.pass.operator.runner.as_ref())
            {
                return Ok(Some(after));
            }
            match self.go().await {
                // The migration itself changed under a write of ours.
                Err(stale @ Failure::Stale(_)) => {
                    let Some(object) =
                        self.pass.cluster.get(Kind::SelectorMigration, &self.pass.key.name).await?
                    else {
                        return Ok(None);
                    };
                    self.tries += 1;
                    if !self.migration.catch_up(object)? || self.tries > TRIES_A_STEP {
                        return Err(stale);
                    }
                }
                Err(Failure::Refused(refusal)) => {
                    return self.block(&refusal.blocker("keep this migration's records")).await;
                }
                next => return next,
            }
        }
    }

    fn forget_view(&mut self) {
        self.view = View::default();
        self.pass.waker.reset(&self.pass.key);
    }

    /// Runs planner code, reading whatever it asks for.
    async fn ask<T>(
        &mut self,
        question: impl Fn(&Migration, &View) -> Progress<T>,
    ) -> Result<Progress<T>, Failure> {
        loop {
            match question(&self.migration, &self.view) {
                Err(Halt::Read(queries)) => {
                    self.pass.waker.note(&self.pass.key, &queries);
                    self.pass.cluster.observe(queries, &mut self.view).await?;
                }
                answer => return Ok(answer),
            }
        }
    }

    async fn go(&mut self) -> Next {
        if self.migration.stored.is_finished() {
            return self.retire().await;
        }
        if let Some(blocker) = self.migration.unreadable.clone() {
            return self.block(&blocker).await;
        }
        if let Some(stalled_at) = self.migration.refused_at() {
            return self.delete_at(stalled_at + WEBHOOK_READS_SECONDS).await;
        }
        if self.migration.status.phase == Some(Phase::Paused) && self.migration.spec.mode != Mode::Pause {
            self.migration.note_progress();
        }
        loop {
            self.forget_view();
            match self.ask(|m, view| plan::decide(&m.input(), view)).await? {
                Err(Halt::Read(_)) => {}
                Err(Halt::Write(batch)) => {
                    if let Some(rest) = self.write(batch).await? {
                        return Ok(Some(rest));
                    }
                }
                Err(Halt::Record(note)) => self.record(note).await?,
                Err(Halt::Wait(what)) => return self.wait(&what).await,
                Err(Halt::Block(blocker)) => return self.block(&blocker).await,
                Ok(Decision::Start(snapshot, plan)) => self.start(*snapshot, plan).await?,
                Ok(Decision::Rest(Rest::Paused)) => return self.rest(State::Paused, AT_EASE).await,
                Ok(Decision::Rest(Rest::Assessed(assessment))) => return self.show(*assessment).await,
                Ok(Decision::End(ending)) => {
                    // In this order, nothing of ours is left by the time status says that it is over.
                    self.migration.set_finalizer(&self.pass, false).await?;
                    self.migration.report(&self.pass, State::Ended(ending)).await?;
                    return self.retire().await;
                }
            }
        }
    }

    async fn start(&mut self, snapshot: Snapshot, plan: crate::api::Plan) -> Result<(), Failure> {
        self.count(&snapshot).await?;
        let (strategy, first) = (snapshot.strategy, protocol::first(&snapshot));
        if first != protocol::CLEAN_UP {
            self.migration.set_finalizer(&self.pass, true).await?;
            self.migration.store_snapshot(&self.pass, snapshot).await?;
        }
        let status = &mut self.migration.status;
        (status.strategy, status.plan) = (strategy, Some(plan));
        status.start_time = Some(report::time(Timestamp::now()));
        self.record(Note::Goto(first)).await
    }

    async fn record(&mut self, note: Note) -> Result<(), Failure> {
        let now = report::time(Timestamp::now());
        let status = &mut self.migration.status;
        match note {
            Note::Replicas(total) => status.replicas = Some(total),
            Note::Contended => {
                let count = status.contention.as_ref().map_or(0, |earlier| earlier.count) + 1;
                status.contention = Some(Contention { count, last_time: now });
            }
            Note::Snapshot(snapshot) => {
                self.tries += 1;
                self.migration.store_snapshot(&self.pass, *snapshot).await?;
            }
            Note::Goto(step) => {
                let left = status.step.replace(step.into());
                if step == protocol::AFTER_HOLD {
                    status.hand_over_time = Some(now);
                }
                self.migration.note_progress();
                self.tries = 0;
                // The last chances: a hand-over has no counts, and the final steps delete the snapshot.
                if left.as_deref() == Some(protocol::ROLL) || protocol::find(step).is_none() {
                    self.recount().await?;
                }
            }
        }
        Ok(())
    }

    /// Returns how long to rest if the pass should end here.
    async fn write(&mut self, mut batch: Batch) -> Next {
        self.tries += 1;
        if self.tries > TRIES_A_STEP {
            let what = batch.writes.first().map(|write| format!("a request to {write} to take effect"));
            return self.rest(State::Waiting(&what.unwrap_or_default()), BLOCKED).await;
        }
        // Whatever the planner has concluded is stored before anything is done about it.
        if self.migration.status != self.migration.stored {
            self.migration.report(&self.pass, State::Working).await?;
        }
        match self.pass.cluster.execute(&batch).await {
            Ok(()) => {}
            Err((_, Failure::Stale(_))) => return Ok(None),
            Err((write, Failure::Refused(refusal))) => {
                self.pass.operator.metrics.count_error(&Failure::Refused(refusal.clone()));
                return self.block(&refusal.blocker(&write.to_string())).await;
            }
            Err((write, failure)) => {
                self.migration
                    .report(
                        &self.pass,
                        State::Waiting(&format!("a request to {write} to succeed: {failure}")),
                    )
                    .await?;
                return Err(failure);
            }
        }
        if let Some(note) = batch.then.take() {
            self.record(note).await?;
        }
        Ok(None)
    }

    async fn show(&mut self, assessment: plan::preflight::Assessment) -> Next {
        if let Some(snapshot) = &assessment.snapshot {
            self.count(snapshot).await?;
        }
        self.migration.status.strategy = assessment.snapshot.and_then(|snapshot| snapshot.strategy);
        self.migration.status.plan = Some(assessment.plan);
        match (self.migration.spec.mode, assessment.blockers.first()) {
            (Mode::Pause, _) => self.rest(State::Paused, AT_EASE).await,
            (_, Some(blocker)) => self.block(blocker).await,
            (_, None) => self.rest(State::Planned, AT_EASE).await,
        }
    }

    async fn count(&mut self, snapshot: &Snapshot) -> Result<(), Failure> {
        if let Ok(Some((source, targets))) =
            self.ask(|m, view| progress::counts(&m.input(), view, snapshot)).await?
        {
            self.migration.set_counts(source, targets);
        }
        Ok(())
    }

    async fn recount(&mut self) -> Result<(), Failure> {
        match self.migration.snapshot.clone() {
            Some(Ok(snapshot)) => self.count(&snapshot).await,
            _ => Ok(()),
        }
    }

    async fn wait(&mut self, what: &str) -> Next {
        let left = u64::try_from(report::seconds_left(&self.migration.input())).ok().filter(|left| *left > 0);
        let at_most = left.map_or(WAITING.1, Duration::from_secs).min(WAITING.1);
        self.rest(State::Waiting(what), (WAITING.0, at_most)).await
    }

    async fn block(&mut self, blocker: &Blocker) -> Next {
        self.rest(State::Blocked(blocker), BLOCKED).await
    }

    async fn rest(&mut self, state: State<'_>, (gather, at_most): (Duration, Duration)) -> Next {
        self.recount().await?;
        self.migration.report(&self.pass, state).await?;
        Ok(Some(self.pass.waker.rest(&self.pass.key, gather, at_most)))
    }

    /// A finished migration only waits for its time to live to run out.
    async fn retire(&mut self) -> Next {
        self.pass.waker.retain(|key| *key != self.pass.key);
        let Migration { object, status, spec, .. } = &mut self.migration;
        let Status { observed_generation, conditions, completion_time, .. } = status;
        *observed_generation = Some(object.count("/metadata/generation"));
        conditions.iter_mut().for_each(|condition| condition.observed_generation = *observed_generation);
        let expiry = completion_time
            .as_ref()
            .zip(spec.ttl_seconds_after_finished)
            .map(|(end, ttl)| end.0.as_second() + i64::from(ttl));
        self.migration.save(&self.pass).await?;
        match expiry {
            Some(expiry) => self.delete_at(expiry).await,
            None => Ok(None),
        }
    }

    async fn delete_at(&self, second: i64) -> Next {
        match u64::try_from(second - Timestamp::now().as_second()).unwrap_or_default() {
            0 => {
                let deletion = Write::delete(&self.migration.object, Propagation::Background);
                self.pass.cluster.write(&deletion).await.map(|_| None)
            }
            // The scheduler can't hold a timer of years.
            left => Ok(Some(Duration::from_secs(left.min(86_400)))),
        }
    }
}
