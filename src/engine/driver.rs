//! The one loop that runs a step against a cluster.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout_at};

use super::cluster::{Cluster, Failure, Mirrors};
use super::halt::{Blocker, Halt, Progress};
use super::view::View;
use super::wake::{Heed, Key, Waker};

/// More rounds than this without getting on mean that something undoes our work, so we slow down.
const MOST_ROUNDS: u32 = 25;
/// Kubernetes mostly acts on a write within this time, and another look costs less than a rest.
const LINGER: Duration = Duration::from_millis(60);
/// With mirrors, lingering costs no request.
const LINGER_ON_MIRRORS: Duration = Duration::from_millis(300);
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

/// Sleeps between two looks, for a part of the time waited so far. So a long wait costs few requests.
pub async fn pause(began: Instant) {
    sleep_until(end_of_pause(began)).await;
}

fn end_of_pause(began: Instant) -> Instant {
    Instant::now() + (began.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_millis(500))
}

/// What is left of the view after a note. A write that comes with it leaves at most the Namespace.
pub enum Outlasting {
    /// The same step goes on.
    Everything,
    /// What the next step can inherit with its reads still in order.
    TheLatest,
    Nothing,
}

/// A step, and the place where its notes are kept.
pub trait Job {
    type Note;
    type Output;

    fn step(&self, view: &View) -> Result<Self::Output, Halt<Self::Note>>;

    /// Returns whether the note means that the job has got on.
    async fn record(&mut self, note: Self::Note) -> Result<bool, Failure>;

    fn outlasts(&self, _: &Self::Note) -> Outlasting {
        Outlasting::Nothing
    }

    async fn before_writing(&mut self) -> Result<(), Failure> {
        Ok(())
    }
}

/// A step that has no notes.
struct Plain<F>(F);

impl<T, F: Fn(&View) -> Progress<T>> Job for Plain<F> {
    type Note = Infallible;
    type Output = T;

    fn step(&self, view: &View) -> Progress<T> {
        self.0(view)
    }

    async fn record(&mut self, note: Infallible) -> Result<bool, Failure> {
        match note {}
    }
}

/// Where a run ends. The texts complete "waiting for ...".
#[derive(Debug)]
pub enum Outcome<T> {
    Done(T),
    /// With the time after which to look again, if no change to an object will tell.
    Waiting(String, Option<Duration>),
    /// It went round and round, so the caller should not come back at once.
    Spinning(String),
    Blocked(Blocker),
    /// The server refused a write.
    Refused(Blocker),
}

/// Why [`Driver::finish`] gave up.
#[derive(Debug, thiserror::Error)]
pub enum Unfinished {
    #[error("{}", .0.message)]
    Blocked(Blocker),
    #[error("still waiting for {0}")]
    Waiting(String),
    #[error(transparent)]
    Failed(#[from] Failure),
}

pub struct Driver {
    cluster: Cluster,
    /// Told of each read, so that a change to what was read ends a rest.
    waker: Option<(Waker, Key)>,
    mirrors: Option<Mirrors>,
    view: View,
}

impl Driver {
    pub fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), waker: None, mirrors: None, view: View::of(cluster.store) }
    }

    /// For steps that call [`View::confirm`] wherever an answer that is late would do harm.
    pub fn mirrored(self) -> Self {
        Self { mirrors: self.cluster.cache.mirrors.clone(), ..self }
    }

    pub fn waking(cluster: &Cluster, waker: &Waker, key: &Key) -> Self {
        waker.reset(key);
        Self { waker: Some((waker.clone(), key.clone())), ..Self::new(cluster) }
    }

    pub fn forget(&mut self) {
        self.view = View::of(self.cluster.store);
        self.look_again();
    }

    fn look_again(&mut self) {
        self.view.keep_only_what_lasts();
        self.waker.iter().for_each(|(waker, key)| waker.reset(key));
    }

    /// Whether something that the step has read changes by then. `None` at once if no mirror would tell.
    async fn changes_by(&self, end: Instant) -> Option<bool> {
        let (mirrors, stamps) = (self.mirrors.as_ref()?, self.view.stamps()?);
        let change = timeout_at(end, mirrors.until_changed(&self.cluster.namespace, &stamps));
        change.await.map_or(Some(false), |change| change.map(|()| true))
    }

    /// Returns whether another look is worth its cost, so soon after a write.
    async fn linger(&self, wrote_at: Instant) -> bool {
        if wrote_at.elapsed() >= LINGER_ON_MIRRORS {
            return false;
        }
        match self.changes_by(wrote_at + LINGER_ON_MIRRORS).await {
            None if wrote_at.elapsed() < LINGER => tokio::time::sleep(BETWEEN_LOOKS).await,
            changes => return changes == Some(true),
        }
        true
    }

    async fn confirm(&mut self) -> Result<(), Failure> {
        let fresh = self.cluster.observe(self.view.mirrored(), None).await?;
        for (kind, debt) in self.view.take_in_confirmation(fresh) {
            self.mirrors.iter().for_each(|mirrors| mirrors.charge(&self.cluster.namespace, kind, debt));
        }
        Ok(())
    }

    /// Reads, writes and records until the step is done or there is only waiting left.
    pub async fn run<J: Job>(&mut self, job: &mut J) -> Result<Outcome<J::Output>, Failure> {
        let (mut rounds, mut wrote_at) = (0, None);
        loop {
            let note = match job.step(&self.view) {
                Ok(output) => return Ok(Outcome::Done(output)),
                Err(Halt::Wait(what)) => match wrote_at {
                    Some(wrote_at) if self.linger(wrote_at).await => {
                        self.look_again();
                        continue;
                    }
                    _ => return Ok(Outcome::Waiting(what, None)),
                },
                Err(Halt::Sleep(what, time)) => return Ok(Outcome::Waiting(what, Some(time))),
                // A user acts on a blocker, and the webhook refuses an update for it.
                Err(Halt::Block(blocker)) if self.view.confirm("a blocker").is_ok() => {
                    return Ok(Outcome::Blocked(blocker));
                }
                Err(Halt::Confirm | Halt::Block(_)) => {
                    self.confirm().await?;
                    continue;
                }
                Err(Halt::Read(queries)) => {
                    self.waker.iter().for_each(|(waker, key)| waker.note(key, &queries));
                    let queries = self.view.begin_reading(queries);
                    self.view.take_in(self.cluster.observe(queries, self.mirrors.as_ref()).await?);
                    continue;
                }
                Err(Halt::Write(batch, _)) if rounds >= MOST_ROUNDS => {
                    let what =
                        batch.writes.first().map(|write| format!("a request to {write} to take effect"));
                    return Ok(Outcome::Spinning(what.unwrap_or_default()));
                }
                Err(Halt::Record(_)) if rounds >= MOST_ROUNDS => {
                    return Ok(Outcome::Spinning("another writer to stop changing these objects".into()));
                }
                Err(Halt::Record(note)) => {
                    match job.outlasts(&note) {
                        Outlasting::Everything => {}
                        // The waker keeps its interests, or it would miss a change to what is handed on.
                        Outlasting::TheLatest => self.view.hand_on(),
                        Outlasting::Nothing => self.forget(),
                    }
                    Some(note)
                }
                Err(Halt::Write(batch, then)) => {
                    job.before_writing().await?;
                    let then = match self.cluster.execute(&batch).await {
                        Ok(()) => then,
                        Err((_, Failure::Stale(_))) => None,
                        Err((write, Failure::Refused(refusal))) => {
                            return Ok(Outcome::Refused(refusal.of(write)));
                        }
                        Err((_, failure)) => return Err(failure),
                    };
                    wrote_at = Some(Instant::now());
                    match then.as_ref().map(|note| job.outlasts(note)) {
                        Some(Outlasting::Nothing) => self.forget(),
                        _ => self.look_again(),
                    }
                    then
                }
            };
            rounds += 1;
            if let Some(note) = note
                && job.record(note).await?
            {
                rounds = 0;
            }
        }
    }

    /// [`Driver::run`] for a step that has no notes.
    pub async fn ask<T>(&mut self, step: impl Fn(&View) -> Progress<T>) -> Result<Outcome<T>, Failure> {
        self.run(&mut Plain(step)).await
    }

    /// Runs a step to its end, for a caller that someone is waiting on. Until the deadline it outlasts a server that fails.
    pub async fn finish<T>(
        mut self,
        deadline: Instant,
        step: impl Fn(&View) -> Progress<T>,
    ) -> Result<T, Unfinished> {
        let began = Instant::now();
        loop {
            let outcome = match self.ask(&step).await {
                Err(Failure::Unavailable(why)) if Instant::now() < deadline => Outcome::Spinning(why),
                outcome => outcome?,
            };
            match outcome {
                Outcome::Done(output) => return Ok(output),
                Outcome::Blocked(blocker) | Outcome::Refused(blocker) => {
                    return Err(Unfinished::Blocked(blocker));
                }
                Outcome::Waiting(what, _) | Outcome::Spinning(what) if Instant::now() >= deadline => {
                    return Err(Unfinished::Waiting(what));
                }
                Outcome::Waiting(_, Some(time)) => sleep_until(deadline.min(Instant::now() + time)).await,
                Outcome::Waiting(..) if self.changes_by(end_of_pause(began)).await.is_some() => {}
                Outcome::Waiting(..) | Outcome::Spinning(_) => pause(began).await,
            }
            self.forget();
        }
    }

    /// Has the caller woken `gather` after a change to what was read. Returns when to run again anyway.
    pub fn rest(&self, heed: Heed, gather: Duration, at_most: Duration) -> Duration {
        let sooner = self.waker.as_ref().and_then(|(waker, key)| waker.rest(key, &self.view, heed, gather));
        sooner.unwrap_or(at_most).min(at_most)
    }
}
