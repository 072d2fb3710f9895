//! `reselect status`.

use std::collections::HashMap;
use std::convert::Infallible;

use serde_json::json;
use tokio::time::Instant;

use super::PATIENCE;
use super::follow::Following;
use super::local::unless_interrupted;
use super::output::{Format, age, one_line, print, table_within};
use super::stores::{home, migrations, pick};
use super::vigil::Vigil;
use super::{Connection, Error, Exit, pins};
use crate::api::{COMPLETE, Phase, Status};
use crate::engine::cluster::{Cluster, Failure};
use crate::object::Object;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reselect status -A --watch
  reselect status deploy/web --watch")]
pub struct Args {
    /// A migration's name, or its workload as deploy/NAME
    migration: Option<String>,
    /// List the migrations of all namespaces
    #[arg(short = 'A', long, conflicts_with = "migration")]
    all_namespaces: bool,
    /// Follow one to its end, with the exit codes of `migrate`; or the list, until Ctrl-C
    #[arg(short, long)]
    watch: bool,
    #[arg(short, long)]
    output: Option<Format>,
}

/// The phase of a plan says nothing of whether it could run.
fn phase(migration: &Object) -> String {
    let status = Status::from(migration);
    let is_blocked =
        status.phase != Some(Phase::Blocked) && status.start_time.is_none() && !status.is_finished();
    let blockers = status.plan.filter(|plan| is_blocked && !plan.blockers.is_empty());
    format!("{}{}", migration.text("/status/phase"), blockers.map_or("", |_| ",Blocked"))
}

fn list(migrations: &[Object], with_namespace: bool) -> String {
    let skip = usize::from(!with_namespace);
    let rows = migrations.iter().map(|m| {
        let workload = format!(
            "{}/{}",
            m.text("/spec/workloadRef/kind").to_lowercase(),
            m.text("/spec/workloadRef/name")
        );
        let cells = [
            m.namespace(),
            m.name(),
            &workload,
            m.text("/status/strategy"),
            &phase(m),
            m.text("/status/progress"),
            &age(m.text("/metadata/creationTimestamp").parse().unwrap_or_default()),
        ];
        cells.into_iter().skip(skip).map(one_line).collect()
    });
    // A watch prints one line for each migration.
    table_within(
        None,
        &["NAMESPACE", "NAME", "WORKLOAD", "STRATEGY", "PHASE", "PROGRESS", "AGE"][skip..],
        rows,
    )
}

fn describe(migration: &Object) -> String {
    let status = Status::from(migration);
    let news = status
        .condition(COMPLETE)
        .map_or("It has not begun.".into(), |c| format!("{}: {}", c.reason, one_line(&c.message)));
    let source = status.source.iter().map(|counts| ("source", counts));
    let counts = source.chain(status.targets.iter().map(|counts| ("target", counts)));
    let counts: String = counts
        .map(|(role, c)| format!("\n  {role} {}: {}/{} ready", c.name, c.ready_replicas, c.replicas))
        .collect();
    let plan =
        status.plan.as_ref().map(|plan| super::plan::render(plan, status.phase == Some(Phase::Planned)));
    format!("{}\n\n{news}{counts}{}", list(std::slice::from_ref(migration), false), plan.unwrap_or_default())
}

pub async fn show(args: Args, connection: &Connection) -> Result<Exit, Error> {
    let cluster = connection.connect().await?;
    if args.watch && args.migration.is_none() {
        return unless_interrupted(watch_all(&cluster, &args)).await.map(|_| Exit::Interrupted);
    }
    let all = migrations(&cluster, args.all_namespaces).await?;
    let Some(wanted) = &args.migration else {
        let waiting = pins::list(&cluster, args.all_namespaces).await?;
        let tables = [
            (!all.is_empty()).then(|| list(&all, args.all_namespaces)),
            (!waiting.is_empty()).then(|| pins::render(&waiting, args.all_namespaces)),
        ];
        match (args.output, Vec::from_iter(tables.into_iter().flatten())) {
            (Some(format), _) => {
                let mut list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(all.iter().map(|m| m.json()))});
                crate::object::json::set(&mut list, "/pins", (!waiting.is_empty()).then(|| json!(waiting)));
                format.print(&list)?;
            }
            (None, tables) if tables.is_empty() => eprintln!("No migrations found."),
            (None, tables) => print(&tables.join("\n\n"))?,
        }
        return Ok(Exit::Success);
    };
    let migration = pick(all, wanted, &cluster.namespace)?;
    match args.output {
        output if args.watch => {
            return Following { cluster: &home(&cluster, &migration), name: migration.name(), output }
                .until_done(None)
                .await;
        }
        Some(format) => format.print(migration.json())?,
        None => print(&describe(&migration))?,
    }
    Ok(Exit::Success)
}

/// Prints the list, and then each migration again when its row changes.
async fn watch_all(cluster: &Cluster, args: &Args) -> Result<Infallible, Error> {
    let (mut vigil, mut shown, mut heard) =
        (Vigil::new(cluster, args.all_namespaces), HashMap::new(), Instant::now());
    let mut all = migrations(cluster, args.all_namespaces).await?;
    loop {
        let is_first = shown.is_empty();
        let table = list(&all, args.all_namespaces);
        for (migration, row) in all.iter().zip(table.lines().skip(1)) {
            let news = [phase(migration), migration.text("/status/progress").into()];
            if shown.insert(migration.uid().to_string(), news.clone()) == Some(news) {
                continue;
            }
            match (args.output, table.lines().next()) {
                (Some(format), _) => format.print_each([migration.json()])?,
                (None, Some(header)) if is_first && shown.len() == 1 => print(&format!("{header}\n{row}"))?,
                (None, _) => print(row)?,
            }
        }
        vigil.next(&all).await;
        match migrations(cluster, args.all_namespaces).await {
            Err(Failure::Unavailable(_)) if heard.elapsed() < PATIENCE => {}
            read => (all, heard) = (read?, Instant::now()),
        }
    }
}
