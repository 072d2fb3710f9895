//! `reselect helm`: plans what Helm is about to send, migrates, and then runs Helm.

mod program;
mod repair;
mod run;
mod words;

use clap::{CommandFactory, Parser};

use self::program::Helm;
use self::run::Run;
use self::words::{Flag, Words};
use super::change::{Policy, seconds};
use super::output::{self, print};
use super::release::{MAX_PARALLEL, Manner, claims};
use super::{Connection, Error, Exit};
use crate::api::Spec;
use crate::release::{Named, Options};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// upgrade or rollback, with Helm's arguments; `reselect helm --help` says more
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

/// Runs `helm upgrade` or `helm rollback`, and first migrates the selectors that it changes.
#[derive(Parser)]
#[command(
    name = "reselect helm",
    no_binary_name = true,
    disable_help_flag = true,
    override_usage = "reselect helm upgrade RELEASE CHART [Helm's flags] [OPTIONS]
       reselect helm rollback RELEASE [REVISION] [Helm's flags] [OPTIONS]",
    after_help = "Examples:
  reselect helm upgrade shop ./chart -n shop --values production.yaml --atomic
  reselect helm upgrade shop ./chart -n shop --dry-run      # only the plan
  reselect helm rollback shop 4 -n shop

It runs the helm on the PATH or in HELM_BIN, version 3 or 4, and passes any other command on to it.
Exits with 1 if something blocks or Helm fails, 2 on another error."
)]
struct Own {
    /// Let what blocks on this object pass; may be repeated
    #[arg(long, value_name = "KIND/NAME")]
    accept: Vec<Named>,
    /// Run the controller in this process, for these migrations only
    #[arg(long)]
    local: bool,
    /// Leave a StatefulSet's claims as they are when their template changes
    #[arg(long)]
    keep_claims: bool,
    /// How many workloads migrate at once
    #[arg(long, value_name = "N", default_value_t = MAX_PARALLEL, value_parser = clap::value_parser!(u16).range(1..))]
    max_parallel: u16,
    /// Delete the finished migrations after this time, such as 3600 or 1h
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    ttl: Option<i32>,
    #[command(flatten)]
    policy: Policy,
}

impl Own {
    fn options(&self) -> Options {
        let base = Spec { ttl_seconds_after_finished: self.ttl, ..self.policy.spec(&Default::default()) };
        let options = Options::new(base, self.max_parallel.into(), claims(self.keep_claims));
        Options { accepted: self.accept.clone(), ..options }
    }
}

/// What reselect's own flags for the cluster have taken from the front of the line.
fn in_helms_words(connection: Connection) -> impl Iterator<Item = String> {
    let kubeconfig = connection.kubeconfig.map(|path| path.display().to_string());
    let given = [
        ("namespace", connection.namespace),
        ("kube-context", connection.context),
        ("kubeconfig", kubeconfig),
    ];
    given.into_iter().filter_map(|(name, value)| Some(Flag::new(name, Some(&value?)).word()))
}

pub async fn run(args: Args, connection: Connection) -> Result<Exit, Error> {
    let line = Vec::from_iter(in_helms_words(connection).chain(args.words));
    let words = Words::read(&line, &Own::command())?;
    let positional = words.positional.clone();
    let (release, revision) = match Vec::from_iter(positional.iter().map(String::as_str))[..] {
        [] => return print(&Own::command().render_help().to_string()).map(|()| Exit::Success),
        ["upgrade" | "rollback", ..] if words.is_on("help") => {
            return print(&Own::command().render_help().to_string()).map(|()| Exit::Success);
        }
        ["upgrade", release, _] => (release, None),
        ["rollback", release] => (release, Some(0)),
        ["rollback", release, revision] => (
            release,
            Some(revision.parse().map_err(|_| Error::Other("a revision is a number, such as 4".into()))?),
        ),
        ["upgrade" | "rollback", ..] => {
            let usage = "write `upgrade RELEASE CHART` or `rollback RELEASE [REVISION]`. If a flag's value is taken for one of these, write --flag=value";
            return Err(Error::Other(usage.into()));
        }
        [plugin, command @ ("upgrade" | "rollback"), ..] if !["diff", "help"].contains(&plugin) => {
            return Err(Error::Other(format!(
                "the plugin {plugin:?} would run its {command} with no migration; use `reselect helm {command}`"
            )));
        }
        _ => return Err(program::hand_over(line)),
    };
    let own = Own::parse_from(words.own.iter().map(Flag::word));
    let mut connection = words.connection(|name| std::env::var(name).ok())?;
    output::reserve_stdout(words.value("output").is_some_and(|format| format != "table"));
    let (helm, manner) = (Helm::new(words, release)?, Manner { local: own.local, ..Manner::default() });
    if connection.namespace.is_none() {
        connection.namespace = Some(helm.namespace().await?);
    }
    let cluster = connection.connect_for(own.local).await?;
    let mut run = Run { helm, cluster, options: own.options(), manner, migrations: Vec::new() };
    let ended = match revision {
        None => run.upgrade().await,
        Some(revision) => run.rollback(revision).await,
    };
    let exit = match ended {
        Err(Error::Helm(said)) => {
            eprint!("{said}");
            Exit::No
        }
        ended => ended?,
    };
    super::guard::warn_if_absent(&run.cluster, &run.migrations).await;
    Ok(exit)
}
