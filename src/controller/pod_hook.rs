//! Keeps the webhook on pods in step with a namespace's pins. All namespaces queue for its configuration,
//! so this has a loop of its own, and no pin goes untended meanwhile.

use std::time::Duration;

use tracing::Instrument;

use super::{Next, Operator, Pass};
use crate::dependents::pin::hooks;
use crate::engine::cluster::Failure;
use crate::engine::{Driver, Outcome, Refusal, View};

/// An installer, or an earlier pin's late removal, can take the entry away.
const RECHECK: Duration = Duration::from_secs(15);
/// The brake follows a pin by this much, so that the quickest cost no write for it.
const SOON: Duration = Duration::from_secs(1);
const SWEEP: Duration = Duration::from_secs(600);

pub async fn reconcile(pass: Pass) -> Next {
    keep_up(&pass.operator, &pass.key.namespace, hooks::watch_and_brake).await
}

async fn keep_up(operator: &Operator, namespace: &str, upkeep: hooks::Upkeep) -> Next {
    let Some(configuration) = &operator.webhook_configuration else { return Ok(None) };
    let step = |view: &View| {
        upkeep(view, configuration, namespace)?;
        hooks::is_changing(view)
    };
    match Driver::new(&operator.cluster(namespace)).mirrored().ask(step).await? {
        Outcome::Blocked(blocker) | Outcome::Refused(blocker) => {
            Err(Failure::Refused(Refusal { code: 403, message: blocker.message }))
        }
        Outcome::Done(false) => Ok(Some(RECHECK)),
        _ => Ok(Some(SOON)),
    }
}

async fn try_to_let_go(operator: &Operator, namespace: &str) {
    if let Err(failure) = keep_up(operator, namespace, hooks::let_go_unless_pinned).await {
        tracing::warn!("can't change the webhook on pods: {failure}");
    }
}

/// For a pin that has ended, whose record gets no more passes.
pub fn let_go(pass: Pass) {
    tokio::spawn(async move { try_to_let_go(&pass.operator, &pass.key.namespace).await }.in_current_span());
}

/// A record gets no last pass if it goes with its namespace, or while the operator is down.
pub async fn sweep(operator: &Operator) {
    let Some(configuration) = &operator.webhook_configuration else { return };
    loop {
        let step = |view: &View| hooks::namespaces(view, configuration);
        if let Ok(Outcome::Done(namespaces)) = Driver::new(&operator.cluster("")).ask(step).await {
            for namespace in namespaces {
                try_to_let_go(operator, &namespace).await;
            }
        }
        tokio::time::sleep(SWEEP).await;
    }
}
