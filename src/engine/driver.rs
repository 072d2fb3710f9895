//! The one loop that runs a step against a cluster.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::Instant;

use super::cluster::{Cluster, Failure};
use super::halt::{Blocker, Halt, Progress};
use super::view::View;
use super::wake::{Heed, Key, Waker};

/// More rounds than this without getting on mean that something undoes our work, so we slow down.
const MOST_ROUNDS: u32 = 25;
/// Kubernetes mostly acts on a write within this time, and another look costs less than a rest.
const LINGER: Duration = Duration::from_millis(60);
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

/// Sleeps between two looks, for a part of the time waited so far. So a long wait costs few requests.
pub async fn pause(began: Instant) {
    tokio::time::sleep((began.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_millis(500)))
        .await;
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
    view: View,
}

impl Driver {
    pub fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), waker: None, view: View::of(cluster.store) }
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

    /// Reads, writes and records until the step is done or there is only waiting left.
    pub async fn run<J: Job>(&mut self, job: &mut J) -> Result<Outcome<J::Output>, Failure> {
        let (mut rounds, mut linger_until) = (0, Instant::now());
        loop {
            let note = match job.step(&self.view) {
                Ok(output) => return Ok(Outcome::Done(output)),
                Err(Halt::Wait(_)) if Instant::now() < linger_until => {
                    tokio::time::sleep(BETWEEN_LOOKS).await;
                    self.look_again();
                    continue;
                }
                Err(Halt::Wait(what)) => return Ok(Outcome::Waiting(what, None)),
                Err(Halt::Sleep(what, time)) => return Ok(Outcome::Waiting(what, Some(time))),
                Err(Halt::Block(blocker)) => return Ok(Outcome::Blocked(blocker)),
                Err(Halt::Read(queries)) => {
                    self.waker.iter().for_each(|(waker, key)| waker.note(key, &queries));
                    let queries = self.view.begin_reading(queries);
                    self.cluster.observe(queries, &mut self.view).await?;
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
                    linger_until = Instant::now() + LINGER;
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
                Outcome::Waiting(_, Some(time)) => {
                    tokio::time::sleep_until(deadline.min(Instant::now() + time)).await
                }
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
