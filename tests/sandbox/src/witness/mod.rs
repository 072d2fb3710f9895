//! An independent record of what happened to one namespace's pods, endpoints and budgets.
//!
//! To catch up, the witness writes a marker of each kind elsewhere and waits until its watches
//! have passed it. The watches span all namespaces for that reason: the one being judged never
//! holds anything of the witness's own.

mod feed;
mod tally;

use anyhow::{Result, bail};
use k8s_openapi::api::{core::v1::Pod, discovery::v1::EndpointSlice, policy::v1::PodDisruptionBudget};
use kube::Client;
use tokio::{sync::watch, task::JoinSet};

use self::feed::{Feed, Progress};
pub use self::tally::{Census, LivePod, Report};
use crate::{Cluster, eventually::within_patience};

pub struct Witness {
    client: Client,
    progress: watch::Sender<Progress>,
    _feeds: JoinSet<()>,
}

impl Witness {
    /// The namespace's present state is the baseline, so let it settle first.
    pub async fn start(cluster: &Cluster, namespace: &str) -> Result<Self> {
        let client = cluster.client();
        let progress = watch::Sender::new(Progress::default());
        let pods = Feed::<Pod>::load(client.clone(), namespace, progress.clone()).await?;
        let slices = Feed::<EndpointSlice>::load(client.clone(), namespace, progress.clone()).await?;
        progress.send_modify(|progress| progress.tally.set_baseline());
        let budgets = Feed::<PodDisruptionBudget>::load(client.clone(), namespace, progress.clone()).await?;
        let mut feeds = JoinSet::new();
        feeds.spawn(budgets.follow());
        feeds.spawn(pods.follow());
        feeds.spawn(slices.follow());
        Ok(Self { client, progress, _feeds: feeds })
    }

    /// The latest state seen, which may trail the cluster.
    pub fn now(&self) -> Census {
        self.progress.borrow().tally.census()
    }

    /// Covers at least everything that happened before the call.
    pub async fn report(&self) -> Result<Report> {
        let (pods, slices, budgets) = tokio::try_join!(
            feed::mark::<Pod>(self.client.clone()),
            feed::mark::<EndpointSlice>(self.client.clone()),
            feed::mark::<PodDisruptionBudget>(self.client.clone()),
        )?;
        within_patience("the witness to catch up", async {
            let mut progress = self.progress.subscribe();
            let progress = progress
                .wait_for(|now| {
                    now.failure.is_some()
                        || (now.has_passed::<Pod>(pods)
                            && now.has_passed::<EndpointSlice>(slices)
                            && now.has_passed::<PodDisruptionBudget>(budgets))
                })
                .await?;
            match &progress.failure {
                Some(failure) => bail!("the witness missed events: {failure}"),
                None => Ok(progress.tally.report()),
            }
        })
        .await
    }
}
