//! One pass over one migration: drive it until there is only waiting left, and say so in status.

use std::time::Duration;

use tokio::time::Instant;

use super::records::Records;
use super::runner::leased_by_another;
use super::{Next, Pass, pace};
use crate::api::{GuardedLabels, Mode, Phase, Status, keys};
use crate::dependents::pin::refusal;
use crate::engine::cluster::Failure;
use crate::engine::{Driver, Heed, Outcome, Propagation, Write, clock};
use crate::migration::preflight::Assessment;
use crate::migration::protocol::Step;
use crate::migration::report::{self, State};
use crate::migration::state::Snapshot;
use crate::migration::{Decision, deadline, guard, siblings};
use crate::object::{Kind, Object};

/// How long changes gather before a pass, and how long a pass rests when nothing changes.
type Rest = (Duration, Duration);
const WAITING: Rest = (Duration::from_millis(10), Duration::from_secs(15));
/// A cure such as a raised quota or a new right shows in no object that we watch.
const BLOCKED: Rest = (Duration::from_secs(1), Duration::from_secs(10));
const AT_EASE: Rest = (Duration::from_secs(2), Duration::from_secs(300));
/// How often one pass takes in a newer version of the migration.
const MOST_CATCH_UPS: u32 = 200;
/// How long a refused automatic migration stays, so that the webhook can tell its client why.
const WEBHOOK_READS_SECONDS: i64 = 5;

impl Pass {
    /// One that is queued is woken at each step of the one before it. A mirror does for that, because its start is a
    /// write that fails if the migration has changed.
    async fn migration(&self) -> Result<Option<Object>, Failure> {
        let is_queued =
            |one: &Object| one.at("/status/step").is_null() && one.text("/status/phase") == "Migrating";
        match self.cluster.mirrored(Kind::SelectorMigration, &self.key.name).await.filter(is_queued) {
            None => self.cluster.get(Kind::SelectorMigration, &self.key.name).await,
            queued => Ok(queued),
        }
    }

    fn has_slot(&self) -> bool {
        self.pace.starts.take(&self.key, Instant::now())
    }

    fn may_plan(&self) -> bool {
        self.pace.plans.take(&self.key, Instant::now())
    }

    fn hand_on(&self, slots: &pace::Slots) {
        if let Some(next) = slots.hand_on(&self.key, Instant::now()) {
            self.waker.wake(next);
        }
    }
}

pub async fn reconcile(mut pass: Pass) -> Next {
    pass.cluster.ticket = Some(pass.cluster.cache.heavy.ticket());
    let next = in_its_turn(&pass).await;
    pass.hand_on(&pass.pace.plans);
    next
}

async fn in_its_turn(pass: &Pass) -> Next {
    // Before the read, so that waiting costs no requests.
    let awaited_start = pass.pace.starts.is_waiting(&pass.key);
    if awaited_start && !pass.has_slot() || pass.pace.plans.is_waiting(&pass.key) && !pass.may_plan() {
        return Ok(Some(pace::ASK_AGAIN));
    }
    let Some(object) = pass.migration().await? else {
        pass.hand_on(&pass.pace.starts);
        return Ok(None);
    };
    let records = Records::new(pass, object)?;
    // One whose turn to start has come must not lose it.
    let plans = records.stored.step.is_none() && !records.stored.is_finished() && !awaited_start;
    if plans && !pass.may_plan() {
        return Ok(Some(pace::ASK_AGAIN));
    }
    let driver = Driver::waking(&pass.cluster, &pass.waker, &pass.key).mirrored();
    let mut run = Run { pass, records, driver };
    let next = run.until_rest().await;
    // A roll goes at the pace of its pods.
    let status = &run.records.stored;
    if status.phase != Some(Phase::Migrating) || Step::of(status).is_none_or(|step| step == Step::Roll) {
        pass.hand_on(&pass.pace.starts);
    }
    next
}

struct Run<'a> {
    pass: &'a Pass,
    records: Records<'a>,
    driver: Driver,
}

impl Run<'_> {
    async fn until_rest(&mut self) -> Next {
        let mut catch_ups = 0;
        loop {
            if let Some(after) = leased_by_another(&self.records.object, self.pass.operator.runner.as_ref()) {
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
                    catch_ups += 1;
                    if !self.records.catch_up(object)? || catch_ups > MOST_CATCH_UPS {
                        return Err(stale);
                    }
                }
                Err(Failure::Refused(refusal)) => {
                    return self
                        .rest(State::Blocked(&refusal.blocker("keep this migration's records")), BLOCKED)
                        .await;
                }
                next => return next,
            }
        }
    }

    async fn go(&mut self) -> Next {
        if self.records.stored.is_finished() {
            return self.retire().await;
        }
        if let Some(blocker) = self.records.unreadable.clone() {
            return self.rest(State::Blocked(&blocker), BLOCKED).await;
        }
        if let Some(stalled_at) = self.records.refused_at() {
            let user = self.records.object.annotation(keys::REQUESTED_BY).unwrap_or_default();
            self.driver.ask(|view| refusal::note(view, &self.records.spec, user, stalled_at)).await?;
            return self.delete_at(stalled_at + WEBHOOK_READS_SECONDS).await;
        }
        if self.records.status.phase == Some(Phase::Paused) && self.records.spec.mode != Mode::Pause {
            self.records.note_progress();
        }
        let next = self.drive().await;
        if let Err(failure @ Failure::Unavailable(_)) = &next {
            self.report_failure(failure).await;
        }
        next
    }

    async fn drive(&mut self) -> Next {
        self.records.open_snapshot().await?;
        loop {
            self.driver.forget();
            return match self.driver.run(&mut self.records).await? {
                Outcome::Done(Decision::Queue(snapshot, plan)) => {
                    self.guard_meanwhile(Some(&snapshot));
                    // A queue has no deadline.
                    (self.records.status.plan, self.records.status.last_progress_time) = (Some(plan), None);
                    self.records.report(State::Waiting("the rest of its release")).await?;
                    continue;
                }
                Outcome::Done(Decision::Start(snapshot, _)) if !self.pass.has_slot() => {
                    self.guard_meanwhile(Some(&snapshot));
                    self.records.report(State::Waiting("its turn, as only a few start at once")).await?;
                    Ok(Some(pace::ASK_AGAIN))
                }
                Outcome::Done(Decision::Start(snapshot, plan)) => {
                    self.pass.hand_on(&self.pass.pace.plans);
                    self.records.count(&mut self.driver, &snapshot).await?;
                    self.records.start(*snapshot, plan).await?;
                    continue;
                }
                Outcome::Done(Decision::Show(assessment)) => self.show(*assessment).await,
                Outcome::Done(Decision::Pause) => self.rest(State::Paused, AT_EASE).await,
                Outcome::Done(Decision::End(ending)) => {
                    // In this order, nothing of ours is left by the time status says that it is over.
                    self.records.set_finalizer(false).await?;
                    self.records.report(State::Ended(ending)).await?;
                    self.retire().await
                }
                Outcome::Waiting(what, time) => self.wait(&what, time).await,
                Outcome::Spinning(what) => self.rest(State::Waiting(&what), BLOCKED).await,
                Outcome::Blocked(blocker) => self.rest(State::Blocked(&blocker), BLOCKED).await,
                Outcome::Refused(blocker) => {
                    self.pass.operator.metrics.count_error("refused");
                    self.rest(State::Blocked(&blocker), BLOCKED).await
                }
            };
        }
    }

    /// A server that fails one kind of request, as behind a broken webhook, may still take status.
    async fn report_failure(&mut self, failure: &Failure) {
        if self.records.stored.is_finished() || self.records.is_mute {
            return;
        }
        // Before the start, nothing else sets the deadline going.
        if self.records.status.last_progress_time.is_none() {
            self.records.note_progress();
        }
        let what = format!("the API server, because {failure}");
        if let Err(failure) = self.report_or_abort(State::Waiting(&what)).await {
            tracing::debug!("can't report that: {failure}");
        }
    }

    /// One that is blocked or queued may start at any moment, and has given its dependents their pods back.
    fn guard_meanwhile(&mut self, snapshot: Option<&Snapshot>) {
        let guarded = snapshot.filter(|_| self.records.input().is_due());
        self.records.status.guard = guarded.and_then(|snapshot| guard::of(snapshot, GuardedLabels::Old));
    }

    async fn show(&mut self, assessment: Assessment) -> Next {
        if let Some(snapshot) = &assessment.snapshot {
            self.records.count(&mut self.driver, snapshot).await?;
        }
        self.guard_meanwhile(assessment.snapshot.as_ref());
        let status = &mut self.records.status;
        status.strategy = assessment.snapshot.and_then(|snapshot| snapshot.strategy);
        (status.plan, status.last_progress_time) = (Some(assessment.plan), None);
        match (self.records.spec.mode, assessment.blockers.first()) {
            (Mode::Pause, _) => self.rest(State::Paused, AT_EASE).await,
            (_, Some(blocker)) => self.rest(State::Blocked(blocker), BLOCKED).await,
            (_, None) => self.rest(State::Planned, AT_EASE).await,
        }
    }

    async fn wait(&mut self, what: &str, time: Option<Duration>) -> Next {
        let left = u64::try_from(report::seconds_left(&self.records.input())).ok().filter(|left| *left > 0);
        let at_most =
            left.map_or(WAITING.1, Duration::from_secs).min(WAITING.1).min(time.unwrap_or(Duration::MAX));
        let trouble = self.records.trouble(&mut self.driver, left.is_none()).await?;
        let what = trouble.map_or(what.into(), |trouble| format!("{what} ({trouble})"));
        self.rest(State::Waiting(&what), (WAITING.0, at_most)).await
    }

    /// Returns whether the deadline has turned the migration back.
    async fn report_or_abort(&mut self, state: State<'_>) -> Result<bool, Failure> {
        let input = self.records.input();
        let asked =
            Driver::new(&self.pass.cluster).ask(|view| deadline::abort_cause(&input, view, &state)).await;
        // If the sources can't be read, the stall is still worth reporting.
        let Ok(Outcome::Done(Some(cause))) = asked else {
            return self.records.report(state).await.map(|()| false);
        };
        self.records.status.abort_cause = Some(cause);
        self.records.note_progress();
        self.records.report(State::Working).await.map(|()| true)
    }

    async fn rest(&mut self, state: State<'_>, (gather, at_most): Rest) -> Next {
        // A plan rests on no status, and a step often does.
        let is_planning = self.records.status.step.is_none() && !matches!(state, State::Waiting(_));
        self.records.recount(&mut self.driver).await?;
        if self.report_or_abort(state).await? {
            return Ok(Some(Duration::ZERO));
        }
        let heed = if is_planning { Heed::Settings } else { Heed::Everything };
        Ok(Some(self.driver.rest(heed, gather, at_most)))
    }

    /// A finished migration only waits for its time to live to run out.
    async fn retire(&mut self) -> Next {
        self.pass.waker.retain(|key| *key != self.pass.key);
        let Records { object, status, spec, .. } = &mut self.records;
        // A tool would create it again. A command removes its own, once it has seen how they ended.
        let stays = object.is_tracked() || self.pass.operator.runner.is_some();
        let Status { observed_generation, conditions, completion_time, .. } = status;
        *observed_generation = Some(object.count("/metadata/generation"));
        conditions.iter_mut().for_each(|condition| condition.observed_generation = *observed_generation);
        let expiry = completion_time
            .as_ref()
            .zip(spec.ttl_seconds_after_finished.filter(|_| !stays))
            .map(|(end, ttl)| end.0.as_second() + i64::from(ttl));
        self.records.save(false).await?;
        let Some(expiry) = expiry else { return Ok(None) };
        // The others count it before they start.
        if let Some(release) = &self.records.spec.release {
            let are_done = |view: &_| {
                Ok(siblings::members(view, release)?.into_iter().all(|m| Status::from(m).is_finished()))
            };
            if !matches!(Driver::new(&self.pass.cluster).mirrored().ask(are_done).await?, Outcome::Done(true))
            {
                return Ok(Some(BLOCKED.1));
            }
        }
        self.delete_at(expiry).await
    }

    async fn delete_at(&self, second: i64) -> Next {
        match u64::try_from(second - clock::now().as_second()).unwrap_or_default() {
            0 => {
                let deletion = Write::delete(&self.records.object, Propagation::Background);
                self.pass.cluster.write(&deletion).await.map(|_| None)
            }
            // The scheduler can't keep a timer of years.
            left => Ok(Some(Duration::from_secs(left.min(86_400)))),
        }
    }
}
