//! Follows a release's migrations: a line each on a terminal, a line for each change in a pipe.

use std::collections::{BTreeSet, HashMap};
use std::io::IsTerminal;

use clap::builder::styling::AnsiColor;
use futures::future::try_join_all;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::time::Instant;

use crate::api::{COMPLETE, Phase, Spec, Status};
use crate::cli::PATIENCE;
use crate::cli::follow::what_next;
use crate::cli::output::{one_line, paint, print};
use crate::cli::vigil::Vigil;
use crate::cli::{Error, Exit, local, pins};
use crate::controller::runner::Runner;
use crate::engine::cluster::{Cluster, Failure};
use crate::object::Object;

/// With more, a terminal shows only those that are running or blocked.
const MOST_LINES: usize = 12;

/// How many of the command's migrations are in other namespaces than those that it follows now.
#[derive(Clone, Copy, Default)]
pub struct Rest {
    pub done: usize,
    pub later: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Done,
    Running,
    Blocked,
    Waiting,
}

fn standing(migration: &Object) -> Standing {
    let status = Status::from(migration);
    match status.phase {
        Some(Phase::Complete) => Standing::Done,
        Some(Phase::Blocked | Phase::Paused | Phase::Planned | Phase::Aborted) => Standing::Blocked,
        _ if status.step.is_some() => Standing::Running,
        _ => Standing::Waiting,
    }
}

fn tally(all: &[Object], rest: Rest) -> String {
    let count = |wanted| all.iter().filter(|migration| standing(migration) == wanted).count();
    let [done, running, blocked, waiting] =
        [Standing::Done, Standing::Running, Standing::Blocked, Standing::Waiting].map(count);
    format!(
        "{} done, {running} running, {blocked} blocked, {} waiting",
        done + rest.done,
        waiting + rest.later
    )
}

fn news(migration: &Object, with_namespace: bool) -> String {
    let status = Status::from(migration);
    let message = match status.condition(COMPLETE) {
        Some(condition) if status.is_finished() || status.stalled().is_some() => {
            format!("{}: {}", condition.reason, condition.message)
        }
        Some(condition) => condition.message.clone(),
        None => "starting".into(),
    };
    let namespace = if with_namespace { format!("{}/", migration.namespace()) } else { String::new() };
    one_line(&format!("{namespace}{}  {message}", migration.name()))
}

async fn read_again(clusters: &[Cluster], known: &[Object]) -> Result<Vec<Object>, Error> {
    let lists = try_join_all(clusters.iter().map(Cluster::migrations)).await?;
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
    let spec = Spec::read(vanished).unwrap_or_default();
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
    rest: Rest,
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
    let line = || ProgressBar::new_spinner().with_style(style.clone());
    let (total, mut lines) = (display.add(line()), HashMap::new());
    let has_others = rest.done + rest.later > 0;
    loop {
        for (place, (migration, shown)) in all.iter().zip(&mut shown).enumerate() {
            let now = news(migration, clusters.len() > 1 || has_others);
            if now != *shown && !on_a_terminal && !is_quiet {
                print(&now)?;
            }
            if all.len() <= MOST_LINES || matches!(standing(migration), Standing::Running | Standing::Blocked)
            {
                lines
                    .entry(place)
                    .or_insert_with(|| display.insert_before(&total, line()))
                    .set_message(now.clone());
            } else if let Some(line) = lines.remove(&place) {
                line.finish_and_clear();
            }
            *shown = now;
        }
        let counts = tally(&all, rest);
        if counts != total.message() && (all.len() > 1 || has_others) {
            if !on_a_terminal && !is_quiet {
                print(&counts)?;
            }
            total.set_message(counts);
        }
        let is_stuck = |m: &Object| {
            m.is_observed() && standing(m) == Standing::Blocked && !(is_local && local::is_in_mid_step(m))
        };
        if all.iter().all(|m| standing(m) == Standing::Done) || all.iter().any(is_stuck) {
            lines.values().chain([&total]).for_each(ProgressBar::abandon);
            return Ok(all);
        }
        vigil.next(&all).await;
        match read_again(clusters, &all).await {
            Err(Error::Cluster(Failure::Unavailable(_))) if heard.elapsed() < PATIENCE => {}
            read => (all, heard) = (read?, Instant::now()),
        }
    }
}

/// With the migrations as they were last seen.
pub async fn until_done(
    cluster: &Cluster,
    all: Vec<Object>,
    rest: Rest,
    runner: Option<Runner>,
    is_quiet: bool,
) -> Result<(Exit, Vec<Object>), Error> {
    let clusters: Vec<_> = BTreeSet::from_iter(all.iter().map(Object::namespace))
        .into_iter()
        .map(|n| cluster.within(n))
        .collect();
    let is_local = runner.is_some();
    let watching = async {
        let ended = watch(&clusters, all.clone(), rest, is_quiet, is_local).await?;
        for cluster in clusters.iter().filter(|_| !is_local) {
            pins::await_unpinning(cluster).await;
        }
        Ok(ended)
    };
    let Some(ended) = local::attend(cluster, &all, runner.as_ref(), watching).await? else {
        eprintln!("\n{}", what_next(cluster.store, is_local, "the same command"));
        return Ok((Exit::Interrupted, all));
    };
    let is_done = ended.iter().all(|migration| Status::from(migration).phase == Some(Phase::Complete));
    if !is_done && !is_quiet {
        let next = match is_local {
            true => "Once that is cured, run this command again.",
            false => {
                "A stalled migration goes on once it is cured, and this command makes an aborted one anew."
            }
        };
        print(&paint(AnsiColor::Red, &format!("Not migrated yet. {next}")))?;
    }
    Ok((if is_done { Exit::Success } else { Exit::No }, ended))
}
