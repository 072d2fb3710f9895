//! One SelectorMigration in the middle of a pass, and the writes to it and to its snapshot.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::EventType;
use serde::Deserialize;
use serde_json::json;

use super::Pass;
use super::runner::Runner;
use crate::api::{COMPLETE, Counts, Mode, Plan, Reason, Spec, Status, keys, stored_time};
use crate::engine::cluster::Failure;
use crate::engine::{
    Blocker, Driver, Halt, Job, Outcome, Outlasting, Propagation, Refusal, View, Write, clock,
};
use crate::migration::protocol::{self, Step};
use crate::migration::report::{self, State};
use crate::migration::state::{Input, Note, Snapshot, stored};
use crate::migration::{Decision, contention, decide, progress};
use crate::object::Object;

pub struct Records<'a> {
    pass: &'a Pass,
    pub object: Object,
    token: String,
    /// A spec that can't be read is reported like any other blocker.
    pub unreadable: Option<Blocker>,
    pub spec: Spec,
    /// Ahead of the stored status until [`Records::report`].
    pub status: Status,
    pub stored: Status,
    snapshot: Option<Result<Snapshot, Blocker>>,
    /// The record that the snapshot is in.
    revision: Option<Object>,
    /// The steps of this pass. Coming back to one is no progress.
    entered: HashSet<Step>,
    /// Whether a status write has failed in this pass.
    pub is_mute: bool,
}

fn status_of(object: &Object) -> Result<Status, Failure> {
    Ok(Option::deserialize(object.at("/status"))?.unwrap_or_default())
}

impl Job for Records<'_> {
    type Note = Note<Step>;
    type Output = Decision;

    fn step(&self, view: &View) -> Result<Decision, Halt<Note<Step>>> {
        decide(&self.input(), view)
    }

    async fn record(&mut self, note: Note<Step>) -> Result<bool, Failure> {
        match note {
            Note::Go(step) => return self.enter(step).await,
            Note::Replicas(total) => self.status.replicas = Some(total),
            Note::SourceReplicas(each) => self.status.source_replicas = each,
            Note::Contended => contention::count_takeover(&mut self.status, clock::now()),
            Note::SelectorContended(culprit) => {
                contention::count_repair(&mut self.status, culprit, clock::now())
            }
            Note::Snapshot(snapshot) => self.store_snapshot(*snapshot).await?,
        }
        Ok(false)
    }

    fn outlasts(&self, note: &Note<Step>) -> Outlasting {
        match (note, Step::of(&self.status)) {
            // The source is deleted on nothing but what that step has just read.
            (Note::Go(Step::HoldSource), _) => Outlasting::Nothing,
            (Note::Go(_), _) => Outlasting::TheLatest,
            (_, Some(Step::HoldSource)) => Outlasting::Nothing,
            _ => Outlasting::Everything,
        }
    }

    /// Whatever has been concluded is stored before anything is done about it.
    async fn before_writing(&mut self) -> Result<(), Failure> {
        if self.status == self.stored { Ok(()) } else { self.report(State::Working).await }
    }
}

impl<'a> Records<'a> {
    pub fn new(pass: &'a Pass, object: Object) -> Result<Self, Failure> {
        let (status, spec) = (status_of(&object)?, Spec::read(&object));
        let unreadable = spec.as_ref().err().map(|e| {
            Reason::InvalidSpec.because(format!("the spec of {object} can't be read: {e}. Correct it."))
        });
        let (token, mut spec) = (stored::token(object.uid()), spec.unwrap_or_default());
        let is_leaving = pass.operator.runner.as_ref().is_some_and(Runner::is_leaving);
        if is_leaving && spec.mode == Mode::Run && status.stalled().is_none() {
            spec.mode = Mode::Pause;
        }
        Ok(Self {
            pass,
            object,
            token,
            unreadable,
            spec,
            stored: status.clone(),
            status,
            snapshot: None,
            revision: None,
            entered: HashSet::new(),
            is_mute: false,
        })
    }

    pub fn input(&self) -> Input<'_> {
        Input {
            namespace: self.object.namespace(),
            token: &self.token,
            spec: &self.spec,
            status: &self.status,
            snapshot: self.snapshot.as_ref(),
            deleting: self.object.is_deleting(),
            automatic: self.object.label(keys::AUTOMATIC) == Some("true"),
            tracked_since: self
                .created()
                .filter(|_| self.object.is_applied_by_a_tool())
                .map(|time| time.as_second()),
            vetted: self.vetted(),
            now: clock::now(),
            timing: self.pass.operator.timing,
        }
    }

    /// When we first saw this generation of the spec, which for the first is known exactly.
    fn spec_change_time(&self) -> Option<Time> {
        let generation = self.object.count("/metadata/generation");
        let is_new = generation > 1 && self.stored.observed_generation != Some(generation);
        if is_new { Some(stored_time(clock::now())) } else { self.stored.spec_change_time.clone() }
    }

    fn created(&self) -> Option<Timestamp> {
        self.object.text("/metadata/creationTimestamp").parse().ok()
    }

    fn vetted(&self) -> i64 {
        self.spec_change_time().map(|time| time.0).or_else(|| self.created()).map_or(0, Timestamp::as_second)
    }

    /// When an automatic migration stalled before the hand-over. Its client is told no, so it must
    /// not go on once cured, even if the webhook didn't live to withdraw it.
    pub fn refused_at(&self) -> Option<i64> {
        let input = self.input();
        let withdrawable = input.automatic && !input.deleting && self.stored.hand_over_time.is_none();
        Some(self.stored.stalled().filter(|_| withdrawable)?.last_transition_time.0.as_second())
    }

    pub async fn open_snapshot(&mut self) -> Result<(), Failure> {
        if let (Some(named), None) = (&self.status.snapshot, &self.snapshot) {
            self.revision = self.pass.cluster.get(self.pass.cluster.store.records(), &named.name).await?;
            self.pass.cluster.admit(self.revision.as_ref().map_or(0, stored::least_bytes)).await?;
            self.snapshot =
                Some(stored::open(self.pass.cluster.store, self.revision.as_ref(), named, &self.token));
        }
        Ok(())
    }

    pub async fn start(&mut self, snapshot: Snapshot, plan: Plan) -> Result<(), Failure> {
        let (strategy, first) =
            (snapshot.strategy, protocol::steps(&snapshot).next().unwrap_or(Step::CleanUp));
        if !first.is_ending() {
            self.set_finalizer(true).await?;
            self.store_snapshot(snapshot).await?;
        }
        (self.status.strategy, self.status.plan) = (strategy, Some(plan));
        self.status.start_time = Some(stored_time(clock::now()));
        self.enter(first).await.map(drop)
    }

    /// Returns whether the step is new to this pass.
    async fn enter(&mut self, step: Step) -> Result<bool, Failure> {
        // The last chances: a hand-over has no counts, and an ending deletes the snapshot.
        if Step::of(&self.status) == Some(Step::Roll) || step.is_ending() {
            self.recount(&mut Driver::new(&self.pass.cluster).mirrored()).await?;
        }
        self.status.step = Some(step.as_str().into());
        if step.is_in_hand_over() {
            self.status.hand_over_time.get_or_insert(stored_time(clock::now()));
        }
        self.note_progress();
        Ok(self.entered.insert(step))
    }

    /// One that is already there is trusted only if it is the same.
    async fn store_snapshot(&mut self, snapshot: Snapshot) -> Result<(), Failure> {
        if self.pass.is_retry {
            // Only a status write lets us prune, so while none gets through, snapshots would pile up.
            let write = Write::edit(&self.object, |object| object.set("/status/progress", "trial"));
            if let Some(write) = write {
                self.pass.cluster.request(&write.of_status(), true).await?;
            }
        }
        let number = self.revision.as_ref().map_or(0, stored::number) + 1;
        let wanted =
            stored::object(self.pass.cluster.store, &snapshot, &self.spec.workload_ref, &self.object, number);
        let taken = Failure::Stale(Refusal { code: 409, message: format!("{wanted} exists already") });
        // A quota would count a second creation, or refuse it, before the server looks at the name.
        let revision = match self.pass.cluster.get(wanted.kind, wanted.name()).await? {
            None => self.pass.cluster.write(&Write::create(wanted)).await?,
            Some(present) if present.label(keys::MIGRATION) != Some(&self.token) => return Err(taken),
            Some(present) if present.at("/data") != wanted.at("/data") => {
                self.pass.cluster.write(&Write::delete(&present, Propagation::Background)).await?;
                return Err(taken);
            }
            Some(present) => present,
        };
        self.status.snapshot = Some(stored::reference(&revision));
        (self.snapshot, self.revision) = (Some(Ok(snapshot)), Some(revision));
        Ok(())
    }

    /// Takes in a newer version of the object. What this pass has worked out stays valid as long as
    /// nobody else has written status.
    pub fn catch_up(&mut self, object: Object) -> Result<bool, Failure> {
        let newer = Self::new(self.pass, object)?;
        let same = newer.token == self.token && newer.stored == self.stored;
        if same {
            (self.object, self.spec, self.unreadable) = (newer.object, newer.spec, newer.unreadable);
        }
        Ok(same)
    }

    pub async fn set_finalizer(&mut self, present: bool) -> Result<(), Failure> {
        if let Some(write) =
            Write::edit(&self.object, |o| o.set_finalizer(keys::MIGRATION_FINALIZER, present))
        {
            self.object = self.pass.cluster.write(&write).await?;
        }
        Ok(())
    }

    pub fn note_progress(&mut self) {
        self.status.last_progress_time = Some(stored_time(clock::now()));
    }

    /// Brings the ready counts up to date, with what the driver has read already.
    pub async fn count(&mut self, driver: &mut Driver, snapshot: &Snapshot) -> Result<(), Failure> {
        let input = self.input();
        if let Outcome::Done(Some((source, targets))) =
            driver.ask(|view| progress::counts(&input, view, snapshot)).await?
        {
            self.set_counts(source, targets);
        }
        Ok(())
    }

    pub async fn recount(&mut self, driver: &mut Driver) -> Result<(), Failure> {
        match self.snapshot.clone() {
            Some(Ok(snapshot)) => self.count(driver, &snapshot).await,
            _ => Ok(()),
        }
    }

    pub async fn trouble(&self, driver: &mut Driver, is_late: bool) -> Result<Option<String>, Failure> {
        let (Some(Ok(snapshot)), input) = (&self.snapshot, self.input()) else { return Ok(None) };
        Ok(match driver.ask(|view| progress::trouble(&input, view, snapshot, is_late)).await? {
            Outcome::Done(trouble) => trouble,
            _ => None,
        })
    }

    fn set_counts(&mut self, source: Counts, targets: Vec<Counts>) {
        let sum = |counts: &[Counts], field: fn(&Counts) -> i64| counts.iter().map(field).sum::<i64>();
        let ready = sum(&targets, |c| c.ready_replicas);
        let source_rescaled =
            self.status.source.as_ref().is_some_and(|earlier| earlier.replicas != source.replicas);
        if self.status.step.is_some()
            && (ready > sum(&self.status.targets, |c| c.ready_replicas) || source_rescaled)
        {
            self.note_progress();
        }
        self.status.progress = Some(format!("{ready}/{}", sum(&targets, |c| c.replicas)));
        (self.status.source, self.status.targets) = (Some(source), targets);
    }

    /// The one place where status is written. It fails if the object has changed, so a step's first
    /// write never follows a decision made on an old spec or by a second operator.
    pub async fn report(&mut self, state: State<'_>) -> Result<(), Failure> {
        self.status.spec_change_time = self.spec_change_time();
        let described = report::describe(&self.input(), self.object.count("/metadata/generation"), &state);
        let earlier = std::mem::replace(&mut self.status, described);
        // A pass goes on after a conflict, and an ending that was not stored has forgotten its step.
        self.save(matches!(state, State::Working)).await.inspect_err(|_| self.status = earlier)
    }

    pub async fn save(&mut self, is_working: bool) -> Result<(), Failure> {
        let write = Write::edit(&self.object, |object| object.set("/status", json!(self.status)));
        if let Some(write) = write.filter(|_| self.status != self.stored) {
            self.object = self
                .write_status(write)
                .await
                .inspect_err(|failure| self.is_mute = matches!(failure, Failure::Unavailable(_)))?;
            let earlier = std::mem::replace(&mut self.stored, status_of(&self.object)?);
            self.announce(&earlier, is_working);
            if self.stored.snapshot.is_some()
                && (earlier.snapshot != self.stored.snapshot || self.pass.is_retry)
            {
                self.prune_snapshots().await?;
            }
        }
        self.pass.operator.metrics.observe(&self.pass.key, &self.stored);
        Ok(())
    }

    /// Only after a status write of ours, which has defeated any other that names an older snapshot.
    async fn prune_snapshots(&self) -> Result<(), Failure> {
        // The first is the lock, so the second leaves none spent.
        let Some(current) = self.revision.as_ref().filter(|revision| stored::number(revision) > 2) else {
            return Ok(());
        };
        let prune = |view: &View| stored::prune(view, &self.token, &self.spec.workload_ref, current);
        Driver::new(&self.pass.cluster).ask(prune).await.map(drop)
    }

    /// If the answer is lost, the object tells whether the write landed. Its Event would be lost otherwise.
    async fn write_status(&self, write: Write) -> Result<Object, Failure> {
        match self.pass.cluster.write(&write.of_status()).await {
            Err(failure @ Failure::Unavailable(_)) => {
                let found = self.pass.cluster.get(self.object.kind, self.object.name()).await.ok().flatten();
                let is_as_written = |found: &Object| {
                    Status::from(found) == self.status
                        && found.uid() == self.object.uid()
                        && found.fresh() == self.object.fresh()
                        && found.is_deleting() == self.object.is_deleting()
                };
                found.filter(is_as_written).ok_or(failure)
            }
            written => written,
        }
    }

    /// A step that is over in a moment is no Event, or a large release would make thousands.
    fn announce(&self, earlier: &Status, is_working: bool) {
        self.pass.operator.metrics.record_transition(earlier, &self.stored);
        let reason_before = earlier.condition(COMPLETE).map(|condition| &condition.reason);
        let Some(news) = self.stored.condition(COMPLETE).filter(|now| Some(&now.reason) != reason_before)
        else {
            return;
        };
        if self.stored.stalled().is_some() {
            tracing::warn!(reason = news.reason, "{}", news.message);
            self.pass.publish(&self.object, EventType::Warning, &news.reason, &news.message);
        } else {
            tracing::info!(reason = news.reason, "{}", news.message);
            let summary = Step::named(&news.reason).map_or(news.message.as_str(), |step| step.summary());
            let is_a_milestone = earlier.step.is_none()
                || matches!(Step::of(&self.stored), Some(Step::Roll | Step::HoldSource | Step::UndoClaim));
            if is_a_milestone || !is_working {
                self.pass.publish(&self.object, EventType::Normal, &news.reason, summary);
            }
        }
    }
}
