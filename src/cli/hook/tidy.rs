//! The hook's second Job. Helm writes revisions from its memory after its hooks, so only a Job that it
//! doesn't wait for can take the rollback hook off all that no longer need it.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::history::History;
use super::revision::Revision;
use crate::cli::output::{one_line, print};
use crate::cli::{Error, Exit};
use crate::release::revisions::changes_a_workload;

/// A script's next Helm command has begun by then.
const QUIET: Duration = Duration::from_secs(2);
/// Then it fails and is started again later, because the rollout that Helm waits for may need its place in a quota.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

async fn latest_at_rest(history: &History<'_>) -> Result<Option<Revision>, Error> {
    let (began, mut earlier) = (Instant::now(), None);
    while began.elapsed() < LONGEST_WAIT {
        let latest = history.latest().await?.ok_or_else(|| Error::Other("the release has gone".into()))?;
        let resting = latest.is_at_rest().then_some(latest.number);
        if resting.is_some() && resting == earlier {
            return Ok(Some(latest));
        }
        earlier = resting;
        sleep(QUIET).await;
    }
    Ok(None)
}

async fn tidy(history: History<'_>, revision: u32) -> Result<Exit, Error> {
    let Some(latest) = latest_at_rest(&history).await? else {
        return print("Helm has not finished, so this Job tries again later.").map(|()| Exit::No);
    };
    let Some(made) = history.read(revision).await? else { return Ok(Exit::Success) };
    let (history, live) = (History { last: Some(latest.number), ..history }, made.manifests()?);
    if !changes_a_workload(&latest.manifests()?, &live) {
        history.close_ways_back(&live).await?;
    }
    Ok(Exit::Success)
}

/// After the upgrade or rollback that made this revision.
pub async fn run(history: History<'_>, revision: u32) -> Result<Exit, Error> {
    tidy(history, revision).await.or_else(|why| {
        print(&one_line(&format!("The rollback hook may stay on revisions that don't need it: {why}")))
            .map(|()| Exit::Success)
    })
}
