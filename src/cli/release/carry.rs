//! Creates the migrations of a verdict, and sees them through.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use clap::builder::styling::AnsiColor;

use super::follow::Rest;
use super::judging::ask;
use super::render::counted;
use super::{earlier, follow, render};
use crate::api::{Mode, Status, keys};
use crate::cli::follow::Following;
use crate::cli::output::{Format, one_line, paint, print};
use crate::cli::{Error, Exit, guard, local, mode, rights};
use crate::controller::runner::Runner;
use crate::engine::cluster::{Cluster, Failure};
use crate::engine::{Driver, Write};
use crate::labels::Labels;
use crate::object::{Kind, Object};
use crate::release::cron_jobs::Relabelling;
use crate::release::{Manifest, Manifests, Verdict};

/// How the migrations are created and followed.
#[derive(Default)]
pub struct Manner {
    pub dry_run: bool,
    pub no_wait: bool,
    pub local: bool,
    pub output: Option<Format>,
    pub max_namespaces: Option<NonZeroUsize>,
}

impl Manner {
    fn runner(&self, cluster: &Cluster) -> Result<Option<Runner>, Error> {
        local::runner(cluster, self.local, self.no_wait)
    }
}

pub struct Carried {
    pub exit: Exit,
    /// Those that were created or followed.
    pub migrations: Vec<Object>,
}

impl From<Exit> for Carried {
    fn from(exit: Exit) -> Self {
        Self { exit, migrations: Vec::new() }
    }
}

impl Carried {
    pub fn and(self, later: Self) -> Self {
        Self { exit: later.exit, migrations: [self.migrations, later.migrations].concat() }
    }

    /// Says this, if anything was migrated.
    pub async fn conclude(self, cluster: &Cluster, manner: &Manner, news: &str) -> Result<Exit, Error> {
        if self.exit == Exit::Success && !self.migrations.is_empty() && !manner.no_wait {
            if manner.output.is_none() {
                print(&paint(AnsiColor::Green, news))?;
            }
            guard::warn_if_absent(cluster, &self.migrations).await;
        }
        Ok(self.exit)
    }
}

/// Follows the migrations that an earlier run with these manifests has left under way.
pub async fn finish_earlier(
    cluster: &Cluster,
    manifests: &[Manifest],
    manner: &Manner,
) -> Result<Carried, Error> {
    let mut running = Vec::new();
    for one in Manifests::by_namespace(manifests, None, &cluster.namespace).iter().filter(|_| !manner.dry_run)
    {
        running.extend(earlier::under_way(&cluster.within(&one.namespace), one, !manner.no_wait).await?);
    }
    if running.is_empty() {
        return Ok(Exit::Success.into());
    }
    let carried = see_through(cluster, running, Rest::default(), manner.runner(cluster)?, manner).await?;
    if let Some(format) = manner.output {
        format.print_list(&carried.migrations)?;
    }
    Ok(carried)
}

/// Aborts those that have not ended, and succeeds when they have.
pub async fn abort(cluster: &Cluster, migrations: &[Object], manner: &Manner) -> Result<Exit, Error> {
    let mut aborted = Vec::new();
    for migration in migrations {
        let cluster = cluster.within(migration.namespace());
        let live = cluster
            .get(migration.kind, migration.name())
            .await?
            .filter(|live| !Status::from(live).is_finished());
        if let Some(live) = live.filter(|live| live.text("/spec/mode") != "Abort") {
            mode::write(&cluster, &live, Mode::Abort).await?;
            aborted.push((cluster, migration.name()));
        }
    }
    let mut exit = Exit::Success;
    for (cluster, name) in &aborted {
        if (Following { cluster, name, output: None }).until_done(manner.runner(cluster)?).await?
            == Exit::Interrupted
        {
            return Ok(Exit::Interrupted);
        }
        let live = cluster.get(Kind::SelectorMigration, name).await?;
        if live.is_some_and(|live| !Status::from(&live).is_finished()) {
            exit = Exit::No;
        }
    }
    Ok(exit)
}

async fn relabel_cron_jobs(
    cluster: &Cluster,
    cron_jobs: &[&Relabelling],
    labels: fn(&Relabelling) -> Labels,
) -> Result<(), Error> {
    for one in cron_jobs {
        ask(&mut Driver::new(&cluster.within(&one.namespace)), |view| one.give(view, &labels(one))).await?;
    }
    Ok(())
}

/// One that an earlier run created is taken as it is, unless it was aborted.
async fn create(cluster: &Cluster, migration: &Object) -> Result<Object, Error> {
    match cluster.write(&Write::create(migration.clone())).await {
        Err(taken @ Failure::Stale(_)) => match cluster.get(migration.kind, migration.name()).await? {
            Some(earlier) if Status::from(&earlier).is_finished() => Err(Error::Other(format!(
                "{earlier} of an earlier try has ended without this change; delete it to try again"
            ))),
            earlier => Ok(earlier.ok_or(taken)?),
        },
        created => Ok(created?),
    }
}

pub async fn carry_out(cluster: &Cluster, verdict: &Verdict, manner: &Manner) -> Result<Carried, Error> {
    let is_for_people = manner.output.is_none() && !manner.dry_run;
    if !verdict.blockers.is_empty() || is_for_people {
        let plan = render::preamble(verdict, is_for_people);
        if is_for_people { print(&format!("{plan}\n"))? } else { eprintln!("{plan}") }
    }
    if !verdict.blockers.is_empty() {
        return Ok(Exit::No.into());
    }
    if manner.dry_run {
        verdict.notes.iter().for_each(|note| eprintln!("note: {}", one_line(note)));
        manner
            .output
            .unwrap_or(Format::Yaml)
            .print_each(verdict.migrations().map(|migration| migration.json()))?;
        return Ok(Exit::Success.into());
    }
    let mut migrations = Vec::from_iter(verdict.migrations().cloned());
    let runner = if migrations.is_empty() { None } else { manner.runner(cluster)? };
    if runner.is_some() {
        rights::check(cluster, &migrations).await?;
    }
    // So that no refusal leaves half a release.
    for migration in &mut migrations {
        rights::limit(&cluster.within(migration.namespace()), migration).await?;
        match cluster.within(migration.namespace()).request(&Write::create(migration.clone()), true).await {
            Ok(_) | Err(Failure::Stale(_)) => {}
            Err(failure) => return Err(failure.into()),
        }
    }
    for one in &verdict.cron_jobs {
        let mut driver = Driver::new(&cluster.within(&one.namespace));
        if let Some(refused) =
            ask(&mut driver, |view| view.objections(&one.writes(view, &one.change.set())?)).await?.pop()
        {
            return Err(Error::Other(refused.message));
        }
    }
    let parts = BTreeSet::from_iter(
        migrations.iter().map(|m| format!("{}/{}", m.namespace(), m.text("/spec/release/id"))),
    );
    let parts = (parts.len() > 1).then(|| Vec::from_iter(parts).join(","));
    migrations
        .iter_mut()
        .for_each(|migration| migration.set_annotation(keys::RELEASE_PARTS, parts.as_deref()));
    in_batches(cluster, verdict, &migrations, runner, manner).await
}

/// So many namespaces at a time.
async fn in_batches(
    cluster: &Cluster,
    verdict: &Verdict,
    migrations: &[Object],
    runner: Option<Runner>,
    manner: &Manner,
) -> Result<Carried, Error> {
    let busy = migrations
        .iter()
        .map(Object::namespace)
        .chain(verdict.cron_jobs.iter().map(|one| one.namespace.as_str()));
    let (namespaces, mut carried) = (Vec::from_iter(BTreeSet::from_iter(busy)), Carried::from(Exit::Success));
    let size = manner.max_namespaces.map_or(usize::MAX, usize::from);
    for (batch, done) in namespaces.chunks(size).zip((0..).step_by(size)) {
        let cron_jobs =
            Vec::from_iter(verdict.cron_jobs.iter().filter(|one| batch.contains(&one.namespace.as_str())));
        relabel_cron_jobs(cluster, &cron_jobs, Relabelling::additions).await?;
        let mut running = Vec::new();
        for mut migration in migrations.iter().filter(|one| batch.contains(&one.namespace())).cloned() {
            migration.set_annotation(keys::RUNNER, runner.as_ref().map(|runner| runner.lease()).as_deref());
            running.push(create(&cluster.within(migration.namespace()), &migration).await?);
        }
        let rest = Rest {
            done: carried.migrations.len(),
            later: migrations.len() - carried.migrations.len() - running.len(),
        };
        carried = carried.and(see_through(cluster, running, rest, runner.clone(), manner).await?);
        if carried.exit != Exit::Success {
            let later = namespaces.get(done + batch.len()..).filter(|later| !later.is_empty());
            later.inspect(|later| {
                eprintln!("Nothing was begun in {}: {}.", counted(later.len(), "namespace"), later.join(", "))
            });
            break;
        }
        relabel_cron_jobs(cluster, &cron_jobs, |one| one.change.set()).await?;
    }
    if let Some(format) = manner.output {
        format.print_list(&carried.migrations)?;
    }
    Ok(carried)
}

async fn see_through(
    cluster: &Cluster,
    running: Vec<Object>,
    rest: Rest,
    runner: Option<Runner>,
    manner: &Manner,
) -> Result<Carried, Error> {
    if manner.no_wait {
        for migration in running.iter().filter(|_| manner.output.is_none()) {
            print(&format!("selectormigration/{} created", migration.name()))?;
        }
        return Ok(Carried { exit: Exit::Success, migrations: running });
    }
    let (exit, migrations) =
        follow::until_done(cluster, running, rest, runner, manner.output.is_some()).await?;
    Ok(Carried { exit, migrations })
}
