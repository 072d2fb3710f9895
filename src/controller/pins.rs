//! One pass over one pin, or over the record of a refusal.

use std::time::Duration;

use kube::runtime::events::EventType;

use super::{Next, Pass, pod_hook};
use crate::dependents::pin::{self, News, Record, refusal};
use crate::engine::cluster::Failure;
use crate::engine::{Driver, Halt, Heed, Job, Outcome, Refusal, View};

const GATHER: Duration = Duration::from_millis(10);
const SPINNING: Duration = Duration::from_secs(1);
const RECHECK: Duration = Duration::from_secs(15);

struct Tending<'a> {
    pass: &'a Pass,
    /// `None` for a refusal.
    record: Option<Record>,
}

impl Job for Tending<'_> {
    type Note = News;
    type Output = ();

    fn step(&self, view: &View) -> Result<(), Halt<News>> {
        let clock = self.pass.operator.clock();
        match &self.record {
            Some(record) => pin::tend(view, record, clock),
            None => Ok(refusal::tend(view, &self.pass.key.name, clock)?),
        }
    }

    async fn record(&mut self, news: News) -> Result<bool, Failure> {
        let (dependent, reason, note) = match news {
            News::Expired(dependent) => {
                let note = "the new selector was held back while it did not match the running pods; it is now in force as written";
                (dependent, "SelectorHoldExpired", note.into())
            }
            News::Unwished(dependent) => {
                let note = "its selector was written for labels that the pods never got, so it goes on selecting them by the ones they have";
                (dependent, "SelectorKept", note.into())
            }
            News::Stays(dependent, awaited) => (
                dependent,
                "SelectorPinned",
                format!("it keeps its pods, and waits for {awaited}. {}", pin::WAY_OUT),
            ),
        };
        self.pass.publish(&dependent, EventType::Warning, reason, &note);
        Ok(false)
    }
}

pub async fn reconcile(pass: Pass) -> Next {
    let mut driver = Driver::waking(&pass.cluster, &pass.waker, &pass.key).mirrored();
    // The first look has the record from this read, and so at worst gives fields back to an earlier manager.
    let open = |view: &View| Ok(view.get(view.records(), &pass.key.name)?.and_then(Record::open));
    let record = match driver.ask(open).await? {
        Outcome::Done(record) => record,
        halted => return rest(&driver, halted),
    };
    pass.operator
        .metrics
        .observe_pin(&pass.key, record.as_ref().map(|record| (record.dependent.kind, record.began)));
    let outcome = driver.run(&mut Tending { pass: &pass, record }).await?;
    if matches!(outcome, Outcome::Done(())) {
        pod_hook::let_go(pass);
    }
    rest(&driver, outcome)
}

fn rest<T>(driver: &Driver, outcome: Outcome<T>) -> Next {
    match outcome {
        Outcome::Done(_) => Ok(None),
        Outcome::Waiting(_, time) => {
            Ok(Some(driver.rest(Heed::OwnFirst, GATHER, time.unwrap_or(RECHECK).min(RECHECK))))
        }
        Outcome::Spinning(_) => Ok(Some(driver.rest(Heed::Everything, SPINNING, SPINNING))),
        Outcome::Blocked(blocker) | Outcome::Refused(blocker) => {
            Err(Failure::Refused(Refusal { code: 403, message: blocker.message }))
        }
    }
}
