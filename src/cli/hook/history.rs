//! What the hook reads of a release's revisions, and how it keeps the way back to them open.

use std::ops::Range;
use std::time::Duration;

use tokio::time::Instant;

use super::REVISIONS;
use super::edited::Edited;
use super::revision::{Revision, may_pass, stored_name};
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
    /// The latest revision, if Helm is at rest. Nothing is written once there is a later one.
    pub last: Option<u32>,
}

impl History<'_> {
    /// The revisions that the Role names.
    fn reach(&self) -> Range<u32> {
        self.own.saturating_sub(REVISIONS).max(1)..self.own.saturating_add(REVISIONS)
    }

    pub async fn read(&self, number: u32) -> Result<Option<Revision>, Error> {
        Revision::read(self.cluster, self.release, number).await
    }

    pub async fn latest(&self) -> Result<Option<Revision>, Error> {
        for number in self.reach().rev() {
            if let Some(found) = self.read(number).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// `None` where Helm has stored no such release that we can reach. The upgrade then goes as it would with no hook.
    pub async fn wanted(&self, rollback_to: Option<u32>) -> Result<Option<Revision>, Error> {
        let (release, began) = (self.release, Instant::now());
        let revision = rollback_to.unwrap_or(self.own);
        let why = loop {
            match self.read(revision).await {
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
            let found = self.read(number).await?;
            if found.as_ref().is_some_and(|found| ["deployed", "superseded"].contains(&found.status())) {
                return Ok(found);
            }
        }
        Ok(None)
    }

    async fn store(&self, edited: Edited) -> Result<(), Error> {
        let next = self.last.map(|last| last.saturating_add(1));
        if let Some(next) = next
            && self.read(next).await?.is_some()
        {
            return Err(Error::Other("Helm is at work again".into()));
        }
        match next {
            _ if !edited.is_frozen() => Ok(edited.patch(self.cluster).await?),
            Some(next) => Ok(edited.replace(self.cluster, &stored_name(self.release, next)).await?),
            None => Ok(()),
        }
    }

    /// Gives `edit` each revision in reach, and whether its workloads differ from these.
    async fn rewrite_each(
        &self,
        workloads: &[Manifest],
        edit: impl Fn(&Revision, bool) -> Result<Option<Edited>, Error>,
    ) -> Result<(), Error> {
        for number in self.reach().rev() {
            if let Some(other) = self.read(number).await?
                && let Ok(manifests) = other.manifests()
                && let Some(edited) = edit(&other, changes_a_workload(&manifests, workloads))?
            {
                self.store(edited).await?;
            }
        }
        Ok(())
    }

    /// Lets a rollback to any revision with other workloads migrate too.
    pub async fn open_ways_back(&self, target: &Revision, wanted: &[Manifest]) -> Result<(), Error> {
        self.rewrite_each(wanted, |other, differs| if differs { other.way_back(target) } else { Ok(None) })
            .await
    }

    /// A rollback that plain Helm could do must not depend on a Job that may fail to start.
    pub async fn close_ways_back(&self, live: &[Manifest]) -> Result<(), Error> {
        self.rewrite_each(live, |other, differs| if differs { Ok(None) } else { other.without_way_back() })
            .await
    }

    /// The revision that Helm is leaving, if a rollback to it would have to migrate.
    pub async fn freeze(&self, number: u32, wanted: &[Manifest]) -> Result<(), Error> {
        match self.read(number).await? {
            Some(left) if changes_a_workload(&left.manifests()?, wanted) => self.store(left.freeze()?).await,
            _ => Ok(()),
        }
    }
}
