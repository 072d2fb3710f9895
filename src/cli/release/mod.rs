//! `plan -f` and `migrate -f`: a whole release at once.

mod earlier;
mod follow;
mod judging;
mod render;

use std::path::PathBuf;

use clap::builder::styling::AnsiColor;

use self::judging::ask;
pub use self::judging::{judge, judge_all, verdict};
pub use self::render::{markdown, text};
use super::input::{self, Reading};
use super::output::{Format, one_line, paint, print};
use super::{Connection, Error, Exit, local};
use crate::api::{ExistingClaims, Spec, Status, keys};
use crate::controller::runner::Runner;
use crate::engine::cluster::{Cluster, Failure};
use crate::engine::{Driver, Halt, Write};
use crate::labels::Labels;
use crate::object::Object;
use crate::release::cron_jobs::Relabelling;
use crate::release::{Manifests, Named, Options, Verdict, offline};

pub const MAX_PARALLEL: u16 = 4;

#[derive(clap::Args)]
pub struct Files {
    /// A whole release in place of one workload: a file, a directory, or - for standard input
    #[arg(short, long, value_name = "FILE|DIR|-", conflicts_with_all = ["workload", "selector", "set", "remove", "strategy", "max_surge", "max_unavailable"])]
    pub filename: Vec<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    /// Let what blocks on this object pass; may be repeated
    #[arg(long, value_name = "KIND/NAME", requires = "filename")]
    accept: Vec<Named>,
    /// An object that your deploy prunes, though it has no mark of Helm, Argo CD or Flux; may be repeated
    #[arg(long, value_name = "KIND/NAME", requires = "filename")]
    removed: Vec<Named>,
    /// Leave a StatefulSet's claims as they are when their template changes
    #[arg(long, requires = "filename")]
    keep_claims: bool,
}

/// How the migrations are created and followed.
pub struct Manner {
    pub dry_run: bool,
    pub no_wait: bool,
    pub local: bool,
    pub output: Option<Format>,
}

impl Files {
    pub fn options(&self, base: Spec, max_parallel: u16) -> Options {
        let existing_claims = if self.keep_claims { ExistingClaims::Keep } else { ExistingClaims::Update };
        let (accepted, removed) = (self.accept.clone(), self.removed.clone());
        Options { base, max_parallel: max_parallel.into(), existing_claims, accepted, removed }
    }

    pub async fn plan(&self, connection: &Connection, options: &Options) -> Result<Verdict, Error> {
        let manifests = self.reading.manifests(&self.filename, connection)?;
        verdict(&connection.connect().await?, &manifests, options).await
    }

    pub fn plan_offline(
        &self,
        from: &[PathBuf],
        connection: &Connection,
        options: &Options,
    ) -> Result<Verdict, Error> {
        let new = self.reading.manifests(&self.filename, connection)?;
        let old = input::read(from, self.reading.recursive, &new).map_err(Error::Other)?;
        let all =
            Manifests::by_namespace(&new, Some(&old), connection.namespace.as_deref().unwrap_or("default"));
        let mut verdict =
            all.iter().try_fold(Verdict::default(), |all, one| match offline::plan(one, options) {
                Ok(verdict) => Ok(all.and(verdict)),
                Err(Halt::Block(blocker)) => Err(Error::Other(blocker.message)),
                Err(other) => {
                    Err(Error::Other(format!("the plan can't be made without a cluster: {other:?}")))
                }
            })?;
        verdict.accept(&options.accepted);
        Ok(verdict)
    }

    pub async fn migrate(
        &self,
        connection: &Connection,
        options: &Options,
        manner: &Manner,
    ) -> Result<Exit, Error> {
        let manifests = self.reading.manifests(&self.filename, connection)?;
        let cluster = connection.connect().await?;
        let mut running = Vec::new();
        for one in
            Manifests::by_namespace(&manifests, None, &cluster.namespace).iter().filter(|_| !manner.dry_run)
        {
            running.extend(earlier::under_way(&cluster.within(&one.namespace), one, !manner.no_wait).await?);
        }
        if !running.is_empty() {
            let runner = manner.local.then(|| local::runner(Vec::new()));
            match see_through(&cluster, running, runner, manner).await? {
                Exit::Success if !manner.no_wait => {}
                exit => return Ok(exit),
            }
            // The manifests may have changed since those were planned.
            let verdict = verdict(&cluster, &manifests, options).await?;
            let is_done = verdict.blockers.is_empty()
                && verdict.migrations().next().is_none()
                && verdict.cron_jobs.is_empty();
            return if is_done { conclude(manner) } else { carry_out(&cluster, &verdict, manner).await };
        }
        carry_out(&cluster, &verdict(&cluster, &manifests, options).await?, manner).await
    }
}

async fn relabel_cron_jobs(
    cluster: &Cluster,
    verdict: &Verdict,
    labels: fn(&Relabelling) -> Labels,
) -> Result<(), Error> {
    for one in &verdict.cron_jobs {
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

pub async fn carry_out(cluster: &Cluster, verdict: &Verdict, manner: &Manner) -> Result<Exit, Error> {
    let is_for_people = manner.output.is_none() && !manner.dry_run;
    if !verdict.blockers.is_empty() || is_for_people {
        let plan = render::preamble(verdict, is_for_people);
        if is_for_people { print(&format!("{plan}\n"))? } else { eprintln!("{plan}") }
    }
    if !verdict.blockers.is_empty() {
        return Ok(Exit::No);
    }
    if manner.dry_run {
        verdict.notes.iter().for_each(|note| eprintln!("note: {}", one_line(note)));
        manner
            .output
            .unwrap_or(Format::Yaml)
            .print_each(verdict.migrations().map(|migration| migration.json()))?;
        return Ok(Exit::Success);
    }
    // So that no refusal leaves half a release.
    for migration in verdict.migrations() {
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
    relabel_cron_jobs(cluster, verdict, Relabelling::additions).await?;
    let (runner, mut running) = (manner.local.then(|| local::runner(Vec::new())), Vec::new());
    for mut migration in verdict.migrations().cloned() {
        migration.set_annotation(keys::RUNNER, runner.as_ref().map(|runner| runner.lease()).as_deref());
        running.push(create(&cluster.within(migration.namespace()), &migration).await?);
    }
    let is_migrating = !running.is_empty() && !manner.no_wait;
    match see_through(cluster, running, runner, manner).await? {
        Exit::Success => relabel_cron_jobs(cluster, verdict, |one| one.change.set()).await?,
        exit => return Ok(exit),
    }
    if is_migrating { conclude(manner) } else { Ok(Exit::Success) }
}

fn conclude(manner: &Manner) -> Result<Exit, Error> {
    if manner.output.is_none() {
        print(&paint(AnsiColor::Green, "Migrated. The manifests can now be applied."))?;
    }
    Ok(Exit::Success)
}

async fn see_through(
    cluster: &Cluster,
    running: Vec<Object>,
    runner: Option<Runner>,
    manner: &Manner,
) -> Result<Exit, Error> {
    if manner.no_wait {
        match manner.output {
            Some(format) => format.print_list(&running)?,
            None => {
                running.iter().try_for_each(|m| print(&format!("selectormigration/{} created", m.name())))?
            }
        }
        return Ok(Exit::Success);
    }
    follow::until_done(cluster, running, runner, manner.output).await
}
