//! Follows a release's migrations: a line each on a terminal, a line for each change in a pipe.

use std::collections::{BTreeSet, HashMap};
use std::io::IsTerminal;

use clap::builder::styling::AnsiColor;
use futures::future::try_join_all;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Deserialize;
use tokio::time::Instant;

use crate::api::{COMPLETE, Phase, Spec, Status};
use crate::cli::follow::{PATIENCE, what_next};
use crate::cli::output::{Format, one_line, paint, print};
use crate::cli::vigil::Vigil;
use crate::cli::{Error, Exit, local, pins};
use crate::controller::runner::Runner;
use crate::engine::cluster::{Cluster, Failure};
use crate::labels::Selector;
use crate::object::{Kind, Object};

fn news(migration: &Object) -> String {
    let status = Status::from(migration);
    let message = match status.condition(COMPLETE) {
        Some(condition) if status.is_finished() || status.stalled().is_some() => {
            format!("{}: {}", condition.reason, condition.message)
        }
        Some(condition) => condition.message.clone(),
        None => "starting".into(),
    };
    one_line(&format!("{}  {message}", migration.name()))
}

async fn read_again(clusters: &[Cluster], known: &[Object]) -> Result<Vec<Object>, Error> {
    let any = Selector::everything();
    let lists = clusters.iter().map(|one| one.list(Kind::SelectorMigration, Some(&one.namespace), &any));
    let lists = try_join_all(lists).await?;
    let mut found: HashMap<_, _> = lists.into_iter().flatten().map(|m| (m.uid().to_string(), m)).collect();
    let mut all = Vec::new();
    for earlier in known {
        match found.remove(earlier.uid()) {
            Some(migration) => all.push(migration),
            None => all.push(as_it_ended(clusters, earlier).await?),
        }
    }
    Ok(all)
}

/// One that has a time to live may go as soon as all have ended. Only its workload then tells how it went.
async fn as_it_ended(clusters: &[Cluster], vanished: &Object) -> Result<Object, Error> {
    let spec = Spec::deserialize(vanished.at("/spec")).unwrap_or_default();
    if let Some(cluster) = clusters.iter().find(|cluster| cluster.namespace == vanished.namespace())
        && let Some(workload) = cluster.get(spec.workload_ref.kind.into(), spec.final_name()).await?
        && spec.is_met_by(&workload)
    {
        let mut last = vanished.clone();
        last.set("/status/phase", "Complete");
        return Ok(last);
    }
    Err(Error::Other(format!("{vanished} was deleted before it had finished; run this command again")))
}

/// Until all are complete, or one can go no further by itself.
async fn watch(
    clusters: &[Cluster],
    mut all: Vec<Object>,
    is_quiet: bool,
    is_local: bool,
) -> Result<Vec<Object>, Error> {
    let (mut heard, mut shown) = (Instant::now(), vec![String::new(); all.len()]);
    let Some(mut vigil) = clusters.first().map(|first| Vigil::new(first, clusters.len() > 1)) else {
        return Ok(all);
    };
    let on_a_terminal = std::io::stdout().is_terminal() && !is_quiet;
    let display = MultiProgress::with_draw_target(if on_a_terminal {
        ProgressDrawTarget::stdout()
    } else {
        ProgressDrawTarget::hidden()
    });
    let style = ProgressStyle::with_template("{wide_msg}").unwrap_or(ProgressStyle::default_spinner());
    let lines: Vec<_> =
        all.iter().map(|_| display.add(ProgressBar::new_spinner().with_style(style.clone()))).collect();
    loop {
        for ((migration, shown), line) in all.iter().zip(&mut shown).zip(&lines) {
            let now = news(migration);
            if now != *shown && !on_a_terminal && !is_quiet {
                print(&now)?;
            }
            line.set_message(now.clone());
            *shown = now;
        }
        let phase = |migration: &Object| Status::from(migration).phase;
        let is_stuck = |m: &Object| {
            m.is_observed()
                && !(is_local && local::is_in_mid_step(m))
                && matches!(phase(m), Some(Phase::Blocked | Phase::Paused | Phase::Planned | Phase::Aborted))
        };
        if all.iter().all(|m| phase(m) == Some(Phase::Complete)) || all.iter().any(is_stuck) {
            lines.iter().for_each(ProgressBar::abandon);
            return Ok(all);
        }
        vigil.next(&all).await;
        match read_again(clusters, &all).await {
            Err(Error::Cluster(Failure::Unavailable(_))) if heard.elapsed() < PATIENCE => {}
            read => (all, heard) = (read?, Instant::now()),
        }
    }
}

pub async fn until_done(
    cluster: &Cluster,
    all: Vec<Object>,
    runner: Option<Runner>,
    output: Option<Format>,
) -> Result<Exit, Error> {
    let clusters: Vec<_> = BTreeSet::from_iter(all.iter().map(Object::namespace))
        .into_iter()
        .map(|n| cluster.within(n))
        .collect();
    let is_local = runner.is_some();
    let watching = async {
        let ended = watch(&clusters, all.clone(), output.is_some(), is_local).await?;
        for cluster in clusters.iter().filter(|_| !is_local) {
            pins::await_unpinning(cluster).await;
        }
        Ok(ended)
    };
    let Some(ended) = local::attend(cluster, &all, runner.as_ref(), watching).await? else {
        eprintln!("\n{}", what_next(cluster.store, is_local, "the same command"));
        return Ok(Exit::Interrupted);
    };
    let is_done = ended.iter().all(|migration| Status::from(migration).phase == Some(Phase::Complete));
    match (output, is_done) {
        (Some(format), _) => format.print_list(&ended)?,
        (None, true) => {}
        (None, false) if is_local => {
            print(&paint(AnsiColor::Red, "Not migrated yet. Once that is cured, run this command again."))?
        }
        (None, false) => print(&paint(
            AnsiColor::Red,
            "Not migrated yet. A stalled migration goes on once it is cured, and this command makes an aborted one anew.",
        ))?,
    }
    Ok(if is_done { Exit::Success } else { Exit::No })
}
