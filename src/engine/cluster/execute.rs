//! Sends writes.

use std::pin::pin;
use std::time::Duration;

use futures::{StreamExt, stream};
use http::Method;
use tokio::time::Instant;

use super::config_maps::as_record;
use super::{Cluster, DRY_RUN, Failure, JSON, METADATA, WIDTH};
use crate::engine::store::Store;
use crate::engine::write::{Action, Batch, Write};
use crate::object::managed_fields::MANAGER;
use crate::object::{Kind, Object, escape, folded};

const MERGE: &str = "application/merge-patch+json";
const STRATEGIC: &str = "application/strategic-merge-patch+json";

/// A turn lapses, and all who have waited for it go on, so that requests that hang hold up no other namespace.
const TURN_LASTS: Duration = Duration::from_secs(5);

impl Cluster {
    /// On failure, the write that failed worst.
    pub(in crate::engine) async fn execute<'a>(&self, batch: &'a Batch) -> Result<(), (&'a Write, Failure)> {
        let send = |write: &'a Write| async move {
            // Pod patches come by the hundred.
            match write.kind {
                Kind::Pod => tracing::debug!("{write}"),
                _ => tracing::info!("{write}"),
            }
            self.request(write, false).await.map(drop).map_err(|failure| (write, failure.of(write)))
        };
        if batch.in_order {
            for write in &batch.writes {
                send(write).await?;
            }
            return Ok(());
        }
        let requests: Vec<_> = batch.writes.iter().map(send).collect();
        let mut results = stream::iter(requests).buffer_unordered(WIDTH);
        let mut outcome = Ok(());
        while let Some(result) = results.next().await {
            match result {
                Ok(()) => {}
                Err((_, Failure::Stale(_))) => outcome = result,
                // The rest would most likely fail alike, each after its own deadline.
                Err(_) => return result,
            }
        }
        outcome
    }

    /// Sends one write and returns the object as the server now has it.
    pub async fn write(&self, write: &Write) -> Result<Object, Failure> {
        let answer = self.request(write, false).await.map_err(|failure| failure.of(write))?;
        Ok(as_record(Object::parse(write.kind, &answer)?))
    }

    pub async fn request(&self, write: &Write, dry_run: bool) -> Result<String, Failure> {
        if self.store == Store::ConfigMaps {
            return self.request_with_maps(write, dry_run).await;
        }
        let mut sending = pin!(self.request_now(write, dry_run));
        if write.kind == Kind::MutatingWebhookConfiguration {
            let (came, mut lapsed) = (Instant::now(), self.cache.configuration_turn.lock().await);
            if *lapsed < Some(came) {
                match tokio::time::timeout(TURN_LASTS, &mut sending).await {
                    Ok(answer) => return answer,
                    Err(_) => *lapsed = Some(Instant::now()),
                }
            }
        }
        sending.await
    }

    pub(super) async fn request_now(&self, write: &Write, dry_run: bool) -> Result<String, Failure> {
        if !self.fence.is_open() {
            return Err(Failure::Unavailable("this process no longer has the right to write".into()));
        }
        let name = format!("/{}", escape(&write.name));
        let (method, path, content_type) = match &write.action {
            Action::Create(_) => (Method::POST, String::new(), JSON),
            Action::Merge(_) => (Method::PATCH, name, MERGE),
            Action::MergeStatus(_) => (Method::PATCH, name + "/status", MERGE),
            Action::StrategicMerge(_) => (Method::PATCH, name, STRATEGIC),
            Action::Delete(_) => (Method::DELETE, name, JSON),
        };
        let mut body = write.at("").clone();
        // A DELETE that has a body ignores the query.
        if dry_run && method == Method::DELETE {
            crate::object::json::set(&mut body, "/dryRun", ["All"]);
        }
        let mirrors = self.cache.mirrors.as_ref().filter(|_| !dry_run);
        let dry_run = if dry_run { DRY_RUN } else { "" };
        let url = format!("{}{path}?fieldManager={MANAGER}{dry_run}", write.kind.path(Some(&self.namespace)));
        // Nobody reads the answer to a pod patch, and there are many.
        let accept = if write.kind == Kind::Pod && method == Method::PATCH { METADATA } else { JSON };
        let text = if write.kind.is_folded() { folded::encode(&body) } else { body.to_string() };
        drop(body);
        let sending = mirrors.map(|mirrors| mirrors.expect(&self.namespace, write));
        let answer = self.send(method, url, [accept, content_type], text).await;
        sending.into_iter().for_each(|sending| sending.settle(&answer));
        answer
    }
}
