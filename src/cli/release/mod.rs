//! `plan -f` and `migrate -f`: a whole release at once.

mod earlier;
mod follow;
mod render;

use std::path::PathBuf;

use clap::builder::styling::AnsiColor;
use serde_json::Value;

pub use self::render::{markdown, text};
use super::output::{Format, paint, print};
use super::{Connection, Error, Exit, input, local};
use crate::api::{ExistingClaims, Spec, Status, keys};
use crate::controller::runner::Runner;
use crate::engine::cluster::{Cluster, Failure};
use crate::engine::{Driver, Halt, Outcome, Progress, View, Write};
use crate::object::Object;
use crate::release::{self, Manifests, Options, Verdict, offline};

pub const MAX_PARALLEL: u16 = 4;

#[derive(clap::Args)]
pub struct Files {
    /// A whole release in place of one workload: a file, a directory, or - for standard input
    #[arg(short, long, value_name = "FILE|DIR|-", conflicts_with_all = ["workload", "selector", "set", "remove", "strategy", "max_surge", "max_unavailable"])]
    pub filename: Vec<PathBuf>,
    /// Read subdirectories too
    #[arg(short = 'R', long, requires = "filename")]
    recursive: bool,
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
        Options { base, max_parallel: max_parallel.into(), existing_claims }
    }

    fn read(&self, paths: &[PathBuf]) -> Result<Vec<Value>, Error> {
        Ok(input::read(paths, self.recursive)
            .map_err(Error::Other)?
            .into_iter()
            .map(|manifest| manifest.json)
            .collect())
    }

    pub async fn plan(&self, connection: &Connection, options: &Options) -> Result<Verdict, Error> {
        let manifests = self.read(&self.filename)?;
        judge_all(&connection.connect().await?, manifests, options).await
    }

    pub fn plan_offline(
        &self,
        from: &[PathBuf],
        connection: &Connection,
        options: &Options,
    ) -> Result<Verdict, Error> {
        let (old, new) = (self.read(from)?, self.read(&self.filename)?);
        let all =
            Manifests::by_namespace(new, Some(old), connection.namespace.as_deref().unwrap_or("default"));
        all.iter().try_fold(Verdict::default(), |all, one| match offline::plan(one, options) {
            Ok(verdict) => Ok(all.and(verdict)),
            Err(Halt::Block(blocker)) => Err(Error::Other(blocker.message)),
            Err(other) => Err(Error::Other(format!("the plan can't be made without a cluster: {other:?}"))),
        })
    }

    pub async fn migrate(
        &self,
        connection: &Connection,
        options: &Options,
        manner: &Manner,
    ) -> Result<Exit, Error> {
        let manifests = self.read(&self.filename)?;
        let cluster = connection.connect().await?;
        let mut running = Vec::new();
        for one in Manifests::by_namespace(manifests.clone(), None, &cluster.namespace)
            .iter()
            .filter(|_| !manner.dry_run)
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
            let verdict = judge_all(&cluster, manifests, options).await?;
            let is_done = verdict.blockers.is_empty() && verdict.migrations().next().is_none();
            return if is_done { conclude(manner) } else { carry_out(&cluster, &verdict, manner).await };
        }
        carry_out(&cluster, &judge_all(&cluster, manifests, options).await?, manner).await
    }
}

async fn ask<T>(driver: &mut Driver, step: impl Fn(&View) -> Progress<T>) -> Result<T, Error> {
    match driver.ask(step).await? {
        Outcome::Done(answer) => Ok(answer),
        Outcome::Blocked(blocker) | Outcome::Refused(blocker) => Err(Error::Other(blocker.message)),
        Outcome::Waiting(what, _) | Outcome::Spinning(what) => {
            Err(Error::Other(format!("there is no {what}")))
        }
    }
}

pub async fn judge(cluster: &Cluster, manifests: &Manifests, options: &Options) -> Result<Verdict, Error> {
    let mut driver = Driver::new(cluster);
    let mut verdict = ask(&mut driver, |view| release::judge(view, manifests, options)).await?;
    let mut assessments = Vec::new();
    for workload in &verdict.workloads {
        assessments.push(ask(&mut driver, |view| release::preflight(view, workload)).await?);
    }
    verdict.take_in(assessments);
    Ok(verdict)
}

pub async fn judge_all(
    cluster: &Cluster,
    manifests: Vec<Value>,
    options: &Options,
) -> Result<Verdict, Error> {
    let mut verdict = Verdict::default();
    for one in Manifests::by_namespace(manifests, None, &cluster.namespace) {
        verdict = verdict.and(judge(&cluster.within(&one.namespace), &one, options).await?);
    }
    Ok(verdict)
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
    let (runner, mut running) = (manner.local.then(|| local::runner(Vec::new())), Vec::new());
    for mut migration in verdict.migrations().cloned() {
        migration.set_annotation(keys::RUNNER, runner.as_ref().map(|runner| runner.lease()).as_deref());
        running.push(create(&cluster.within(migration.namespace()), &migration).await?);
    }
    let is_migrating = !running.is_empty() && !manner.no_wait;
    match see_through(cluster, running, runner, manner).await? {
        Exit::Success if is_migrating => conclude(manner),
        exit => Ok(exit),
    }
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
