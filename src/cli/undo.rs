//! `reselect undo`.

use super::connection::{migrations, pick};
use super::migrate::{Submit, submit};
use super::output::{one_line, print};
use super::release::{MAX_PARALLEL, Manner, carry_out, judge};
use super::{Connection, Error, Exit};
use crate::api::{ExistingClaims, Spec};
use crate::engine::{Driver, Outcome, View};
use crate::release::{self, Manifests, Options};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reselect undo web-3f2a1
  reselect undo stable-1c09e canary-77b0d     # together, as they share a Service

Exits with 0 when it is undone, 1 when it can't be or stalls, 2 on an error.")]
pub struct Args {
    /// The names of finished migrations, or their workloads as deploy/NAME
    #[arg(required = true)]
    migrations: Vec<String>,
    /// Print the SelectorMigrations instead of creating them
    #[arg(long)]
    dry_run: bool,
    /// Run the controller in this process
    #[arg(long)]
    local: bool,
}

enum WayBack {
    Release(Manifests),
    Shards(Box<Spec>),
}

pub async fn run(args: Args, connection: &Connection) -> Result<Exit, Error> {
    let cluster = connection.connect().await?;
    let all = migrations(&cluster, false).await?;
    let picked: Vec<_> = args
        .migrations
        .iter()
        .map(|name| pick(all.clone(), name, &cluster.namespace))
        .collect::<Result<_, _>>()?;
    let way_back = |view: &View| {
        if let [only] = picked.as_slice()
            && let Some(spec) = release::undo::regrouping(view, only)?
        {
            return Ok(WayBack::Shards(spec.into()));
        }
        release::undo::manifests(view, &cluster.namespace, &picked).map(WayBack::Release)
    };
    let manifests = match Driver::new(&cluster).ask(way_back).await? {
        Outcome::Done(WayBack::Release(manifests)) => manifests,
        Outcome::Done(WayBack::Shards(spec)) => {
            return submit(
                *spec,
                Submit { dry_run: args.dry_run, local: args.local, ..Submit::default() },
                connection,
            )
            .await;
        }
        Outcome::Blocked(blocker) => return print(&one_line(&blocker.message)).map(|()| Exit::No),
        _ => return Err(Error::Other("the cluster's answers can't be used; try again".into())),
    };
    let records: Vec<_> =
        picked.iter().filter_map(|migration| release::undo::record(migration).ok()).collect();
    let mut base = Spec::of(Default::default(), "");
    if let Some((spec, ..)) = records.first() {
        (base.dependent_policy, base.temporary_labels) =
            (spec.dependent_policy.clone(), spec.temporary_labels.clone());
    }
    let updated_claims = records
        .iter()
        .filter_map(|(spec, ..)| spec.stateful_set.as_ref())
        .all(|change| change.existing_claims == ExistingClaims::Update);
    let existing_claims = if updated_claims { ExistingClaims::Update } else { ExistingClaims::Keep };
    let renamed = records.iter().filter(|(spec, target, _)| spec.workload_ref.name != target.name);
    let renames =
        renamed.map(|(spec, target, _)| (target.name.clone(), spec.workload_ref.name.clone())).collect();
    let verdict = judge(
        &cluster,
        &Manifests { renames, ..manifests },
        &Options::new(base, MAX_PARALLEL.into(), existing_claims),
    )
    .await?;
    let manner = Manner { dry_run: args.dry_run, no_wait: false, local: args.local, output: None };
    carry_out(&cluster, &verdict, &manner).await
}
