//! Keeps the webhook on pods in step with a namespace's pins. All namespaces queue for its configuration,
//! so this has a loop of its own, and no pin goes untended meanwhile.

use std::time::Duration;

use tracing::Instrument;

use super::{Next, Pass};
use crate::dependents::pin::newborn;
use crate::engine::cluster::Failure;
use crate::engine::{Driver, Outcome, Refusal, View};

/// An installer, or an earlier pin's late removal, can take the entry away.
const RECHECK: Duration = Duration::from_secs(15);

pub async fn reconcile(pass: Pass) -> Next {
    keep_up(pass, newborn::watch_while_pinned).await
}

async fn keep_up(pass: Pass, upkeep: newborn::Upkeep) -> Next {
    let Some(configuration) = &pass.operator.webhook_configuration else { return Ok(None) };
    let step = |view: &View| upkeep(view, configuration, &pass.key.namespace);
    match Driver::new(&pass.cluster).mirrored().ask(step).await? {
        Outcome::Blocked(blocker) | Outcome::Refused(blocker) => {
            Err(Failure::Refused(Refusal { code: 403, message: blocker.message }))
        }
        _ => Ok(Some(RECHECK)),
    }
}

/// For a pin that has ended, whose record gets no more passes. If this fails, the namespace's next pod sees to it.
pub fn let_go(pass: Pass) {
    let last_pass = async {
        if let Err(failure) = keep_up(pass, newborn::let_go_unless_pinned).await {
            tracing::warn!("can't change the webhook on pods: {failure}");
        }
    };
    tokio::spawn(last_pass.in_current_span());
}
