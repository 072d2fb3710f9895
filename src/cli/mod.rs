//! The command line, one file a command.

mod audit;
mod change;
mod check;
mod connection;
mod dry_run;
mod follow;
mod guard;
mod helm;
mod hook;
mod input;
mod lease;
mod local;
mod migrate;
mod mode;
mod orphans;
mod output;
mod pins;
mod plan;
mod release;
mod rights;
mod run;
mod search;
mod shard;
mod status;
mod stores;
mod traces;
mod undo;
mod vigil;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::connection::Connection;
#[cfg(test)]
pub use self::release::verdict;
use crate::api::Mode;
use crate::engine::Unfinished;
use crate::engine::cluster::Failure;

/// How long the cluster may be out of reach before we stop following.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);

#[derive(Parser)]
#[command(
    name = "reselect",
    version,
    about = "Changes a workload's immutable selector with no outage",
    after_help = "Examples:
  reselect helm upgrade shop ./chart
  reselect plan -f manifests/
  reselect migrate -f manifests/
  reselect plan deploy/web --selector app.kubernetes.io/name=web --remove app
  reselect migrate deploy/web --selector app.kubernetes.io/name=web --remove app
  reselect shard deploy/web --by shard --count 3

Linked or copied to kubectl-reselect on the PATH, it also runs as `kubectl reselect`."
)]
struct Cli {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run `helm upgrade` or `helm rollback`, and first migrate the selectors that it changes
    Helm(helm::Args),
    /// Print a Helm template with which a chart migrates its own selectors in a plain `helm upgrade`
    Hook(hook::Args),
    /// What that template's Job runs
    #[command(hide = true)]
    HelmHook(hook::job::Args),
    /// Find the selectors that will cause an outage, in a cluster or in a render
    Audit(audit::Args),
    /// Name every change to an immutable field that these manifests would make
    Check(check::Args),
    /// Show what a release or one migration would do, with read rights only
    Plan(plan::Args),
    /// Change the selectors that a release needs, or one workload's, and follow
    Migrate(migrate::MigrateArgs),
    /// Migrate back what finished migrations changed
    Undo(undo::Args),
    /// Split a Deployment into shards, or grow, re-weight or shrink its shards
    Shard(shard::Args),
    /// List migrations and the Services, budgets and policies that wait for their pods, or describe one migration
    Status(status::Args),
    /// Stop a migration at the next safe point
    Pause(mode::Args),
    /// Let a paused or planned migration run
    Resume(mode::Args),
    /// Undo a migration, or finish it if the old workload is already deleted
    Abort(mode::Args),
    /// Show who owns what: orphans, overlapping selectors and the ownership tree
    Orphans(orphans::Args),
    /// List what migrations have left on other objects, and remove what is safe to remove
    Traces(traces::Args),
    /// Run the operator
    Run(run::Args),
    /// Print the CustomResourceDefinitions
    #[command(after_help = "Example:\n  reselect crd | kubectl apply -f -")]
    Crd,
    /// Print a shell completion script
    #[command(after_help = "Example:\n  source <(reselect completion bash)")]
    Completion { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Success = 0,
    /// The command worked, and the answer is no: a conflict, a blocker, an abort.
    No = 1,
    Error = 2,
    /// For `plan --detailed-exitcode`.
    NeedsMigration = 3,
    Interrupted = 130,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] Failure),
    #[error(transparent)]
    Unfinished(#[from] Unfinished),
    #[error(transparent)]
    Certificate(#[from] crate::webhook::certificate::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Yaml(#[from] serde_saphyr::SerializeError),
    /// What Helm has said of its failure.
    #[error("{0}")]
    Helm(String),
    #[error("{0}")]
    Other(String),
}

async fn dispatch(Cli { connection, command }: Cli) -> Result<Exit, Error> {
    match command {
        Command::Helm(args) => helm::run(args, connection).await,
        Command::Hook(args) => hook::run(&args),
        Command::HelmHook(args) => hook::job::run(args, &connection).await,
        Command::Audit(args) => audit::run(args, &connection).await,
        Command::Check(args) => check::run(args, &connection).await,
        Command::Plan(args) => plan::run(args, &connection).await,
        Command::Migrate(args) => migrate::migrate(args, &connection).await,
        Command::Undo(args) => undo::run(args, &connection).await,
        Command::Shard(args) => shard::run(args, &connection).await,
        Command::Status(args) => status::show(args, &connection).await,
        Command::Pause(args) => mode::run(args, Mode::Pause, &connection).await,
        Command::Resume(args) => mode::run(args, Mode::Run, &connection).await,
        Command::Abort(args) => mode::run(args, Mode::Abort, &connection).await,
        Command::Orphans(args) => orphans::run(args, &connection).await,
        Command::Traces(args) => traces::run(args, &connection).await,
        Command::Run(args) => run::run(args, &connection).await,
        Command::Crd => output::print(crate::api::crd_yaml()?.trim_end()).map(|()| Exit::Success),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "reselect", &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Success)
        }
    }
}

/// The whole program.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    // Two threads whatever the node has: the work is waiting, and each thread costs memory.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let exit = runtime
        .map_err(Error::from)
        .and_then(|runtime| runtime.block_on(dispatch(cli)))
        .unwrap_or_else(|error| {
            eprintln!("error: {}", output::one_line(&error.to_string()));
            Exit::Error
        });
    ExitCode::from(exit as u8)
}
