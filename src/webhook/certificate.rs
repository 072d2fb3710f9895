//! The webhook's certificate. Each replica makes its own and adds it to the configuration's CA
//! bundle, so no key ever leaves its process and no Secret is needed.
//!
//! The API server shows no credentials of its own, and any pod can reach the Service. So the
//! configuration also gets a random path, which only those who may read it can know.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum_server::tls_rustls::RustlsConfig;
use futures::StreamExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhook, MutatingWebhookConfiguration as Configuration,
};
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::json;
use tokio::sync::watch;

use crate::dependents::pin::brake;
use crate::engine::cluster::{Failure, timed};
use crate::object::digest;
use crate::object::managed_fields::MANAGER;
use crate::runtime::metrics::Metrics;

/// PEM readers skip text between blocks, so the expiry can be noted there and needs no parser.
const EXPIRES: &str = "expires ";
/// Bounds the bundle when a replica restarts over and over.
const MOST_CERTIFICATES: usize = 32;
const CLOCK_SKEW: Duration = Duration::from_secs(3600);
/// The API server learns of a new bundle through a watch of its own.
const PROPAGATION: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't use the MutatingWebhookConfiguration: {0}")]
    Cluster(#[from] Failure),
    #[error("can't make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("can't load the certificate: {0}")]
    Load(#[from] std::io::Error),
}

pub struct Certificates {
    pub api: Api<Configuration>,
    pub name: String,
    /// Outside a cluster: where the API server should call us.
    pub url: Option<http::Uri>,
    pub lifetime: Duration,
    /// The path at which the configuration calls us.
    pub path: watch::Sender<String>,
    pub metrics: Arc<Metrics>,
}

pub struct Issued {
    /// Its part of the bundle.
    entry: String,
    key: String,
}

/// The bundle with our entries in it, and without those that have expired.
fn bundle(present: &str, ours: &[&str], now: i64) -> String {
    let entries = present.split(EXPIRES).skip(1).map(|rest| format!("{EXPIRES}{rest}"));
    let expiry = |entry: &str| entry.lines().next()?.strip_prefix(EXPIRES)?.parse::<i64>().ok();
    let mut entries: Vec<_> =
        entries.filter(|entry| expiry(entry).is_some_and(|expiry| expiry > now)).collect();
    let missing: Vec<_> = ours.iter().filter(|entry| !entries.iter().any(|e| e == *entry)).collect();
    if missing.is_empty() {
        return present.into();
    }
    entries.extend(missing.into_iter().map(|entry| entry.to_string()));
    entries.split_off(entries.len().saturating_sub(MOST_CERTIFICATES)).concat()
}

impl Certificates {
    fn issue(&self, configuration: &Configuration) -> Result<Issued, Error> {
        let services =
            configuration.webhooks.iter().flatten().filter_map(|hook| hook.client_config.service.as_ref());
        let mut hosts: Vec<_> =
            services.map(|service| format!("{}.{}.svc", service.name, service.namespace)).collect();
        hosts.extend(
            self.url.as_ref().and_then(http::Uri::host).map(|host| host.trim_matches(['[', ']']).into()),
        );
        hosts.dedup();
        let (mut params, key) = (rcgen::CertificateParams::new(hosts)?, rcgen::KeyPair::generate()?);
        params.not_before = (SystemTime::now() - CLOCK_SKEW).into();
        params.not_after = (SystemTime::now() + self.lifetime).into();
        let entry =
            format!("{EXPIRES}{}\n{}", params.not_after.unix_timestamp(), params.self_signed(&key)?.pem());
        Ok(Issued { entry, key: key.serialize_pem() })
    }

    /// The replicas agree on a path by taking the one that is published, if there is one.
    fn path_in(&self, configuration: &Configuration, issued: &Issued) -> String {
        let mut clients = configuration.webhooks.iter().flatten().map(|hook| &hook.client_config);
        let published = clients.find_map(|client| client.service.as_ref()?.path.clone());
        let given = self.url.as_ref().map(|url| url.path().into());
        given.or(published).unwrap_or_else(|| format!("/{}", digest(&issued.key, 32)))
    }

    async fn publish(
        &self,
        configuration: &Configuration,
        issued: &Issued,
        earlier: Option<&Issued>,
    ) -> Result<(), Failure> {
        let ours: Vec<_> = earlier.into_iter().chain([issued]).map(|issued| issued.entry.as_str()).collect();
        let path = self.path_in(configuration, issued);
        self.path.send_replace(path.clone());
        let mut hooks = configuration.webhooks.clone().unwrap_or_default();
        for MutatingWebhook { name, client_config: client, .. } in &mut hooks {
            let address = |ours: String| {
                if name.starts_with(brake::NAME_PREFIX) { brake::path_of(&ours) } else { ours }
            };
            let present = String::from_utf8_lossy(client.ca_bundle.as_ref().map_or(&[], |bytes| &bytes.0));
            client.ca_bundle =
                Some(ByteString(bundle(&present, &ours, Timestamp::now().as_second()).into_bytes()));
            if let Some(service) = &mut client.service {
                service.path = Some(address(path.clone()));
            }
            if let Some(url) = &self.url {
                (client.url, client.service) = (Some(address(url.to_string())), None);
            }
        }
        if Some(&hooks) == configuration.webhooks.as_ref() {
            return Ok(());
        }
        // Only the bundle and the address, so that we come to own no field of the installer's.
        let hooks = hooks.iter().map(|hook| {
            let client = &hook.client_config;
            json!({"name": hook.name, "clientConfig": {"caBundle": client.ca_bundle, "url": client.url, "service": client.service}})
        });
        let patch = json!({"metadata": {"resourceVersion": configuration.metadata.resource_version}, "webhooks": hooks.collect::<Vec<_>>()});
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        timed(self.api.patch(&self.name, &params, &Patch::Strategic(patch))).await.map(drop)
    }

    fn complain(&self, failure: &Failure) {
        self.metrics.count_error(failure.kind());
        tracing::warn!("can't publish the webhook's certificate: {failure}");
    }

    /// Makes a certificate that the API server trusts, next to the one in use.
    async fn introduce(&self, in_use: Option<&Issued>) -> Result<Issued, Error> {
        let configuration = timed(self.api.get(&self.name)).await?;
        let issued = self.issue(&configuration)?;
        self.publish(&configuration, &issued, in_use).await?;
        Ok(issued)
    }

    async fn introduce_patiently(&self, in_use: Option<&Issued>) -> Issued {
        loop {
            match self.introduce(in_use).await {
                Ok(issued) => return issued,
                Err(Error::Cluster(failure)) => self.complain(&failure),
                Err(error) => tracing::warn!("{error}"),
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    pub async fn first(&self) -> Result<(RustlsConfig, Issued), Error> {
        let issued = self.introduce_patiently(None).await;
        Ok((RustlsConfig::from_pem(issued.entry.clone().into(), issued.key.clone().into()).await?, issued))
    }

    /// Puts our certificate back whenever an installer resets the bundle.
    async fn defend(&self, issued: &Issued) {
        let config = watcher::Config::default().fields(&format!("metadata.name={}", self.name));
        let mut changes = pin!(watcher(self.api.clone(), config).default_backoff().applied_objects());
        while let Some(change) = changes.next().await {
            let configuration = match change {
                Ok(configuration) => configuration,
                Err(error) => {
                    self.complain(&Failure::Unavailable(format!(
                        "its configuration can't be watched: {error}"
                    )));
                    continue;
                }
            };
            while let Err(failure) = self.publish(&configuration, issued, None).await {
                // After a conflict, the newer version is the next event.
                if matches!(&failure, Failure::Stale(refusal) if refusal.code == 409) {
                    break;
                }
                self.complain(&failure);
                tokio::time::sleep(RETRY).await;
            }
        }
    }

    /// Renews at half the lifetime, for as long as it runs.
    pub async fn maintain(
        &self,
        tls: &RustlsConfig,
        mut issued: Issued,
    ) -> Result<std::convert::Infallible, Error> {
        loop {
            tokio::time::timeout(self.lifetime / 2, self.defend(&issued)).await.ok();
            issued = self.introduce_patiently(Some(&issued)).await;
            tokio::time::timeout(PROPAGATION, self.defend(&issued)).await.ok();
            tls.reload_from_pem(issued.entry.clone().into(), issued.key.clone().into()).await?;
            tracing::info!("renewed the webhook's certificate");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bundle_keeps_live_peers_and_drops_the_expired() {
        let (old, peer, ours) = ("expires 5\nOLD\n", "expires 20\nPEER\n", "expires 30\nOURS\n");
        let once = bundle(&format!("{old}{peer}"), &[ours], 10);
        assert_eq!(once, format!("{peer}{ours}"));
        assert_eq!(bundle(&once, &[ours], 25), once, "no write while ours is there");
    }

    #[test]
    fn a_crash_loop_does_not_grow_the_bundle_without_bound() {
        let grown =
            (100..200).fold(String::new(), |present, n| bundle(&present, &[&format!("expires {n}\nX\n")], 0));
        assert_eq!(grown.matches(EXPIRES).count(), MOST_CERTIFICATES);
        assert!(grown.ends_with("expires 199\nX\n"));
    }
}
