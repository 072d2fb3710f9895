//! The real operator and webhook, as a process that can meet trouble and die.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::model::{self, Mishap, Server, WEBHOOKS};
use super::story::Trouble;
use crate::controller::Operator;
use crate::dependents::pin::Timing;
use crate::engine::cluster::Cache;
use crate::engine::keep_directory_fresh;
use crate::webhook::Webhook;
use crate::webhook::deadline::Deadlines;

const WEBHOOK_WAIT: Duration = Duration::from_secs(26);

/// Those that are still in force.
pub type Troubles = Arc<Mutex<Vec<Trouble>>>;

pub fn operator(client: kube::Client, webhook_configuration: Option<String>) -> Operator {
    Operator {
        cache: Cache::with_mirrors(client.clone()),
        client,
        store: Default::default(),
        namespace: None,
        fence: Default::default(),
        pool: Default::default(),
        metrics: Default::default(),
        timing: Timing::DEFAULT,
        webhook_configuration,
        runner: None,
    }
}

fn webhook(operator: &Operator) -> Webhook {
    Webhook {
        client: operator.client.clone(),
        namespace: None,
        cache: operator.cache.clone(),
        pool: operator.pool.clone(),
        metrics: operator.metrics.clone(),
        deadlines: Deadlines::new(WEBHOOK_WAIT),
        timing: operator.timing,
        temporary_labels: Default::default(),
        configuration: WEBHOOKS.into(),
        path: watch::channel("/".into()).1,
    }
}

#[derive(Default)]
struct Life {
    writes: AtomicUsize,
    is_over: AtomicBool,
    death: Notify,
    downtime: Mutex<Duration>,
}

impl Life {
    fn fate(&self, troubles: &Troubles, is_write: bool, chance: u64) -> Option<Mishap> {
        if self.is_over.load(Relaxed) {
            return Some(Mishap::NeverSent);
        }
        let (writes, mut troubles) =
            (self.writes.fetch_add(is_write.into(), Relaxed) + 1, troubles.lock().unwrap());
        let is_due = |trouble: &mut Trouble| {
            is_write && matches!(trouble, Trouble::Crash(write, _) if *write == writes)
        };
        // The write that it dies at still lands.
        if let Some(Trouble::Crash(_, down)) = troubles.extract_if(.., is_due).next() {
            *self.downtime.lock().unwrap() = Duration::from_millis(down);
            self.is_over.store(true, Relaxed);
            self.death.notify_one();
            return Some(Mishap::Fatal);
        }
        troubles.iter().find_map(|trouble| match trouble {
            Trouble::Fails(write, mishap) => (is_write && *write == writes).then_some(*mishap),
            Trouble::Refusals(code, one_in) => {
                chance.is_multiple_of(*one_in).then_some(Mishap::Refused(*code))
            }
            Trouble::LostAnswers(one_in) => (chance % one_in == 1).then_some(Mishap::AnswerLost),
            _ => None,
        })
    }
}

/// Runs until it is dropped.
pub async fn run(server: Arc<Server>, troubles: Troubles, has_webhook: bool) {
    loop {
        let life = Arc::new(Life::default());
        let (own, troubles) = (life.clone(), troubles.clone());
        let client =
            model::connect(&server, Arc::new(move |is_write, chance| own.fate(&troubles, is_write, chance)));
        let operator = operator(client, has_webhook.then(|| WEBHOOKS.into()));
        server.webhook.send_replace(has_webhook.then(|| webhook(&operator).router()));
        let cluster = operator.cluster("");
        tokio::select! {
            biased;
            () = life.death.notified() => {}
            () = keep_directory_fresh(&cluster) => {}
            () = operator.run() => {}
        }
        server.webhook.send_replace(None);
        let downtime = *life.downtime.lock().unwrap();
        server.outages.lock().unwrap().push(Instant::now()..Instant::now() + downtime);
        tokio::time::sleep(downtime).await;
    }
}
