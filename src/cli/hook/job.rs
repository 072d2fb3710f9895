//! `reselect helm-hook`: what the hook's Job runs.

use std::time::Duration;

use k8s_openapi::api::core::v1::Event;
use kube::Api;
use serde_json::json;
use tokio::time::Instant;

use super::REVISIONS;
use super::revision::{Revision, may_pass};
use crate::api::Spec;
use crate::cli::output::{one_line, print};
use crate::cli::release::{self, MAX_PARALLEL, Manner, claims};
use crate::cli::{Connection, Error, Exit};
use crate::dependents::kinds::installed;
use crate::engine::cluster::{Cluster, Failure, timed};
use crate::engine::{Propagation, Store, Write, clock, pause};
use crate::object::Object;
use crate::release::revisions::{changes_a_workload, dropped};
use crate::release::{Manifest, Named, Options, Verdict};

const TIME_TO_REACH_THE_RELEASE: Duration = Duration::from_secs(20);
/// Helm gives a hook five minutes, and going back has to fit in those too.
const PROGRESS_DEADLINE_SECONDS: i32 = 120;
/// For the migrations of a Job that is killed before it removes them.
const TTL_SECONDS: i32 = 600;
const LONGEST_EVENT: usize = 1000;
const IN_HELMS_WORDS: &str = "With Helm, --accept KIND/NAME is --set 'reselect.accept={KIND/NAME}', and --set reselect.enabled=false upgrades with no migration.";

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    release: String,
    /// The one that Helm is about to apply
    #[arg(long)]
    revision: u32,
    #[arg(long)]
    rollback: bool,
    #[arg(long, value_name = "KIND/NAME")]
    accept: Vec<Named>,
}

struct Job {
    args: Args,
    cluster: Cluster,
    /// All that it has created or followed.
    migrations: Vec<Object>,
}

/// Why the upgrade has to fail.
type Objection = Option<String>;

impl Job {
    /// `None` where Helm has stored no such release that we can reach. The upgrade then goes as it would with no hook.
    async fn wanted(&self) -> Result<Option<Revision>, Error> {
        let (Args { release, revision, rollback, .. }, began) = (&self.args, Instant::now());
        let why = loop {
            match Revision::read(&self.cluster, release, *revision).await {
                Ok(Some(found)) if *rollback || found.status() == "pending-upgrade" => {
                    return Ok(Some(found));
                }
                Ok(_) => break "no Secret or ConfigMap has it as pending".into(),
                Err(why) if may_pass(&why) && began.elapsed() < TIME_TO_REACH_THE_RELEASE => {
                    pause(began).await
                }
                Err(why) => break why.to_string(),
            }
        };
        print(&one_line(&format!(
            "Nothing is migrated, because revision {revision} of {release} can't be read: {why}."
        )))?;
        Ok(None)
    }

    /// The latest that has not failed.
    async fn running(&self) -> Result<Option<Revision>, Error> {
        for number in (1..self.args.revision).rev().take(REVISIONS as usize - 1) {
            let found = Revision::read(&self.cluster, &self.args.release, number).await?;
            if found.as_ref().is_some_and(|found| ["deployed", "superseded"].contains(&found.status())) {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// With no `present`, Helm's marks tell what the release removes.
    async fn plan(
        &self,
        present: Option<&[Manifest]>,
        wanted: &[Manifest],
        goes_back: bool,
    ) -> Result<Verdict, Error> {
        let base = Spec {
            progress_deadline_seconds: PROGRESS_DEADLINE_SECONDS,
            ttl_seconds_after_finished: Some(TTL_SECONDS),
            ..Spec::of(Default::default(), "")
        };
        let options = Options {
            accepted: self.args.accept.clone(),
            dropped: present.map(|present| dropped(present, wanted, &self.cluster.namespace)),
            mends_take_overs: goes_back,
            ..Options::new(base, MAX_PARALLEL.into(), claims(false))
        };
        let mut verdict = release::verdict(&self.cluster, wanted, &options).await?;
        if goes_back {
            verdict.accept_what_stalls_nothing();
        }
        Ok(verdict)
    }

    /// A kind that the release itself has, and that selects pods, must not go unseen.
    async fn unseen_kind(&self, wanted: &[Manifest]) -> Result<Objection, Failure> {
        for known in installed::kinds(&*self.cluster.directory().await?) {
            let is_in_the_release = wanted.iter().any(|manifest| manifest.is_of(known.kind));
            if is_in_the_release && known.matters() && !self.cluster.may_list(known.kind).await? {
                let rule = json!({"apiGroups": [known.kind.group()], "resources": [known.kind.plural()], "verbs": ["get", "list", "watch", "patch"]});
                return Ok(Some(format!(
                    "The release has {}, which may select the pods, and the hook may not read them. Add {rule} to the value reselect.rules.",
                    known.kind.resource()
                )));
            }
        }
        Ok(None)
    }

    async fn migrate(&mut self, verdict: &Verdict) -> Result<Exit, Error> {
        self.migrations.extend(verdict.migrations().cloned());
        Ok(release::carry_out(&self.cluster, verdict, &Manner::default()).await?.exit)
    }

    /// The first of our migrations that says why it can't go on.
    async fn stall(&self) -> Result<String, Failure> {
        for known in &self.migrations {
            let live = self.cluster.within(known.namespace()).get(known.kind, known.name()).await?;
            if let Some(stall) =
                live.as_ref().map(crate::api::Status::from).as_ref().and_then(|status| status.stalled())
            {
                return Ok(stall.message.clone());
            }
        }
        Ok("A migration was stopped.".into())
    }

    async fn play(&mut self, upgrade: &Revision) -> Result<Objection, Error> {
        let running = if self.args.rollback { None } else { self.running().await? };
        let (present, wanted) =
            (running.as_ref().map(Revision::manifests).transpose()?, upgrade.manifests()?);
        let earlier = release::finish_earlier(&self.cluster, &wanted, &Manner::default()).await?;
        self.migrations.extend(earlier.migrations);
        let verdict = self.plan(present.as_deref(), &wanted, self.args.rollback).await?;
        let is_changed = present.as_ref().is_some_and(|present| changes_a_workload(present, &wanted));
        if earlier.exit == Exit::Success && !is_changed && !verdict.moves_anything() {
            return print("Nothing to migrate.").map(|()| None);
        }
        if let Some(objection) = self.unseen_kind(&wanted).await? {
            return Ok(Some(objection));
        }
        let way_back = running.filter(|_| is_changed).map(|one| one.way_back(upgrade)).transpose()?.flatten();
        if let Some(write) = &way_back {
            self.cluster.request(write, true).await?;
        }
        let exit = if earlier.exit == Exit::Success { self.migrate(&verdict).await? } else { earlier.exit };
        let objection = match (exit, verdict.blockers.first()) {
            (Exit::Success, _) => {
                if let Some(write) = &way_back {
                    self.cluster.write(write).await?;
                }
                return Ok(None);
            }
            (Exit::Interrupted, _) => {
                return Err(Error::Other("the Job was stopped; its next pod goes on".into()));
            }
            (_, Some(blocker)) if earlier.exit == Exit::Success => return Ok(Some(blocker.message.clone())),
            _ => self.stall().await?,
        };
        // Helm will change nothing, so nothing may stay changed.
        release::abort(&self.cluster, &self.migrations, &Manner::default()).await?;
        if let Some(present) = &present {
            print("\nThe workloads go back to the revision that is running.\n")?;
            let back = self.plan(Some(&wanted), present, true).await?;
            self.migrate(&back).await?;
        }
        Ok(Some(objection))
    }

    async fn remove_finished_migrations(&self) -> Result<(), Failure> {
        for known in &self.migrations {
            let cluster = self.cluster.within(known.namespace());
            let live = cluster.get(known.kind, known.name()).await?;
            if let Some(live) = live.filter(|live| crate::api::Status::from(live).is_finished()) {
                cluster.write(&Write::delete(&live, Propagation::Background)).await?;
            }
        }
        Ok(())
    }

    /// Before 3.18, Helm shows nothing of a failed hook's log.
    async fn publish(&self, objection: &str) -> Result<(), Failure> {
        let (name, now) = (
            format!("{}-reselect", self.args.release.replace('.', "-")),
            crate::api::stored_time(clock::now()),
        );
        let event: Event = serde_json::from_value(json!({
            "metadata": {"generateName": format!("{name}.")},
            "involvedObject": {"apiVersion": "batch/v1", "kind": "Job", "namespace": self.cluster.namespace, "name": name},
            "type": "Warning", "reason": "UpgradeBlocked", "firstTimestamp": now, "lastTimestamp": now,
            "message": objection.get(..objection.floor_char_boundary(LONGEST_EVENT)),
        }))?;
        let events = Api::namespaced(self.cluster.client.clone(), &self.cluster.namespace);
        timed(events.create(&Default::default(), &event)).await.map(drop)
    }
}

pub async fn run(args: Args, connection: &Connection) -> Result<Exit, Error> {
    let mut job =
        Job { args, cluster: connection.reach().await?.using(Store::ConfigMaps), migrations: Vec::new() };
    let Some(upgrade) = job.wanted().await? else { return Ok(Exit::Success) };
    let objection = job.play(&upgrade).await;
    job.remove_finished_migrations().await.ok();
    let Some(objection) = objection? else { return Ok(Exit::Success) };
    print(&format!(
        "\nHelm is stopped before it changes anything: {}\n{IN_HELMS_WORDS}",
        one_line(&objection)
    ))?;
    job.publish(&objection).await.ok();
    Ok(Exit::No)
}
