//! `reselect plan`: the operator's own preflight, run from here, for one workload or a release.

use std::path::PathBuf;

use clap::builder::styling::AnsiColor;
use serde_json::json;
use tokio::time::Instant;

use super::change::Change;
use super::output::{self, Format, one_line, paint, print};
use super::release::{self, Files, MAX_PARALLEL};
use super::search::other_kinds;
use super::{Connection, Error, Exit};
use crate::api::{Plan, Status};
use crate::dependents::search;
use crate::engine::Driver;
use crate::engine::cluster::{Cluster, Failure};
use crate::labels::Cohort;
use crate::migration::preflight::{DryRuns, assess};
use crate::migration::state::Input;
use crate::object::{Kind, Object, json};
use crate::release::{Obstacle, Verdict};

#[derive(clap::Args)]
#[command(mut_arg("workload", |arg| arg.required(false).required_unless_present("manifests")),
    mut_arg("selector", |arg| arg.required_unless_present("manifests")), after_help = "Examples:
  helm upgrade shop ./chart --dry-run=server -o json | reselect plan -f -
  reselect plan -k overlays/production
  reselect plan --from old.yaml -f new.yaml -o markdown      # with no cluster
  reselect plan --from old.yaml -f new.yaml --emit > migrations.yaml
  reselect plan deploy/web --selector app=site
  reselect plan sts/db --selector app=db --remove chart -o yaml

Exits with 1 if something blocks or the release harms a dependent, 2 on an error.
It needs only the view role, and no operator or CRD. With the right to write, it also sends dry runs.")]
pub struct Args {
    #[command(flatten)]
    change: Change,
    #[command(flatten)]
    files: Files,
    /// The release before, in place of a cluster
    #[arg(long, value_name = "FILE|DIR|-", requires = "manifests")]
    from: Vec<PathBuf>,
    /// For a release: every row, and the steps of each migration
    #[arg(short, long)]
    verbose: bool,
    /// Exit with 3 where the release is safe only once migrated, and doesn't bring its migrations
    #[arg(long, requires = "manifests")]
    detailed_exitcode: bool,
    /// Print the SelectorMigrations that the release needs; the plan goes to standard error
    #[arg(long, requires = "manifests")]
    emit: bool,
    #[arg(short, long, requires_if("markdown", "manifests"))]
    output: Option<Output>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Json,
    Yaml,
    Markdown,
}

impl Output {
    fn format(self) -> Option<Format> {
        match self {
            Output::Json => Some(Format::Json),
            Output::Yaml => Some(Format::Yaml),
            Output::Markdown => None,
        }
    }
}

async fn whole_release(args: &Args, connection: &Connection) -> Result<Exit, Error> {
    let options = args.files.options(args.change.spec(), MAX_PARALLEL);
    let mut verdict = match args.from.as_slice() {
        [] => args.files.plan(connection, &options).await?,
        from => args.files.plan_offline(from, connection, &options)?,
    };
    verdict.take_as_committed(|workload| args.emit || workload.migrated_by.is_some());
    match args.output.map(Output::format) {
        format if args.emit => emit(&verdict, format.flatten().unwrap_or(Format::Yaml), args, connection)?,
        Some(Some(format)) => format.print(&release::json(&verdict))?,
        Some(None) => print(&release::markdown(&verdict, args.verbose))?,
        None => print(&release::text(&verdict, args.verbose))?,
    }
    Ok(match (verdict.blockers.is_empty(), args.detailed_exitcode && verdict.needs_migration()) {
        (false, _) => Exit::No,
        (true, true) => {
            eprintln!("To pass this check, add the SelectorMigrations that --emit prints to the manifests.");
            Exit::NeedsMigration
        }
        (true, false) => Exit::Success,
    })
}

/// Nothing where something blocks. Those that the release has already are printed too, as they may go to the same file.
fn emit(verdict: &Verdict, format: Format, args: &Args, connection: &Connection) -> Result<(), Error> {
    output::reserve_stdout(true);
    print(&release::text(verdict, args.verbose))?;
    output::reserve_stdout(false);
    let is_about_a_migration =
        |blocker: &Obstacle| blocker.object.starts_with(Kind::SelectorMigration.name());
    let needed = verdict.migrations().filter(|_| verdict.blockers.iter().all(is_about_a_migration));
    let for_git = |migration: &Object| {
        let (from, mut migration) = (verdict.start_of(migration), migration.clone());
        migration.set("/spec/from", serde_json::json!(from));
        // With no cluster and no -n, that only stands for wherever the manifests go.
        if !args.from.is_empty() && connection.namespace.is_none() && verdict.namespaces == ["default"] {
            migration.remove("/metadata/namespace");
        }
        release::for_git(migration.into_json())
    };
    format.print_each(&Vec::from_iter(needed.map(for_git)))
}

pub async fn run(args: Args, connection: &Connection) -> Result<Exit, Error> {
    if args.files.reading.is_given() {
        return whole_release(&args, connection).await;
    }
    let (cluster, spec, status) = (connection.connect().await?, args.change.spec(), Status::default());
    let input = Input::preview(&cluster.namespace, &spec, &status);
    let mut assessment =
        Driver::new(&cluster).finish(Instant::now(), |view| assess(&input, view, DryRuns::Skip)).await?;
    if let Some(refused) =
        assessment.blockers.iter().find(|blocker| blocker.reason == crate::api::Reason::RequestRefused)
    {
        return Err(Error::Other(refused.message.clone()));
    }
    if let Some(snapshot) =
        assessment.snapshot.as_ref().filter(|s| s.strategy.is_some() && s.changes_labels())
    {
        let moved = snapshot.relabeller(0).moved(snapshot.source.template_labels());
        assessment.plan.warnings.extend(search_other_kinds(&cluster, &moved).await?);
    }
    let strategy = assessment.snapshot.as_ref().map(|snapshot| snapshot.strategy);
    match args.output.and_then(Output::format) {
        Some(format) => {
            let mut plan = json!(assessment.plan);
            json::set(&mut plan, "/strategy", json!(strategy));
            format.print(&plan)?;
        }
        None => {
            let heading = match strategy {
                Some(Some(strategy)) => format!("strategy {strategy:?}"),
                Some(None) => "already has this selector".into(),
                None => "can't be migrated".into(),
            };
            print(&format!(
                "Namespace {}\n\n{}: {heading}{}",
                cluster.namespace,
                spec.workload_ref,
                render(&assessment.plan, true)
            ))?;
        }
    }
    Ok(if assessment.blockers.is_empty() { Exit::Success } else { Exit::No })
}

async fn search_other_kinds(cluster: &Cluster, moved: &Cohort) -> Result<Vec<String>, Failure> {
    let Some(namespace) = cluster.get(Kind::Namespace, &cluster.namespace).await? else {
        return Ok(Vec::new());
    };
    let objects = other_kinds(cluster).await?.objects;
    Ok(objects.iter().flat_map(|object| search::warnings(object, &namespace, moved)).collect())
}

/// A section for each part of the plan that has something in it.
pub fn render(plan: &Plan, with_steps: bool) -> String {
    let targets = plan.targets.iter().flat_map(|target| {
        let set = target.set_labels.iter().map(|(key, value)| format!("  + {key}={value}"));
        let removed = target.remove_labels.iter().map(|key| format!("  - {key}"));
        [format!("{}: {} pods, selector {}", target.name, target.replicas, target.selector)]
            .into_iter()
            .chain(set)
            .chain(removed)
    });
    let unlisted = plan.orphan_count - plan.orphans.len() as i64;
    let orphans = plan.orphans.iter().map(|o| format!("{} {}: {:?}", o.kind, o.name, o.action));
    let steps = plan
        .steps
        .iter()
        .filter(|_| with_steps)
        .zip(1..)
        .map(|(step, number)| format!("{number:>2}. {step}"));
    let sections: [(&str, AnsiColor, Vec<String>); 6] = [
        ("Targets", AnsiColor::Cyan, targets.collect()),
        (
            "Dependents",
            AnsiColor::Cyan,
            plan.dependents
                .iter()
                .map(|d| format!("{} {}: {:?}, {}", d.kind, d.name, d.action, d.change))
                .collect(),
        ),
        (
            "Orphans",
            AnsiColor::Cyan,
            orphans.chain((unlisted > 0).then(|| format!("and {unlisted} more"))).collect(),
        ),
        ("Steps", AnsiColor::Cyan, steps.collect()),
        ("Warnings", AnsiColor::Yellow, plan.warnings.clone()),
        (
            "Blockers",
            AnsiColor::Red,
            plan.blockers.iter().map(|b| format!("{}: {}", b.reason, b.message)).collect(),
        ),
    ];
    let filled = sections.into_iter().filter(|(.., lines)| !lines.is_empty());
    filled.fold(String::new(), |text, (title, colour, lines)| {
        let lines: Vec<_> = lines.iter().map(|line| one_line(line)).collect();
        format!("{text}\n\n{}\n  {}", paint(colour, title), lines.join("\n  "))
    })
}
