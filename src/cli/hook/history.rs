//! What the hook reads of a release's revisions, and how it keeps the way back to them open.

use std::time::Duration;

use tokio::time::Instant;

use super::REVISIONS;
use super::revision::{Revision, may_pass};
use crate::cli::Error;
use crate::cli::output::{one_line, print};
use crate::engine::cluster::Cluster;
use crate::engine::pause;
use crate::release::Manifest;
use crate::release::revisions::changes_a_workload;

const TIME_TO_REACH_THE_RELEASE: Duration = Duration::from_secs(20);

pub struct History<'a> {
    pub cluster: &'a Cluster,
    pub release: &'a str,
    /// The revision that the hook was rendered for.
    pub own: u32,
}

impl History<'_> {
    /// `None` where Helm has stored no such release that we can reach. The upgrade then goes as it would with no hook.
    pub async fn wanted(&self, rollback_to: Option<u32>) -> Result<Option<Revision>, Error> {
        let (release, began) = (self.release, Instant::now());
        let revision = rollback_to.unwrap_or(self.own);
        let why = loop {
            match Revision::read(self.cluster, release, revision).await {
                Ok(Some(found)) if rollback_to.is_some() || found.status() == "pending-upgrade" => {
                    return Ok(Some(found));
                }
                Ok(_) => break "no Secret or ConfigMap has it as pending".into(),
                Err(why) if may_pass(&why) && began.elapsed() < TIME_TO_REACH_THE_RELEASE => {
                    pause(began).await
                }
                Err(why) => break why.to_string(),
            }
        };
        print(&one_line(&format!(
            "Nothing is migrated, because revision {revision} of {release} can't be read: {why}."
        )))?;
        Ok(None)
    }

    /// The latest that has not failed.
    pub async fn running(&self) -> Result<Option<Revision>, Error> {
        for number in (1..self.own).rev().take(REVISIONS as usize - 1) {
            let found = Revision::read(self.cluster, self.release, number).await?;
            if found.as_ref().is_some_and(|found| ["deployed", "superseded"].contains(&found.status())) {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Lets a rollback to any revision with other workloads migrate too.
    pub async fn open_ways_back(&self, target: &Revision, wanted: &[Manifest]) -> Result<(), Error> {
        let own = self.own;
        for number in own.saturating_sub(REVISIONS).max(1)..own.saturating_add(REVISIONS) {
            let Some(other) = Revision::read(self.cluster, self.release, number).await? else {
                continue;
            };
            if other.manifests().is_ok_and(|manifests| changes_a_workload(&manifests, wanted))
                && let Some(write) = other.way_back(target)?
            {
                self.cluster.write(&write).await?;
            }
        }
        Ok(())
    }

    pub async fn freeze(&self, number: u32) -> Result<(), Error> {
        let revision = Revision::read(self.cluster, self.release, number).await?;
        if let Some(write) = revision.map(|revision| revision.freeze()).transpose()?.flatten() {
            self.cluster.write(&write).await?;
        }
        Ok(())
    }
}
