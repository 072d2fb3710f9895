//! `reselect traces`.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use tokio::time::Instant;

use super::output::{Format, one_line, print};
use super::{Connection, Error, Exit, stores};
use crate::dependents::pin::hooks;
use crate::engine::cluster::{Cluster, Failure};
use crate::engine::{Driver, View, apply};
use crate::labels::Selector;
use crate::migration::traces::{self, Fate, Trace};
use crate::object::Kind;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reselect traces -A
  reselect traces -n shop --remove

Exits with 1 if a trace is left that no running migration or pin uses.")]
pub struct Args {
    /// Look in all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Remove those that no pod or selector can rest on
    #[arg(long)]
    remove: bool,
    #[arg(short, long)]
    output: Option<Format>,
}

#[derive(Serialize)]
struct Row {
    namespace: String,
    object: String,
    trace: String,
    /// InUse, Removable, Later or Yours.
    state: &'static str,
    advice: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
}

fn row(namespace: &str, Trace { kind, name, what, fate }: Trace) -> Row {
    let (state, advice, command) = match fate {
        Fate::InUse(user) => ("InUse", format!("in use by {user}"), None),
        Fate::Removable(_) => ("Removable", "--remove removes it".into(), None),
        Fate::Later => ("Later", "--remove removes it once the others are seen to".into(), None),
        Fate::Yours(cure, command) => {
            ("Yours", cure.into(), command.map(|rest| format!("kubectl -n {namespace} {rest}")))
        }
    };
    Row { namespace: namespace.into(), object: format!("{kind}/{name}"), trace: what, state, advice, command }
}

/// Pods that differ in their names alone take one line.
fn render(rows: &[Row]) -> String {
    let is_alike = |one: &Row, other: &Row| {
        [one, other].iter().all(|row| row.object.starts_with("Pod/") && row.command.is_none())
            && (&one.namespace, &one.trace, &one.advice) == (&other.namespace, &other.trace, &other.advice)
    };
    let lines = rows.chunk_by(is_alike).filter_map(|alike| {
        let Row { namespace, object, trace, advice, command, .. } = alike.first()?;
        let more = if alike.len() > 1 { format!(" and {} more", alike.len() - 1) } else { String::new() };
        let command =
            command.as_ref().map(|command| format!("\n    {}", one_line(command))).unwrap_or_default();
        Some(format!(
            "{}\n  {}{command}",
            one_line(&format!("{namespace}: {object}{more}: {trace}")),
            one_line(advice)
        ))
    });
    Vec::from_iter(lines).join("\n")
}

/// The configurations with an entry for a namespace's pods, each with that namespace.
pub async fn pod_hooks(cluster: &Cluster) -> Result<Vec<(String, String)>, Failure> {
    let all = match cluster.list(Kind::MutatingWebhookConfiguration, None, &Selector::everything()).await {
        Err(Failure::Refused(_)) => Vec::new(),
        all => all?,
    };
    let hooks = all.iter().flat_map(|one| {
        hooks::watched(one).into_iter().map(|namespace| (one.name().into(), namespace.into()))
    });
    Ok(hooks.collect())
}

async fn examine(cluster: &Cluster, hooks: &[(String, String)], remove: bool) -> Result<Vec<Trace>, Error> {
    let step = |view: &View| {
        let mut found = traces::find(view, Timestamp::now())?;
        for (configuration, _) in hooks.iter().filter(|(_, namespace)| *namespace == cluster.namespace) {
            found.extend(traces::of_pod_hook(view, configuration, &cluster.namespace)?);
        }
        let removals = found.iter().filter_map(|trace| match &trace.fate {
            Fate::Removable(write) if remove => Some(write.clone()),
            _ => None,
        });
        apply(removals).map(|()| found)
    };
    Ok(Driver::new(cluster).finish(Instant::now() + PATIENCE, step).await?)
}

pub async fn run(args: Args, connection: &Connection) -> Result<Exit, Error> {
    let cluster = connection.reach().await?;
    let (hooks, mut namespaces) = (pod_hooks(&cluster).await?, BTreeSet::from([cluster.namespace.clone()]));
    if args.all_namespaces {
        namespaces.extend(
            cluster.outlines(Kind::Namespace, None).await?.iter().map(|namespace| namespace.name().into()),
        );
        namespaces.extend(hooks.iter().map(|(_, namespace)| namespace.clone()));
    }
    if !args.all_namespaces && matches!(cluster.get(Kind::Namespace, &cluster.namespace).await, Ok(None)) {
        return Err(Error::Other(format!("there is no namespace {}", cluster.namespace)));
    }
    let mut rows = Vec::new();
    for namespace in &namespaces {
        let found = examine(&stores::at_work(cluster.within(namespace)).await?, &hooks, args.remove).await?;
        rows.extend(found.into_iter().map(|trace| row(namespace, trace)));
    }
    match args.output {
        Some(format) => format.print(&json!({"traces": rows}))?,
        None if rows.is_empty() => {
            print(if args.remove { "No traces are left." } else { "No traces found." })?
        }
        None => print(&render(&rows))?,
    }
    Ok(if rows.iter().all(|row| row.state == "InUse") { Exit::Success } else { Exit::No })
}
