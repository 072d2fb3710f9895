//! `reselect undo`.

use std::collections::BTreeMap;

use super::migrate::{Submit, submit};
use super::output::{one_line, print};
use super::release::{MAX_PARALLEL, Manner, ask, carry_out, claims, judge};
use super::stores::{migrations, pick};
use super::{Connection, Error, Exit};
use crate::api::{ExistingClaims, Phase, Spec, Status, keys};
use crate::engine::cluster::Cluster;
use crate::engine::{Driver, Halt, View};
use crate::object::Object;
use crate::release::{self, Manifests, Options, Verdict};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reselect undo web-3f2a1
  reselect undo stable-1c09e canary-77b0d     # together, as they share a Service
  reselect undo --release deploy/web          # all that was migrated with it, in every namespace

Exits with 0 when it is undone, 1 when it can't be or stalls, 2 on an error.")]
pub struct Args {
    /// The names of finished migrations, or their workloads as deploy/NAME
    #[arg(required = true)]
    migrations: Vec<String>,
    /// Also undo the other migrations of their releases, in whatever namespace
    #[arg(long)]
    release: bool,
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

/// The migrations to undo, by namespace.
async fn chosen(cluster: &Cluster, args: &Args) -> Result<BTreeMap<String, Vec<Object>>, Error> {
    let all = migrations(cluster, false).await?;
    let mut found = Vec::new();
    for name in &args.migrations {
        let named = pick(all.clone(), name, &cluster.namespace)?;
        let own = format!("{}/{}", named.namespace(), named.text("/spec/release/id"));
        let parts = named.annotation(keys::RELEASE_PARTS).unwrap_or(&own).split(',');
        let parts =
            parts.filter_map(|part| part.split_once('/')).filter(|(_, id)| args.release && !id.is_empty());
        let mut members = Vec::new();
        for (namespace, id) in parts {
            let mut part = migrations(&cluster.within(namespace), false).await?;
            part.retain(|member| member.text("/spec/release/id") == id);
            if part.first().is_none_or(|member| member.count("/spec/release/size") > part.len() as i64) {
                return Err(Error::Other(format!(
                    "some migrations of this release in namespace {namespace} are gone. Go back with `reselect migrate -f` and the old manifests"
                )));
            }
            // One that was aborted has changed nothing.
            members
                .extend(part.into_iter().filter(|member| Status::from(member).phase != Some(Phase::Aborted)));
        }
        found.extend(if members.is_empty() { vec![named] } else { members });
    }
    let mut by_namespace = BTreeMap::<String, Vec<Object>>::new();
    for migration in found {
        let own = by_namespace.entry(migration.namespace().into()).or_default();
        if own.iter().all(|known| known.uid() != migration.uid()) {
            own.push(migration);
        }
    }
    Ok(by_namespace)
}

/// With the policies that the migrations had.
async fn judge_undoing(cluster: &Cluster, manifests: Manifests, undone: &[Object]) -> Result<Verdict, Error> {
    let records: Vec<_> =
        undone.iter().filter_map(|migration| release::undo::record(migration).ok()).collect();
    let mut base = Spec::of(Default::default(), "");
    if let Some((spec, ..)) = records.first() {
        (base.dependent_policy, base.temporary_labels) =
            (spec.dependent_policy.clone(), spec.temporary_labels.clone());
        base.guard_seconds = spec.guard_seconds;
    }
    let mut fields = records.iter().filter_map(|(spec, ..)| spec.stateful_set.as_ref());
    let existing_claims = claims(fields.any(|change| change.existing_claims == ExistingClaims::Keep));
    let renamed = records.iter().filter(|(spec, target, _)| spec.workload_ref.name != target.name);
    let renames =
        renamed.map(|(spec, target, _)| (target.name.clone(), spec.workload_ref.name.clone())).collect();
    let options = Options::new(base, MAX_PARALLEL.into(), existing_claims);
    judge(cluster, &Manifests { renames, ..manifests }, &options).await
}

pub async fn run(args: Args, connection: &Connection) -> Result<Exit, Error> {
    let (cluster, mut verdict) = (connection.connect_for(args.local).await?, Verdict::default());
    for (namespace, undone) in chosen(&cluster, &args).await? {
        let way_back = |view: &View| {
            if let [only] = undone.as_slice()
                && let Some(spec) = release::undo::regrouping(view, only)?
            {
                return Ok(WayBack::Shards(spec.into()));
            }
            release::undo::manifests(view, &namespace, &undone).map(WayBack::Release)
        };
        let or_why_not = |view: &View| match way_back(view) {
            Err(Halt::Block(blocker)) => Ok(Err(blocker)),
            found => found.map(Ok),
        };
        let cluster = cluster.within(&namespace);
        match ask(&mut Driver::new(&cluster), or_why_not).await? {
            Ok(WayBack::Release(manifests)) => {
                verdict = verdict.and(judge_undoing(&cluster, manifests, &undone).await?)
            }
            Ok(WayBack::Shards(spec)) => {
                let manner = Submit { dry_run: args.dry_run, local: args.local, ..Submit::default() };
                return submit(*spec, manner, connection).await;
            }
            Err(blocker) => return print(&one_line(&blocker.message)).map(|()| Exit::No),
        }
    }
    let manner = Manner { dry_run: args.dry_run, local: args.local, ..Manner::default() };
    let news = "Undone. The manifests from before the migration can now be applied.";
    carry_out(&cluster, &verdict, &manner).await?.conclude(&cluster, &manner, news).await
}
