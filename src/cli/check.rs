//! `reselect check`: which immutable fields would these manifests change? No schema says which
//! fields are immutable, so the API server is asked, with dry runs.

use clap::builder::styling::AnsiColor;
use serde_json::json;

use super::dry_run::{self, Conflict, Outcome};
use super::input::Reading;
use super::output::{Format, one_line, paint, print};
use super::{Connection, Error, Exit, release};
use crate::api::{ExistingClaims, Spec};
use crate::engine::cluster::Cluster;
use crate::object::Release;
use crate::release::{Manifest, Options};

#[derive(clap::Args)]
#[command(mut_group("manifests", |group| group.required(true)), after_help = "Examples:
  helm upgrade shop ./chart --dry-run=server -o json | reselect check -f -
  reselect check -R -f manifests/ --emit | kubectl apply -f -

Exits with 0 if no immutable field changes, 1 if some do, 2 on bad input or another error.
It writes nothing, but its dry runs take the rights to get, patch and create these objects.")]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// Print the SelectorMigrations that cure the conflicts; the report goes to standard error
    #[arg(long)]
    emit: bool,
    #[arg(short, long)]
    output: Option<Format>,
}

/// Adds what the plan of the release says. `check` may lack the rights for that, and then goes without.
async fn judge_end_state(
    cluster: &Cluster,
    manifests: &[Manifest],
    releases: &[Release],
    outcome: &mut Outcome,
) {
    let options = Options::new(Spec::of(Default::default(), ""), usize::MAX, ExistingClaims::Update);
    match release::judge_all(cluster, manifests, releases, &options).await {
        Ok(verdict) => outcome.take_in(verdict),
        Err(why) if outcome.errors.is_empty() => {
            outcome.warnings.push(format!("Services, budgets and policies were not checked: {why}"))
        }
        Err(_) => {}
    }
}

fn render(outcome: &Outcome, colour: bool) -> String {
    let paint = |hue, text: &str| if colour { paint(hue, text) } else { text.into() };
    let mut lines = Vec::new();
    for conflict in &outcome.conflicts {
        let Conflict { kind, namespace, name, field, origin, .. } = conflict;
        let scope = namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        lines.push(format!(
            "{}  ({})",
            paint(AnsiColor::Red, &one_line(&format!("{kind} {scope}{name}: {field} is immutable"))),
            one_line(origin)
        ));
        let [old, new] = conflict.shown();
        let cure = match &conflict.blocker {
            Some(blocker) => one_line(&format!("reselect can't migrate it yet: {blocker}")),
            None if conflict.migratable => {
                "reselect can migrate it; --emit prints the SelectorMigration".into()
            }
            None => "the object needs replacing".into(),
        };
        lines.push(format!("  old: {old}\n  new: {new}\n  {cure}"));
    }
    lines.extend(
        outcome
            .warnings
            .iter()
            .map(|warning| format!("{} {}", paint(AnsiColor::Yellow, "warning:"), one_line(warning))),
    );
    let plural = |count: usize| if count == 1 { "" } else { "s" };
    let (checked, changed) = (outcome.checked, outcome.conflicts.len());
    lines.push(format!(
        "{checked} object{} checked, {changed} immutable field{} changed",
        plural(checked),
        plural(changed)
    ));
    lines.join("\n")
}

pub async fn run(args: Args, connection: &Connection) -> Result<Exit, Error> {
    let manifests = args.reading.manifests(connection)?;
    let cluster = connection.connect().await?;
    let outcomes = dry_run::each(&cluster, &manifests).await?;
    let releases = dry_run::releases(&outcomes);
    let mut outcome = outcomes.into_iter().fold(Outcome::default(), Outcome::and);
    outcome.failure.take().map_or(Ok(()), Err)?;
    judge_end_state(&cluster, &manifests, &releases, &mut outcome).await;
    match (args.emit, args.output) {
        (false, Some(format)) => format.print(&json!(outcome))?,
        (false, None) => print(&render(&outcome, true))?,
        (true, format) => {
            eprintln!("{}", render(&outcome, false));
            format
                .unwrap_or(Format::Yaml)
                .print_each(&Vec::from_iter(outcome.cures.iter().cloned().map(release::for_git)))?;
        }
    }
    for error in &outcome.errors {
        eprintln!("error: {}", one_line(error));
    }
    Ok(match (outcome.errors.is_empty(), outcome.conflicts.is_empty()) {
        (false, _) => Exit::Error,
        (true, false) => Exit::No,
        (true, true) => Exit::Success,
    })
}
