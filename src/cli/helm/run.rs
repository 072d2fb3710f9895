//! The order of an upgrade and of a rollback.

use std::time::Duration;

use clap::builder::styling::AnsiColor;
use tokio::time::{Instant, sleep_until};

use super::program::{Entry, Helm};
use super::repair;
use super::words::Words;
use crate::cli::output::{self, Format, one_line, paint, print};
use crate::cli::release::{self, Manner, counted};
use crate::cli::{Error, Exit, stores};
use crate::engine::cluster::Cluster;
use crate::object::Object;
use crate::release::revisions::{changes_a_workload, differing_selector, dropped};
use crate::release::{Manifest, Options, Verdict};

const ATOMIC: [&str; 2] = ["atomic", "rollback-on-failure"];
/// The flags of an upgrade that also hold for the rollback after its failure.
const FOR_THE_WAY_BACK: [&str; 11] = [
    "debug",
    "force",
    "force-conflicts",
    "force-replace",
    "history-max",
    "no-hooks",
    "recreate-pods",
    "server-side",
    "timeout",
    "wait",
    "wait-for-jobs",
];
/// So that a selector with the time in it shows too.
const BETWEEN_RENDERS: Duration = Duration::from_secs(1);

pub struct Run {
    pub helm: Helm,
    pub cluster: Cluster,
    pub options: Options,
    pub manner: Manner,
    /// Those that are complete.
    pub migrations: Vec<Object>,
}

/// Leaves a command early with its exit code, unless that is success.
macro_rules! go_on {
    ($exit:expr) => {
        match $exit {
            Exit::Success => {}
            exit => return Ok(exit),
        }
    };
}

fn exit_of(has_succeeded: bool) -> Exit {
    if has_succeeded { Exit::Success } else { Exit::No }
}

impl Run {
    fn is_dry_run(&self) -> bool {
        self.helm.words.is_on("dry-run")
    }

    fn command_for(&self, revision: u32) -> String {
        one_line(&format!(
            "`reselect helm rollback {} {revision} -n {}`",
            self.helm.release, self.cluster.namespace
        ))
    }

    async fn finish_earlier(&mut self, manifests: &[Manifest]) -> Result<Exit, Error> {
        if self.is_dry_run() {
            return Ok(Exit::Success);
        }
        self.cluster = stores::resuming(&self.cluster, manifests).await?;
        let carried = release::finish_earlier(&self.cluster, manifests, &self.manner).await?;
        self.migrations.extend(carried.migrations.into_iter().filter(|_| carried.exit == Exit::Success));
        Ok(carried.exit)
    }

    /// Helm removes what `present` has and `wanted` lacks.
    async fn plan(&mut self, present: &[Manifest], wanted: &[Manifest]) -> Result<Verdict, Error> {
        self.options.dropped = Some(dropped(present, wanted, &self.cluster.namespace));
        release::verdict(&self.cluster, wanted, &self.options).await
    }

    /// All that a dry run does.
    fn show(&self, verdict: &Verdict) -> Result<Exit, Error> {
        output::reserve_stdout(false);
        match (self.helm.words.value("output"), verdict.migrations().count()) {
            (Some("json"), _) => Format::Json.print(&release::json(verdict))?,
            (Some("yaml"), _) => Format::Yaml.print(&release::json(verdict))?,
            (_, count @ 1..) if verdict.blockers.is_empty() => {
                let news = format!(
                    "Without --dry-run, this migrates {} in place and then runs Helm.",
                    counted(count, "workload")
                );
                print(&format!("{}\n\n{}", release::preamble(verdict, true), paint(AnsiColor::Green, &news)))?
            }
            _ => print(&release::preamble(verdict, true))?,
        }
        Ok(exit_of(verdict.blockers.is_empty()))
    }

    async fn migrate(&mut self, verdict: &Verdict) -> Result<Exit, Error> {
        let carried = release::carry_out(&self.cluster, verdict, &self.manner).await?;
        if carried.exit == Exit::Success && !carried.migrations.is_empty() {
            print(&format!("{}\n", paint(AnsiColor::Green, "Migrated.")))?;
            self.migrations.extend(carried.migrations);
        }
        Ok(carried.exit)
    }

    pub async fn upgrade(&mut self) -> Result<Exit, Error> {
        let mut history = self.helm.history().await?;
        if history.first().is_some_and(|last| last.status == "uninstalled") {
            history.clear();
        }
        if history.is_empty() && !self.is_dry_run() && !self.helm.words.is_on("take-ownership") {
            return self.helm.run(&self.helm.words).await.map(exit_of);
        }
        repair::restore_services(&self.helm, &self.cluster, &history, self.is_dry_run()).await?;
        let (wanted, rendered) = (self.helm.render().await?, Instant::now());
        let with_status = |status: &str| history.iter().find(|entry| entry.status == status);
        let present = match with_status("deployed").or(history.first()) {
            Some(entry) => self.helm.manifests(entry.revision).await?,
            None => Vec::new(),
        };
        go_on!(self.finish_earlier(&wanted).await?);
        let verdict = self.plan(&present, &wanted).await?;
        if verdict.moves_anything() || !verdict.blockers.is_empty() {
            sleep_until(rendered + BETWEEN_RENDERS).await;
            go_on!(self.compare_with_a_new_render(&wanted).await?);
        }
        if self.is_dry_run() {
            return self.show(&verdict);
        }
        let good = with_status("deployed").or(with_status("superseded")).map(|entry| entry.revision);
        let mut way_back = good.zip(history.first()).filter(|_| verdict.blockers.is_empty());
        if let Some((good, _)) = way_back.filter(|_| !verdict.moves_anything()) {
            // An earlier run may have migrated the workloads. If not, Helm's own rollback works.
            let is_needed = changes_a_workload(&self.helm.manifests(good).await?, &wanted);
            way_back = way_back.filter(|_| is_needed);
        }
        let Some((good, last)) = way_back else {
            return self.migrate_and_run(&verdict, &wanted, &self.helm.words.clone()).await;
        };
        let is_atomic = ATOMIC.iter().any(|flag| self.helm.words.is_on(flag));
        let mut words = self.helm.words.without(&ATOMIC);
        if is_atomic && !words.is_on("wait") {
            words = words.without(&["wait"]).with("wait", None);
        }
        match self.migrate_and_run(&verdict, &wanted, &words).await? {
            Exit::No if is_atomic => {}
            Exit::No => {
                let way_back = self.command_for(good);
                eprintln!(
                    "The upgrade failed, and workloads may have their new selectors. Run this command again, or go back with {way_back}."
                );
                return Ok(Exit::No);
            }
            exit => return Ok(exit),
        }
        print(&format!("\nThe upgrade failed, so the release goes back to revision {good}.\n"))?;
        let begun = Vec::from_iter(verdict.migrations().cloned());
        let back = match release::abort(&self.cluster, &begun, &self.manner).await {
            Ok(Exit::Success) => self.go_back(last, good, wanted, &words).await,
            stopped => stopped,
        };
        match back {
            Ok(Exit::Success) => {
                eprintln!("The upgrade failed, and has been rolled back to revision {good}.")
            }
            _ => eprintln!(
                "The upgrade failed, and is not rolled back. Finish that with {}.",
                self.command_for(good)
            ),
        }
        back.map(|exit| exit.max(Exit::No))
    }

    async fn compare_with_a_new_render(&self, planned: &[Manifest]) -> Result<Exit, Error> {
        let Some(selector) = differing_selector(planned, &self.helm.render().await?) else {
            return Ok(Exit::Success);
        };
        let why = format!(
            "Not safe: {selector} differs between two renders of the chart, so no migration can match what Helm will send. Keep random values and the time out of that selector and the object's name, and pass --version for a chart that may change."
        );
        print(&paint(AnsiColor::Red, &one_line(&why))).map(|()| Exit::No)
    }

    async fn migrate_and_run(
        &mut self,
        verdict: &Verdict,
        planned: &[Manifest],
        words: &Words,
    ) -> Result<Exit, Error> {
        go_on!(self.migrate(verdict).await?);
        if verdict.moves_anything() {
            // The chart may look up what has just been migrated, or have a new version by now.
            match self.compare_with_a_new_render(planned).await {
                Err(Error::Helm(said)) => {
                    eprint!("{said}");
                    return Ok(Exit::No);
                }
                compared => go_on!(compared?),
            }
        }
        self.helm.run(words).await.map(exit_of)
    }

    /// `last` is the latest revision before the upgrade, and `failed` what the upgrade was to send.
    async fn go_back(
        &mut self,
        last: &Entry,
        good: u32,
        failed: Vec<Manifest>,
        upgrade: &Words,
    ) -> Result<Exit, Error> {
        let history = self.helm.history().await?;
        let recorded = history.first().filter(|latest| latest.revision != last.revision);
        let present = match recorded {
            Some(latest) if latest.has_failed() => self.helm.manifests(latest.revision).await?,
            Some(Entry { revision, status, .. }) => {
                eprintln!(
                    "Revision {revision} is {status}, so it may be somebody else's, and is left alone."
                );
                return Ok(Exit::No);
            }
            None => failed,
        };
        let wanted = self.helm.manifests(good).await?;
        self.options.mends_take_overs = true;
        let mut verdict = self.plan(&present, &wanted).await?;
        verdict.accept_what_stalls_nothing();
        go_on!(self.migrate(&verdict).await?);
        if recorded.is_none() {
            return Ok(Exit::Success);
        }
        self.run_rollback(&upgrade.other(&[], &FOR_THE_WAY_BACK), good, [&present, &wanted]).await
    }

    /// `revision` is 0 for the one before the latest, as with Helm.
    pub async fn rollback(&mut self, revision: u32) -> Result<Exit, Error> {
        let history = self.helm.history().await?;
        repair::restore_services(&self.helm, &self.cluster, &history, self.is_dry_run()).await?;
        // Helm has its say on the release, the revision and the flags before anything moves.
        self.helm.ask(&self.helm.words.without(&["dry-run"]).with("dry-run", None)).await?;
        let latest = history.first().map_or(0, |entry| entry.revision);
        let revision = if revision == 0 { latest.saturating_sub(1) } else { revision };
        let (present, wanted) = (self.helm.manifests(latest).await?, self.helm.manifests(revision).await?);
        go_on!(self.finish_earlier(&wanted).await?);
        self.options.mends_take_overs = true;
        let verdict = self.plan(&present, &wanted).await?;
        if self.is_dry_run() {
            return self.show(&verdict);
        }
        go_on!(self.migrate(&verdict).await?);
        self.run_rollback(&self.helm.words, revision, [&present, &wanted]).await
    }

    /// Before 4.2, Helm won't roll back onto an object that exists and that the latest revision lacks, such as a
    /// Deployment that has its old name again. The failed try becomes the latest revision, so a second one passes,
    /// but no longer knows which objects and fields to remove.
    async fn run_rollback(
        &self,
        flags: &Words,
        revision: u32,
        [present, wanted]: [&[Manifest]; 2],
    ) -> Result<Exit, Error> {
        let to = |revision: u32| Words {
            positional: vec!["rollback".into(), self.helm.release.clone(), revision.to_string()],
            ..flags.clone()
        };
        if self.helm.run(&to(revision)).await? {
            return Ok(Exit::Success);
        }
        let has_met_a_stranger =
            |last: &Entry| last.has_failed() && last.description.contains(" with the name ");
        let Some(first_try) = self.helm.history().await?.into_iter().next().filter(has_met_a_stranger) else {
            return Ok(Exit::No);
        };
        print(
            "This version of Helm needs a second try to take over an object that the latest revision lacks.",
        )?;
        for manifest in
            wanted.iter().filter(|manifest| present.iter().all(|later| later.json != manifest.json))
        {
            repair::revert(&self.helm, &self.cluster, manifest).await?;
        }
        // The first try may have pushed the revision itself out of the history.
        let exit = exit_of(self.helm.run(&to(first_try.revision)).await?);
        let gone = dropped(present, wanted, &self.cluster.namespace);
        for manifest in present.iter().filter(|_| exit == Exit::Success) {
            if gone.contains(&(manifest.namespace(&self.cluster.namespace).into(), manifest.title())) {
                repair::prune(&self.helm, &self.cluster, manifest).await?;
            }
        }
        Ok(exit)
    }
}
