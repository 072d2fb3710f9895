//! `reselect pause`, `resume` and `abort`, which only set the mode.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::follow::Following;
use super::output::{one_line, print};
use super::stores::{home, migrations, pick};
use super::{Connection, Error, Exit, local, pins};
use crate::api::{Mode, Phase, Status};
use crate::engine::cluster::Cluster;
use crate::engine::{Driver, Store, View, Write, apply};
use crate::object::{Kind, Object};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reselect pause deploy/web
  reselect pause --all -A
  reselect resume web --local       # when the operator is gone
  reselect resume service/web --local   # the same for a pinned Service, budget or policy
  reselect abort web --wait")]
pub struct Args {
    /// A migration's name, or its workload as deploy/NAME
    #[arg(required_unless_present_any = ["all", "all_namespaces"], conflicts_with_all = ["all", "all_namespaces"])]
    migration: Option<String>,
    /// Every unfinished migration of the namespace; pause and resume leave those in mode Plan or Abort
    #[arg(long)]
    all: bool,
    /// The same in all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Return only when it has taken effect
    #[arg(long)]
    wait: bool,
    /// Run the controller in this process until then, unless an operator is running
    #[arg(long)]
    local: bool,
}

fn is_local(migration: &Object, args: &Args) -> bool {
    args.local || Store::of(migration) == Store::ConfigMaps
}

/// Resuming an abort that lost its operator means finishing the abort.
fn finishes_an_abort(migration: &Object, mode: Mode, args: &Args) -> bool {
    mode == Mode::Run && is_local(migration, args) && migration.text("/spec/mode") == "Abort"
}

/// Nobody who resumes everything means to start what was only planned.
fn is_among_all(migration: &Object, mode: Mode, args: &Args) -> bool {
    let is_in_play = ["Run", "Pause"].contains(&migration.text("/spec/mode"));
    !Status::from(migration).is_finished()
        && (is_in_play || mode == Mode::Abort || finishes_an_abort(migration, mode, args))
}

/// Outlasts a server that fails for a moment, because whoever aborts or pauses is in a hurry.
/// Returns whether the migration is still there.
pub async fn write(cluster: &Cluster, migration: &Object, mode: Mode) -> Result<bool, Error> {
    let step = |view: &View| {
        let live = view.get_same(migration.kind, migration.name(), migration.uid())?;
        let write = live.and_then(|live| Write::edit(live, |live| live.set("/spec/mode", json!(mode))));
        apply(write.map(Write::unguarded)).map(|()| live.is_some())
    };
    Ok(Driver::new(cluster).finish(Instant::now() + PATIENCE, step).await?)
}

async fn set(cluster: &Cluster, migration: &Object, mode: Mode, args: &Args) -> Result<(), Error> {
    if finishes_an_abort(migration, mode, args) {
        return Ok(());
    }
    let already = if *migration.at("/spec/mode") == json!(mode) { " already" } else { "" };
    if !write(&home(cluster, migration), migration, mode).await? {
        return Err(Error::Other(format!("{migration} was deleted meanwhile")));
    }
    let place = if args.all_namespaces { format!(" in {}", migration.namespace()) } else { String::new() };
    print(&format!("selectormigration/{}{place}{already} set to {mode:?}", migration.name()))
}

async fn await_effect(cluster: &Cluster, migration: &Object, mode: Mode, args: &Args) -> Result<Exit, Error> {
    let (cluster, name) = (home(cluster, migration), migration.name());
    let runner = local::runner(&cluster, args.local, false)?;
    let exit = Following { cluster: &cluster, name, output: None }.until_done(runner).await?;
    let phase = cluster.get(Kind::SelectorMigration, name).await?.and_then(|m| Status::from(&m).phase);
    Ok(match (mode, phase) {
        _ if exit == Exit::Interrupted => exit,
        (Mode::Pause, Some(Phase::Paused)) | (Mode::Abort, Some(Phase::Aborted)) => Exit::Success,
        (Mode::Pause | Mode::Abort, Some(Phase::Complete)) => Exit::No,
        _ => exit,
    })
}

pub async fn run(args: Args, mode: Mode, connection: &Connection) -> Result<Exit, Error> {
    let cluster = connection.connect().await?;
    let pinned = args.migration.as_deref().and_then(pins::dependent);
    if let Some((kind, name)) =
        pinned.filter(|_| mode == Mode::Run && (args.local || cluster.store == Store::ConfigMaps))
    {
        return pins::finish(&cluster, &kind, name).await;
    }
    let mut chosen = migrations(&cluster, args.all_namespaces).await?;
    match &args.migration {
        Some(wanted) => chosen = vec![pick(chosen, wanted, &cluster.namespace)?],
        None => chosen.retain(|migration| is_among_all(migration, mode, &args)),
    }
    if let Some(ended) = chosen.iter().find(|migration| Status::from(*migration).is_finished()) {
        return Err(Error::Other(format!("{ended} has already ended as {}", ended.text("/status/phase"))));
    }
    if chosen.is_empty() {
        eprintln!("No migrations are under way.");
    }
    // A refusal for one must not leave the others running.
    let (mut worst, mut changed) = (Exit::Success, Vec::new());
    for migration in &chosen {
        match set(&cluster, migration, mode, &args).await {
            Ok(()) => changed.push(migration),
            Err(error) => {
                eprintln!("error: {}", one_line(&error.to_string()));
                worst = Exit::Error;
            }
        }
    }
    // Those that have started go first, because the others may be waiting for them.
    changed.sort_by_key(|migration| {
        (migration.at("/status/startTime").is_null(), migration.text("/status/startTime"))
    });
    for migration in changed.into_iter().filter(|migration| args.wait || is_local(migration, &args)) {
        if args.all_namespaces && !args.local && is_local(migration, &args) {
            eprintln!(
                "No operator runs {migration} in {}. Add --local to run it with your rights, if you trust that namespace's users.",
                migration.namespace()
            );
            continue;
        }
        worst = worst.max(await_effect(&cluster, migration, mode, &args).await?);
        if worst == Exit::Interrupted {
            break;
        }
    }
    Ok(worst)
}
