//! `reselect migrate`: creates the resource and follows it.

use std::num::NonZeroUsize;

use serde_json::json;

use super::change::{Change, dns_name, seconds};
use super::follow::Following;
use super::output::{Format, print};
use super::release::{Files, MAX_PARALLEL, Manner};
use super::{Connection, Error, Exit, guard, local, rights, stores};
use crate::api::{Spec, TargetSpec, keys};
use crate::engine::Write;
use crate::engine::cluster::{Cluster, Failure};
use crate::labels::Labels;
use crate::object::{Object, derived_name};

pub const EXIT_CODES: &str =
    "Exits with 0 when the migration is complete, 1 when it stalls or is aborted, 2 on an error.
Ctrl-C stops following. With no operator, it first brings the migration to a safe point.";

#[derive(clap::Args)]
#[command(mut_arg("workload", |arg| arg.required(false).required_unless_present("manifests")),
    mut_arg("selector", |arg| arg.required_unless_present_any(["rename", "merge_from", "manifests"])),
    mut_arg("name", |arg| arg.conflicts_with("manifests")), after_help = format!("Examples:
  reselect migrate -k overlays/production && kubectl apply -k overlays/production
  reselect migrate deploy/web --selector app=site
  reselect migrate ds/agent --selector app.kubernetes.io/name=agent --remove app --local
  reselect migrate deploy/web --merge-from web-2,web-3 --selector app=web --remove shard
  reselect migrate deploy/web --rename site --dry-run > migration.yaml

{EXIT_CODES}"))]
pub struct MigrateArgs {
    #[command(flatten)]
    change: Change,
    /// Give the Deployment a new name
    #[arg(long, value_name = "NAME", value_parser = dns_name, conflicts_with = "manifests")]
    rename: Option<String>,
    /// More Deployments whose pods join this one
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = dns_name, conflicts_with = "manifests")]
    merge_from: Vec<String>,
    #[command(flatten)]
    files: Files,
    /// How many of a release's workloads migrate at once
    #[arg(long, value_name = "N", requires = "manifests", default_value_t = MAX_PARALLEL, value_parser = clap::value_parser!(u16).range(1..))]
    max_parallel: u16,
    /// Go so many namespaces at a time, and stop after the first that stalls [default: all at once]
    #[arg(long, value_name = "N", requires = "manifests", conflicts_with = "no_wait")]
    max_namespaces: Option<NonZeroUsize>,
    #[command(flatten)]
    submit: Submit,
}

#[derive(clap::Args, Default)]
pub struct Submit {
    /// The migration's name [default: the workload's]
    #[arg(long, value_parser = dns_name)]
    pub name: Option<String>,
    /// Delete a finished migration after this time, such as 3600 or 1h; without it, it stays for `undo`
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    pub ttl: Option<i32>,
    /// Print the SelectorMigration instead of creating it
    #[arg(long)]
    pub dry_run: bool,
    /// Return once it is created
    #[arg(long, conflicts_with = "local")]
    pub no_wait: bool,
    /// Run the controller in this process, for these migrations only
    #[arg(long)]
    pub local: bool,
    /// Print the resource at the end, instead of progress
    #[arg(short, long)]
    pub output: Option<Format>,
}

pub async fn migrate(args: MigrateArgs, connection: &Connection) -> Result<Exit, Error> {
    let mut spec = args.change.spec();
    if args.files.reading.is_given() {
        let Submit { ttl, dry_run, no_wait, local, output, .. } = args.submit;
        let options = args.files.options(Spec { ttl_seconds_after_finished: ttl, ..spec }, args.max_parallel);
        return args
            .files
            .migrate(
                connection,
                &options,
                &Manner { dry_run, no_wait, local, output, max_namespaces: args.max_namespaces },
            )
            .await;
    }
    spec.targets.extend(args.rename.map(|name| TargetSpec { name, match_labels: Labels::new(), weight: 1 }));
    spec.merge_from = args.merge_from;
    submit(spec, args.submit, connection).await
}

/// Whether it is this change, and has yet to end. While shards are regrouped, those that a second run finds are no longer the sources.
fn is_unfinished(migration: &Object, spec: &Spec) -> bool {
    let sources = spec.targets.is_empty().then_some("mergeFrom");
    let spec = json!(spec);
    let mut fields = ["workloadRef", "selector", "podLabels", "targets"].into_iter().chain(sources);
    migration.at("/status/completionTime").is_null()
        && fields.all(|field| migration.at("/spec")[field] == spec[field])
}

/// The same command may be running elsewhere, and have got there first.
async fn create(cluster: &Cluster, migration: &Object, spec: &Spec) -> Result<Object, Failure> {
    match cluster.write(&Write::create(migration.clone())).await {
        Err(failure @ (Failure::Stale(_) | Failure::Unavailable(_))) => {
            let present = cluster.get(migration.kind, migration.name()).await?;
            present.filter(|present| is_unfinished(present, spec)).ok_or(failure)
        }
        created => created,
    }
}

pub async fn submit(mut spec: Spec, submit: Submit, connection: &Connection) -> Result<Exit, Error> {
    spec.ttl_seconds_after_finished = submit.ttl;
    let stem = submit.name.as_ref().unwrap_or(&spec.workload_ref.name);
    if submit.dry_run {
        submit
            .output
            .unwrap_or(Format::Yaml)
            .print(spec.resource(stem, connection.namespace.as_deref()).json())?;
        return Ok(Exit::Success);
    }
    let cluster = connection.connect_for(submit.local).await?;
    let present = stores::migrations(&cluster, false).await?;
    let unfinished = present.iter().find(|m| is_unfinished(m, &spec));
    // A finished migration keeps its name, and the same workload may well be migrated again.
    let mut names =
        [stem.clone()].into_iter().chain((2..).map(|number| derived_name(stem, &number.to_string())));
    let free = names
        .find(|name| submit.name.is_some() || present.iter().all(|m| m.name() != name))
        .unwrap_or_default();
    let name = unfinished.map_or(free, |migration| migration.name().into());

    let cluster = unfinished.map_or(cluster.clone(), |migration| stores::home(&cluster, migration));
    let runner = local::runner(&cluster, submit.local, submit.no_wait)?;
    let migration = match unfinished {
        Some(migration) => migration.clone(),
        None => {
            let mut migration = spec.resource(&name, Some(&cluster.namespace));
            if runner.is_some() {
                rights::check(&cluster, [&migration]).await?;
            }
            rights::limit(&cluster, &mut migration).await?;
            migration.set_annotation(keys::RUNNER, runner.as_ref().map(|runner| runner.lease()).as_deref());
            create(&cluster, &migration, &spec).await?
        }
    };
    match submit.output {
        None => print(&format!(
            "selectormigration/{name} {}",
            if unfinished.is_some() { "already exists" } else { "created" }
        ))?,
        Some(format) if submit.no_wait => format.print(migration.json())?,
        Some(_) => {}
    }
    if submit.no_wait {
        return Ok(Exit::Success);
    }
    let exit = Following { cluster: &cluster, name: &name, output: submit.output }.until_done(runner).await?;
    if exit == Exit::Success {
        guard::warn_if_absent(&cluster, &[migration]).await;
    }
    Ok(exit)
}
