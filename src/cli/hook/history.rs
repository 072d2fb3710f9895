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

    /// Helm may have pruned the revision that it goes back to, and may be making its copy beyond the Job's reach.
    async fn target(&self, rollback_to: Option<u32>) -> Result<Option<Revision>, Error> {
        let Some(earlier) = rollback_to else {
            return Ok(self.read(self.own).await?.filter(|own| own.status() == "pending-upgrade"));
        };
        match self.latest().await?.filter(|latest| self.reach().contains(&latest.number.saturating_add(1))) {
            Some(copy) if copy.status() == "pending-rollback" => Ok(Some(copy)),
            _ => self.read(earlier).await,
        }
    }

    /// `None` where Helm has stored no such release that we can reach. Helm then goes on as it would with no hook.
    pub async fn wanted(&self, rollback_to: Option<u32>) -> Result<Option<Revision>, Error> {
        let (release, began) = (self.release, Instant::now());
        let why = loop {
            match self.target(rollback_to).await {
                Ok(Some(found)) => return Ok(Some(found)),
                Ok(None) => break "no Secret or ConfigMap has it as pending".into(),
                Err(why) if may_pass(&why) && began.elapsed() < TIME_TO_REACH_THE_RELEASE => {
                    pause(began).await
                }
                Err(why) => break why.to_string(),
            }
        };
        let revision = rollback_to.unwrap_or(self.own);
        print(&one_line(&format!(
            "Nothing is migrated, because revision {revision} of {release} can't be read: {why}."
        )))?;
        Ok(None)
    }

    /// The latest before the hook's own that has not failed.
    pub async fn running(&self) -> Result<Option<Revision>, Error> {
        for number in (self.reach().start..self.own).rev() {
            let found = self.read(number).await?;
            if found.as_ref().is_some_and(|found| ["deployed", "superseded"].contains(&found.status())) {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// The revision that Helm has in its memory as the one that it leaves.
    pub async fn left(
        &self,
        target: &Revision,
        running: Option<&Revision>,
    ) -> Result<Option<Revision>, Error> {
        match running {
            Some(running) if running.status() == "deployed" => self.read(running.number).await,
            _ if target.is_pending() && target.number > self.reach().start => {
                self.read(target.number - 1).await
            }
            _ => Ok(None),
        }
    }

    async fn check_rest(&self, last: u32) -> Result<(), Error> {
        let rests = self.read(last).await?.is_some_and(|last| last.is_at_rest());
        let is_latest = self.read(last.saturating_add(1)).await?.is_none();
        if rests && is_latest { Ok(()) } else { Err(Error::Other("Helm is at work again".into())) }
    }

    async fn store(&self, edited: Edited) -> Result<(), Error> {
        if let Some(last) = self.last {
            self.check_rest(last).await?;
        }
        match self.last {
            _ if !edited.is_frozen() => Ok(edited.patch(self.cluster).await?),
            Some(last) => {
                edited.replace(self.cluster, &stored_name(self.release, last.saturating_add(1))).await
            }
            None => Ok(()),
        }
    }

    /// Gives `edit` each revision in reach, and whether its workloads differ from these. Returns whether it edited any.
    async fn rewrite_each(
        &self,
        workloads: &[Manifest],
        edit: impl Fn(&Revision, bool) -> Result<Option<Edited>, Error>,
    ) -> Result<bool, Error> {
        let mut has_edited = false;
        for number in self.reach().rev() {
            if let Some(other) = self.read(number).await?
                && let Ok(manifests) = other.manifests()
                && let Some(edited) = edit(&other, changes_a_workload(&manifests, workloads))?
            {
                self.store(edited).await?;
                has_edited = true;
            }
        }
        Ok(has_edited)
    }

    /// Lets a rollback to any revision with other workloads migrate too.
    pub async fn open_ways_back(&self, target: &Revision, wanted: &[Manifest]) -> Result<(), Error> {
        let edit = |other: &Revision, differs| if differs { other.way_back(target) } else { Ok(None) };
        self.rewrite_each(wanted, edit).await.map(drop)
    }

    /// A rollback that plain Helm could do must not depend on a Job that may fail to start. Returns whether one did.
    pub async fn close_ways_back(&self, live: &[Manifest]) -> Result<bool, Error> {
        self.rewrite_each(live, |other, differs| if differs { Ok(None) } else { other.without_way_back() })
            .await
    }

    /// If a rollback to it would have to migrate.
    pub async fn freeze(&self, number: u32, wanted: &[Manifest]) -> Result<(), Error> {
        match self.read(number).await? {
            Some(left) if changes_a_workload(&left.manifests()?, wanted) => self.store(left.freeze()?).await,
            _ => Ok(()),
        }
    }
}
