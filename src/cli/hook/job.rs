//! `reselect helm-hook`: what the hook's Job runs.

use futures::FutureExt;
use serde_json::json;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::history::History;
use super::revision::Revision;
use super::{own_objects, tidy};
use crate::api::{Spec, Status, keys};
use crate::cli::output::{one_line, print};
use crate::cli::release::{self, MAX_PARALLEL, Manner, claims};
use crate::cli::{Connection, Error, Exit, rights};
use crate::dependents::kinds::installed;
use crate::engine::cluster::{Cluster, Failure};
use crate::engine::{Propagation, Store, Write};
use crate::object::Object;
use crate::release::revisions::{changes_an_immutable_field, dropped};
use crate::release::{Manifest, Named, Options, Verdict, Workload};

/// Helm gives a hook five minutes, and going back has to fit in those too.
const PROGRESS_DEADLINE_SECONDS: i32 = 120;
/// For the migrations of a Job that is killed before it removes them.
const TTL_SECONDS: i32 = 600;
const IN_HELMS_WORDS: &str = "With Helm, --accept KIND/NAME is --set 'reselect.accept={KIND/NAME}', and --set reselect.enabled=false upgrades with no migration.";
const IN_A_ROLLBACK: &str = "Helm may leave the release as pending-rollback, which the next rollback ends. `helm rollback --no-hooks` goes back with no migration.";

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    release: String,
    /// The upgrade that the hook was rendered for
    #[arg(long)]
    revision: u32,
    #[arg(long, value_name = "REVISION")]
    rollback_to: Option<u32>,
    /// The revision that Helm was making when this Job was started by another
    #[arg(long, value_name = "REVISION")]
    tidy_after: Option<u32>,
    #[arg(long)]
    pod: String,
    #[arg(long, value_name = "KIND/NAME")]
    accept: Vec<Named>,
}

struct Job {
    args: Args,
    cluster: Cluster,
    /// All that it has created or followed.
    migrations: Vec<Object>,
    termination: Signal,
}

/// Why the upgrade has to fail.
type Objection = Option<String>;

fn unless_stopped(exit: Exit) -> Result<Exit, Error> {
    if exit == Exit::Interrupted {
        Err(Error::Other("the Job was stopped; the next one goes on".into()))
    } else {
        Ok(exit)
    }
}

impl Job {
    fn history(&self) -> History<'_> {
        History { cluster: &self.cluster, release: &self.args.release, own: self.args.revision, last: None }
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
        for migration in verdict.workloads.iter_mut().filter_map(|workload| workload.migration.as_mut()) {
            migration.set_annotation(keys::HOOK, Some(&self.args.release));
        }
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

    async fn missing_rights(&self, verdict: &Verdict) -> Result<Objection, Failure> {
        for migration in verdict.migrations() {
            let workload = Spec::read(migration).unwrap_or_default().workload_ref;
            if !rights::lacking(&self.cluster, rights::for_workload(workload.kind)).await?.is_empty() {
                return Ok(Some(format!(
                    "The hook lacks the rights to migrate {workload}. Someone who may write ControllerRevisions can add --set 'reselect.kinds={{{:?}}}'.",
                    workload.kind
                )));
            }
        }
        Ok(None)
    }

    async fn objection(&self, verdict: &Verdict, wanted: &[Manifest]) -> Result<Objection, Error> {
        let lack = self.unseen_kind(wanted).await?.or(self.missing_rights(verdict).await?);
        let Some(blocker) = verdict.blockers.first().filter(|_| lack.is_none()) else { return Ok(lack) };
        print(&release::preamble(verdict, true))?;
        Ok(Some(blocker.message.clone()))
    }

    /// Finishes what an earlier Job began for these manifests, and aborts what it began for others.
    async fn settle_earlier(&mut self, wanted: &[Manifest]) -> Result<Exit, Error> {
        let earlier = release::finish_earlier(&self.cluster, wanted, &Manner::default()).await?;
        self.migrations.extend(earlier.migrations);
        if unless_stopped(earlier.exit)? != Exit::Success {
            return Ok(earlier.exit);
        }
        let left = self.cluster.migrations().await?.into_iter();
        self.migrations.extend(left.filter(|one| one.annotation(keys::HOOK) == Some(&self.args.release)));
        unless_stopped(release::abort(&self.cluster, &self.migrations, &Manner::default()).await?)
    }

    async fn migrate(&mut self, verdict: &Verdict) -> Result<Exit, Error> {
        if self.termination.recv().now_or_never().is_some() {
            return unless_stopped(Exit::Interrupted);
        }
        self.migrations.extend(verdict.migrations().cloned());
        unless_stopped(release::carry_out(&self.cluster, verdict, &Manner::default()).await?.exit)
    }

    /// The first of our migrations that says why it can't go on.
    async fn stall(&self) -> Result<String, Failure> {
        for known in &self.migrations {
            let live = self.cluster.within(known.namespace()).get(known.kind, known.name()).await?;
            if let Some(stall) = live.as_ref().map(Status::from).as_ref().and_then(|status| status.stalled())
            {
                return Ok(stall.message.clone());
            }
        }
        Ok("A migration was stopped.".into())
    }

    /// Helm will change nothing, so nothing may stay changed.
    async fn take_back(
        &mut self,
        present: Option<&[Manifest]>,
        wanted: &[Manifest],
    ) -> Result<Objection, Error> {
        let stall = self.stall().await?;
        let aborted =
            unless_stopped(release::abort(&self.cluster, &self.migrations, &Manner::default()).await?)?;
        let is_back = match present.filter(|_| aborted == Exit::Success) {
            Some(present) => {
                print("\nThe workloads go back to the revision that is running.\n")?;
                let back = self.plan(Some(wanted), present, true).await?;
                self.migrate(&back).await? == Exit::Success
            }
            None => false,
        };
        if let Some(present) = present.filter(|_| is_back) {
            self.history().close_ways_back(present).await.ok();
        }
        Ok(Some(match is_back {
            true => stall,
            false => format!(
                "The pods keep serving, but workloads may be half migrated. Cure this, and then run Helm again or `reselect resume --all -n {}`: {stall}",
                self.cluster.namespace
            ),
        }))
    }

    async fn play(&mut self, target: &Revision) -> Result<Objection, Error> {
        let goes_back = self.args.rollback_to.is_some();
        let running = if goes_back { None } else { self.history().running().await? };
        let (present, wanted) = (running.as_ref().map(Revision::manifests).transpose()?, target.manifests()?);
        let present = present.as_deref();
        if self.settle_earlier(&wanted).await? != Exit::Success {
            return self.take_back(present, &wanted).await;
        }
        let left = self.history().left(target, running.as_ref()).await?;
        let of_the_left = left.as_ref().map(Revision::manifests).transpose()?;
        let earlier = present.into_iter().chain(of_the_left.as_deref());
        let would_be_refused = earlier.map(|earlier| changes_an_immutable_field(earlier, &wanted)).max();
        let verdict = match self.plan(present, &wanted, goes_back).await {
            Ok(verdict) if verdict.moves_anything() || would_be_refused == Some(true) => verdict,
            Ok(_) => return print("Nothing to migrate.").map(|()| None),
            Err(why) if would_be_refused == Some(false) && !goes_back => {
                return print(&one_line(&format!("No selector changes, and there is no plan: {why}")))
                    .map(|()| None);
            }
            Err(why) => return Err(why),
        };
        // Somebody may have migrated or deleted the workloads already, and then only the way back is missing.
        let differs = |one: &Workload| {
            one.old_selector.as_ref().zip(one.new_selector.as_ref()).is_some_and(|(old, new)| old != new)
        };
        let is_needed = verdict.moves_anything() || verdict.workloads.iter().any(differs);
        if is_needed && let Some(objection) = self.objection(&verdict, &wanted).await? {
            return Ok(Some(objection));
        }
        self.history().open_ways_back(target, &wanted).await?;
        if is_needed && self.migrate(&verdict).await? != Exit::Success {
            return self.take_back(present, &wanted).await;
        }
        if let Some(left) = left {
            self.history().freeze(left.number, &wanted).await?;
        }
        Ok(None)
    }

    async fn close_ways_back(&self, target: &Revision) -> Result<(), Error> {
        if self.history().close_ways_back(&target.manifests()?).await? && target.is_pending() {
            own_objects::start_to_tidy(&self.cluster, &self.args.release, target.number).await?;
        }
        Ok(())
    }

    async fn remove_finished_migrations(&self) -> Result<(), Failure> {
        for known in &self.migrations {
            let cluster = self.cluster.within(known.namespace());
            let live = cluster.get(known.kind, known.name()).await?;
            if let Some(live) = live.filter(|live| Status::from(live).is_finished()) {
                cluster.write(&Write::delete(&live, Propagation::Background)).await?;
            }
        }
        Ok(())
    }
}

pub async fn run(args: Args, connection: &Connection) -> Result<Exit, Error> {
    let (cluster, termination) =
        (connection.reach().await?.using(Store::ConfigMaps), signal(SignalKind::terminate())?);
    let mut job = Job { args, cluster, migrations: Vec::new(), termination };
    if let Some(revision) = job.args.tidy_after {
        return tidy::run(job.history(), revision).await;
    }
    let target = job.history().wanted(job.args.rollback_to).await;
    if let Err(why) = own_objects::own_the_rights(&job.cluster, &job.args.release, &job.args.pod).await {
        print(&one_line(&format!("The hook's rights stay until the next upgrade: {why}")))?;
    }
    let Some(target) = target? else { return Ok(Exit::Success) };
    let objection = job.play(&target).await;
    job.remove_finished_migrations().await.ok();
    let Some(objection) = objection? else {
        // The workloads have moved, so Helm has to go on whatever becomes of this.
        if let Err(why) = job.close_ways_back(&target).await {
            print(&one_line(&format!("The rollback hook stays on revisions that don't need it: {why}")))?;
        }
        return Ok(Exit::Success);
    };
    let advice = if job.args.rollback_to.is_some() { IN_A_ROLLBACK } else { IN_HELMS_WORDS };
    print(&format!("\nHelm is stopped before it applies anything. {}\n{advice}", one_line(&objection)))?;
    own_objects::publish(&job.cluster, &job.args.release, &objection).await.ok();
    Ok(Exit::No)
}
