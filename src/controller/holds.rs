//! One pass over one held Service change.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::EventType;

use super::{Next, Pass};
use crate::cluster::Failure;
use crate::object::Kind;
use crate::plan::service_hold::Hold;
use crate::plan::{Halt, View};

const GATHER: Duration = Duration::from_millis(10);
/// Expiry is noticed on a timer.
const RECHECK: Duration = Duration::from_secs(1);
const MOST_BATCHES: usize = 25;

pub async fn reconcile(pass: Pass) -> Next {
    let Some(record) = pass.cluster.get(Kind::ControllerRevision, &pass.key.name).await? else {
        return Ok(None);
    };
    let Some(hold) = Hold::open(&record) else {
        return Ok(None);
    };
    let (mut view, mut batches) = (View::default(), 0);
    pass.waker.reset(&pass.key);
    while batches < MOST_BATCHES {
        match hold.run(&view, Timestamp::now()) {
            Ok(()) => return Ok(None),
            Err(Halt::Read(queries)) => {
                pass.waker.note(&pass.key, &queries);
                pass.cluster.observe(queries, &mut view).await?;
            }
            Err(Halt::Write(batch)) => {
                let expired = hold.expiring(&view, &batch).cloned();
                match (pass.cluster.execute(&batch).await, expired) {
                    (Ok(()), Some(service)) => {
                        let note = "the new selector was held back while it did not match the running pods; it is now in force as written";
                        pass.publish(&service, EventType::Warning, "SelectorHoldExpired", note);
                    }
                    (Ok(()) | Err((_, Failure::Stale(_))), _) => {}
                    (Err((_, failure)), _) => return Err(failure),
                }
                (view, batches) = (View::default(), batches + 1);
                pass.waker.reset(&pass.key);
            }
            Err(Halt::Block(blocker)) => return Err(Failure::Unavailable(blocker.message)),
            Err(Halt::Wait(_) | Halt::Record(_)) => break,
        }
    }
    Ok(Some(pass.waker.rest(&pass.key, GATHER, RECHECK)))
}
