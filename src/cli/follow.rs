//! Follows a migration to its end: bars on a terminal, a line for each change in a pipe.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::time::Duration;

use clap::builder::styling::AnsiColor;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::time::Instant;

use super::output::{Format, one_line, paint, print};
use super::vigil::Vigil;
use super::{Error, Exit, PATIENCE, local};
use crate::api::{COMPLETE, Phase, Spec, Status};
use crate::controller::runner::Runner;
use crate::dependents::kinds::selector_of;
use crate::engine::Store;
use crate::engine::cluster::{Cluster, Failure};
use crate::labels::Selector;
use crate::object::{Kind, Object};

const RETRY: Duration = Duration::from_secs(1);

pub struct Following<'a> {
    pub cluster: &'a Cluster,
    pub name: &'a str,
    pub output: Option<Format>,
}

/// One reading of a migration.
#[derive(Clone, Default, PartialEq)]
struct Reading {
    old: i64,
    new: i64,
    wanted: i64,
    endpoints: Option<i64>,
    message: String,
}

enum Display {
    Bars([ProgressBar; 4]),
    Lines,
    Nothing,
}

impl Display {
    fn new(silent: bool) -> Self {
        if silent || !std::io::stdout().is_terminal() {
            return if silent { Self::Nothing } else { Self::Lines };
        }
        let group = MultiProgress::with_draw_target(ProgressDrawTarget::stdout());
        let bars = [
            "old pods  {bar:30.yellow} {pos}",
            "new pods  {bar:30.green} {pos}/{len}",
            "endpoints {bar:30.cyan} {msg}",
            "{wide_msg}",
        ];
        Self::Bars(bars.map(|template| {
            let style =
                ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
            group.add(ProgressBar::new(0).with_style(style).with_finish(indicatif::ProgressFinish::Abandon))
        }))
    }

    fn show(&self, reading: &Reading) -> Result<(), Error> {
        let Reading { old, new, wanted, endpoints, message } = reading;
        match self {
            Self::Bars([old_bar, new_bar, endpoints_bar, line]) => {
                for (bar, count) in
                    [(old_bar, *old), (new_bar, *new), (endpoints_bar, endpoints.unwrap_or_default())]
                {
                    bar.set_length(wanted.unsigned_abs());
                    bar.set_position(count.unsigned_abs());
                }
                endpoints_bar
                    .set_message(endpoints.map_or("no Service".into(), |ready| format!("{ready} ready")));
                line.set_message(message.clone());
                Ok(())
            }
            Self::Lines => {
                let endpoints = endpoints.map(|ready| format!("  endpoints {ready}")).unwrap_or_default();
                print(&format!("old {old}  new {new}/{wanted}{endpoints}  {message}"))
            }
            Self::Nothing => Ok(()),
        }
    }
}

/// Says who goes on with the migrations once this command has ended. `again` is a command that does.
pub fn what_next(store: Store, is_local: bool, again: &str) -> String {
    match (store, is_local) {
        (Store::ConfigMaps, _) => {
            format!("The pods keep serving, and nothing goes on by itself. Finish with {again}.")
        }
        (_, true) => format!("The pods keep serving. Unless an operator is running, finish with {again}."),
        (_, false) => format!("The pods keep serving, and the migration goes on. Follow it with {again}."),
    }
}

impl Following<'_> {
    pub async fn until_done(&self, runner: Option<Runner>) -> Result<Exit, Error> {
        let (migration, is_local) = (self.read().await?, runner.is_some());
        let all = if is_local { self.with_siblings(migration).await? } else { vec![migration] };
        let exit = local::attend(self.cluster, &all, runner.as_ref(), self.watch(is_local)).await?;
        if exit.is_none() {
            let has_ended = self.read().await.is_ok_and(|now| Status::from(&now).is_finished());
            let next = what_next(self.cluster.store, is_local, &self.command_to_go_on(is_local));
            eprintln!("\n{}", if has_ended { "The migration has ended meanwhile." } else { &next });
        }
        Ok(exit.unwrap_or(Exit::Interrupted))
    }

    /// The members of a release wait for each other, so none can run alone.
    async fn with_siblings(&self, migration: Object) -> Result<Vec<Object>, Failure> {
        let release = migration.text("/spec/release/id");
        if release.is_empty() || migration.text("/spec/mode") != "Run" {
            return Ok(vec![migration]);
        }
        let all = self.cluster.migrations().await?;
        Ok(all.into_iter().filter(|member| member.text("/spec/release/id") == release).collect())
    }

    fn command_to_go_on(&self, is_local: bool) -> String {
        let target = format!("{} -n {}", self.name, self.cluster.namespace);
        match (self.cluster.store, is_local) {
            (Store::ConfigMaps, _) => format!("`reselect resume {target}`"),
            (_, true) => format!("`reselect resume {target} --local`"),
            (_, false) => format!("`reselect status {target} --watch`"),
        }
    }

    /// The Services that lead to the workload's pods.
    async fn services(&self, migration: &Object) -> Result<Vec<String>, Failure> {
        let Ok(spec) = Spec::read(migration) else { return Ok(Vec::new()) };
        let workload = self.cluster.get(spec.workload_ref.kind.into(), &spec.workload_ref.name).await?;
        let labels = workload.map(|workload| workload.template_labels()).unwrap_or_default();
        let services = self.cluster.outlines(Kind::Service, Some(&self.cluster.namespace)).await?;
        let selecting = services.iter().filter(|service| {
            let selector = Selector::from(selector_of(service));
            !selector.is_empty()
                && selector.matches(&labels)
                && service.label(crate::api::keys::MIGRATION).is_none()
        });
        Ok(selecting.map(|service| service.name().into()).collect())
    }

    /// The ready pods that any of the Services lists.
    async fn endpoints(&self, services: &BTreeSet<String>) -> Option<i64> {
        let names = Vec::from_iter(services.iter().map(String::as_str)).join(",");
        let selector = format!("kubernetes.io/service-name in ({names})")
            .parse()
            .ok()
            .filter(|_| !services.is_empty())?;
        let slices =
            self.cluster.list(Kind::EndpointSlice, Some(&self.cluster.namespace), &selector).await.ok()?;
        let ready = slices
            .iter()
            .flat_map(|slice| slice.items("/endpoints"))
            .filter(|e| e["conditions"]["ready"] == true);
        Some(ready.filter_map(|e| e["targetRef"]["uid"].as_str()).collect::<BTreeSet<_>>().len() as i64)
    }

    async fn read(&self) -> Result<Object, Error> {
        let began = Instant::now();
        loop {
            match self.cluster.get(Kind::SelectorMigration, self.name).await {
                Err(Failure::Unavailable(_)) if began.elapsed() < PATIENCE => tokio::time::sleep(RETRY).await,
                found => {
                    return found?
                        .ok_or_else(|| Error::Other(format!("SelectorMigration {} was deleted", self.name)));
                }
            }
        }
    }

    async fn watch(&self, is_local: bool) -> Result<Exit, Error> {
        // The endpoint count is a courtesy, and no reason to fail for lack of a right.
        let mut services = BTreeSet::from_iter(self.services(&self.read().await?).await.unwrap_or_default());
        let (display, mut vigil) = (Display::new(self.output.is_some()), Vigil::new(self.cluster, false));
        let mut shown = Reading::default();
        let (migration, status) = loop {
            let migration = self.read().await?;
            let status = Status::from(&migration);
            let planned = status.plan.iter().flat_map(|plan| &plan.dependents);
            services.extend(planned.filter(|d| d.kind == Kind::Service.name()).map(|d| d.name.clone()));
            let at_rest = status.is_finished()
                || status.stalled().is_some()
                || matches!(status.phase, Some(Phase::Paused | Phase::Planned));
            let over = at_rest && migration.is_observed() && !(is_local && local::is_in_mid_step(&migration));
            let message = match status.condition(COMPLETE) {
                Some(_) if over => format!("{:?}", status.phase.unwrap_or(Phase::Migrating)),
                Some(condition) => one_line(&condition.message),
                None => "starting".into(),
            };
            let reading = Reading {
                old: status.source.as_ref().map_or(0, |source| source.ready_replicas),
                new: status.targets.iter().map(|target| target.ready_replicas).sum(),
                wanted: status.targets.iter().map(|target| target.replicas).sum(),
                endpoints: self.endpoints(&services).await,
                message,
            };
            if reading != shown && status.source.is_some() {
                display.show(&reading)?;
                shown = reading;
            }
            if over {
                break (migration, status);
            }
            vigil.next(&[migration]).await;
        };
        drop(display);
        self.conclude(&migration, &status, is_local)
    }

    fn conclude(&self, migration: &Object, status: &Status, is_local: bool) -> Result<Exit, Error> {
        let done = status.phase == Some(Phase::Complete)
            || status.phase == Some(Phase::Aborted) && migration.text("/spec/mode") == "Abort";
        if let Some(format) = self.output {
            format.print(migration.json())?;
        } else if let Some(condition) = status.condition(COMPLETE) {
            for warning in status.plan.iter().flat_map(|plan| &plan.warnings) {
                print(&format!("{} {}", paint(AnsiColor::Yellow, "warning:"), one_line(warning)))?;
            }
            let colour = if done { AnsiColor::Green } else { AnsiColor::Red };
            print(&format!(
                "{} {}",
                paint(colour, &format!("{}:", condition.reason)),
                one_line(&condition.message)
            ))?;
            if status.stalled().is_some() {
                let next = match is_local || self.cluster.store == Store::ConfigMaps {
                    true => format!("Once that is cured, run {}", self.command_to_go_on(is_local)),
                    false => "It goes on once that is cured".into(),
                };
                print(&format!(
                    "{next}. To give up, run `reselect abort {} -n {}`.",
                    self.name, self.cluster.namespace
                ))?;
            }
        }
        Ok(if status.phase == Some(Phase::Complete) { Exit::Success } else { Exit::No })
    }
}
