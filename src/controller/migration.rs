//! One SelectorMigration in the middle of a pass, and the writes to it and to its snapshot.

use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::EventType;
use serde::Deserialize;
use serde_json::json;

use super::Pass;
use super::report::{self, State};
use crate::api::{COMPLETE, Counts, Reason, Spec, Status, keys};
use crate::cluster::Failure;
use crate::object::{Kind, Object};
use crate::plan::snapshot::{self, Snapshot};
use crate::plan::{Blocker, Input, Propagation, Write};

pub struct Migration {
    pub object: Object,
    pub token: String,
    /// A spec that can't be read is reported like any other blocker.
    pub unreadable: Option<Blocker>,
    pub spec: Spec,
    /// Ahead of the stored status until [`Migration::report`].
    pub status: Status,
    pub stored: Status,
    pub snapshot: Option<Result<Snapshot, Blocker>>,
}

fn status_of(object: &Object) -> Result<Status, Failure> {
    Ok(Option::deserialize(object.at("/status"))?.unwrap_or_default())
}

impl Migration {
    pub fn new(object: Object) -> Result<Self, Failure> {
        let (status, spec) = (status_of(&object)?, Spec::deserialize(object.at("/spec")));
        let unreadable = spec.as_ref().err().map(|e| {
            Reason::InvalidSpec.because(format!("the spec of {object} can't be read: {e}. Correct it."))
        });
        let token = snapshot::token(object.uid());
        Ok(Self {
            object,
            token,
            unreadable,
            spec: spec.unwrap_or_default(),
            stored: status.clone(),
            status,
            snapshot: None,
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
            now: Timestamp::now(),
        }
    }

    /// When an automatic migration stalled before the hand-over. Its client is told no, so it must
    /// not go on once cured, even if the webhook didn't live to withdraw it.
    pub fn refused_at(&self) -> Option<i64> {
        let input = self.input();
        let withdrawable = input.automatic && !input.deleting && self.stored.hand_over_time.is_none();
        Some(self.stored.stalled().filter(|_| withdrawable)?.last_transition_time.0.as_second())
    }

    pub async fn open_snapshot(&mut self, pass: &Pass) -> Result<(), Failure> {
        if let Some(pinned) = &self.status.snapshot {
            let stored = pass.cluster.get(Kind::ControllerRevision, &pinned.name).await?;
            self.snapshot = Some(Snapshot::open(stored.as_ref(), pinned, &self.token));
        }
        Ok(())
    }

    /// Stores a snapshot and pins it. One that is already there is trusted only if it is the same.
    pub async fn store_snapshot(&mut self, pass: &Pass, snapshot: Snapshot) -> Result<(), Failure> {
        let wished = snapshot.stored(
            &self.spec.workload_ref,
            self.object.name(),
            &self.token,
            self.status.snapshot.is_none(),
        );
        let stored = match pass.cluster.write(&Write::create(wished.clone())).await {
            Err(taken @ Failure::Stale(_)) => {
                let present = pass.cluster.get(wished.kind, wished.name()).await?;
                let Some(present) =
                    present.filter(|present| present.label(keys::MIGRATION) == Some(&self.token))
                else {
                    return Err(taken);
                };
                if present.at("/data") != wished.at("/data") {
                    pass.cluster.write(&Write::delete(&present, Propagation::Background)).await?;
                    return Err(taken);
                }
                present
            }
            other => other?,
        };
        self.status.snapshot = Some(Snapshot::reference(&stored));
        self.snapshot = Some(Ok(snapshot));
        Ok(())
    }

    /// Takes in a newer version of the object. What this pass has worked out stays valid as long as
    /// nobody else has written status.
    pub fn catch_up(&mut self, object: Object) -> Result<bool, Failure> {
        let newer = Self::new(object)?;
        let same = newer.token == self.token && newer.stored == self.stored;
        if same {
            (self.object, self.spec, self.unreadable) = (newer.object, newer.spec, newer.unreadable);
        }
        Ok(same)
    }

    pub async fn set_finalizer(&mut self, pass: &Pass, present: bool) -> Result<(), Failure> {
        if let Some(write) =
            Write::edit(&self.object, |o| o.set_finalizer(keys::MIGRATION_FINALIZER, present))
        {
            self.object = pass.cluster.write(&write).await?;
        }
        Ok(())
    }

    pub fn note_progress(&mut self) {
        self.status.last_progress_time = Some(report::time(Timestamp::now()));
    }

    pub fn set_counts(&mut self, source: Counts, targets: Vec<Counts>) {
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
    pub async fn report(&mut self, pass: &Pass, state: State<'_>) -> Result<(), Failure> {
        let described = report::describe(&self.input(), self.object.count("/metadata/generation"), &state);
        let earlier = std::mem::replace(&mut self.status, described);
        // A pass goes on after a conflict, and an ending that was not stored has forgotten its step.
        self.save(pass).await.inspect_err(|_| self.status = earlier)
    }

    pub async fn save(&mut self, pass: &Pass) -> Result<(), Failure> {
        let write = Write::edit(&self.object, |object| object.set("/status", json!(self.status)));
        if let Some(write) = write.filter(|_| self.status != self.stored) {
            self.object = pass.cluster.write(&write.of_status()).await?;
            let earlier = std::mem::replace(&mut self.stored, status_of(&self.object)?);
            self.announce(pass, &earlier);
        }
        pass.operator.metrics.observe(&pass.key, &self.stored);
        Ok(())
    }

    fn announce(&self, pass: &Pass, earlier: &Status) {
        pass.operator.metrics.record_transition(earlier, &self.stored);
        let reason_before = earlier.condition(COMPLETE).map(|condition| &condition.reason);
        let Some(news) = self.stored.condition(COMPLETE).filter(|now| Some(&now.reason) != reason_before)
        else {
            return;
        };
        if self.stored.stalled().is_some() {
            tracing::warn!(reason = news.reason, "{}", news.message);
            pass.publish(&self.object, EventType::Warning, &news.reason, &news.message);
        } else {
            tracing::info!(reason = news.reason, "{}", news.message);
            let summary =
                crate::plan::protocol::find(&news.reason).map_or(news.message.as_str(), |step| step.summary);
            pass.publish(&self.object, EventType::Normal, &news.reason, summary);
        }
    }
}
