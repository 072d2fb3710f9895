//! `reselect audit`: reads a cluster or a render, and lists the selectors that will do harm.

mod render;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::input::Reading;
use super::output::{Format, print};
use super::{Connection, Error, Exit};
use crate::audit::{DEPENDENTS, Entry, Inventory, findings};
use crate::engine::cluster::{Cluster, Failure};
use crate::labels::Selector;
use crate::object::{Kind, Object, is_controller};
use crate::workload::WORKLOADS;

#[derive(clap::Args)]
#[command(
    mut_arg("all_namespaces", |arg| arg.requires(clap::builder::Resettable::Reset).help("Read all namespaces; with -f and -n, allow objects that name another")),
    mut_arg("filename", |arg| arg.help("A render in place of the cluster: a file, a directory, or - for standard input")),
    after_help = "Examples:
  reselect audit -A
  helm template shop ./chart | reselect audit -f -
  reselect audit -R -f manifests/ -o sarif > audit.sarif

It needs the view role, or with -f no cluster. Exits with 0 if it finds nothing, 1 if it does, 2 on an error.
The annotation reselect.io/audit-ignore=RULE,... silences those rules for one object."
)]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    #[arg(short, long)]
    output: Option<Output>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Json,
    Yaml,
    Markdown,
    Sarif,
}

/// Pods and ReplicaSets are many, and their specs are of no account.
#[derive(Deserialize)]
struct Child {
    metadata: kube::core::ObjectMeta,
    #[serde(default)]
    status: ChildStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ChildStatus {
    phase: String,
}

fn entries(kind: Kind, text: &str) -> serde_json::Result<Vec<Entry>> {
    if !matches!(kind, Kind::Pod | Kind::ReplicaSet) {
        return Ok(Entry::of(&Object::parse(kind, text)?, None));
    }
    let Child { mut metadata, status } = serde_json::from_str(text)?;
    let is_history = kind == Kind::ReplicaSet
        && metadata.owner_references.iter().flatten().any(|o| is_controller(o) && o.kind == "Deployment");
    if is_history || ["Succeeded", "Failed"].contains(&status.phase.as_str()) {
        return Ok(Vec::new());
    }
    metadata.managed_fields = None;
    let object = if kind == Kind::Pod {
        Object::new(kind, json!({"metadata": metadata}))
    } else {
        Object::parse(kind, text)?
    };
    Ok(Entry::of(&object, None))
}

async fn read(cluster: &Cluster, everywhere: bool) -> Result<Vec<Inventory>, Error> {
    let (scope, mut all) =
        ((!everywhere).then_some(cluster.namespace.as_str()), BTreeMap::<String, Inventory>::new());
    let kinds = WORKLOADS
        .into_iter()
        .chain([Kind::CronJob, Kind::Job, Kind::ReplicaSet, Kind::Pod])
        .chain(DEPENDENTS);
    for kind in kinds {
        let listed =
            cluster.pages_as(kind, scope, &Selector::everything(), |text| entries(kind, text)).await?;
        for entry in listed.into_iter().flatten() {
            all.entry(entry.namespace().into()).or_default().add(entry);
        }
    }
    if all.is_empty() && !everywhere {
        match cluster.get(Kind::Namespace, &cluster.namespace).await {
            Ok(None) => return Err(Error::Other(format!("there is no namespace {}", cluster.namespace))),
            Ok(_) | Err(Failure::Refused(_)) => {}
            Err(failure) => return Err(failure.into()),
        }
    }
    Ok(all.into_values().collect())
}

pub async fn run(args: Args, connection: &Connection) -> Result<Exit, Error> {
    let namespaces = match args.reading.is_given() {
        true => Inventory::of_render(
            &args.reading.manifests(connection)?,
            connection.namespace.as_deref().unwrap_or_default(),
        ),
        false => read(&connection.reach().await?, args.reading.all_namespaces).await?,
    };
    let workloads =
        namespaces.iter().flat_map(|one| &one.makers).filter(|maker| maker.selector.is_some()).count();
    let found = findings(namespaces);
    match args.output {
        None => print(&render::text(&found, workloads))?,
        Some(Output::Markdown) => print(&render::markdown(&found, workloads))?,
        Some(Output::Sarif) => print(&render::sarif(&found))?,
        Some(Output::Json) => print(
            &serde_json::to_string_pretty(&render::Report { workloads, findings: &found })
                .map_err(Failure::from)?,
        )?,
        Some(Output::Yaml) => Format::Yaml.print(&json!(render::Report { workloads, findings: &found }))?,
    }
    Ok(if found.is_empty() { Exit::Success } else { Exit::No })
}
