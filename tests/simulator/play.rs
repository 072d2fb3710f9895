//! Plays a story, with reselect or without, in virtual time.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use super::model::{self, Caller, Change, Conditions, NAMESPACE, Read, Refusal, Resource, Server};
use super::operator::{self, Troubles};
use super::relabels;
use super::story::{Story, Trouble, Way};
use super::user::{User, Write};
use crate::api::Spec;
use crate::engine::clock;
use crate::engine::cluster::Cluster;
use crate::release::{Manifest, Options};

const PERSON: Caller = Caller::named("kubectl");
pub const FAULTS_LAST: Duration = Duration::from_secs(120);
/// From the last write of a user or the end of the faults. It outlasts a pin twice over.
const TIME_TO_END: Duration = Duration::from_secs(300);
/// With nothing of reselect's left, this long without a write means that nothing more will come.
const QUIET: Duration = Duration::from_secs(5);

/// How the release itself went.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Passed,
    /// By the plan, with its blockers.
    Blocked(String),
    /// A migration did not complete, or the client was refused.
    Failed,
}

pub struct Run {
    pub log: Vec<Change>,
    /// How many changes it took to set the scene.
    pub set_up: usize,
    pub began: Instant,
    pub ended: Instant,
    pub outcome: Outcome,
    /// Whether the client got as far as sending the release.
    pub is_sent: bool,
    pub landed: Vec<(Instant, Write)>,
    pub refused: Vec<(String, Refusal)>,
    pub unanswered: Vec<Resource>,
    pub outages: Vec<Range<Instant>>,
    pub requests: usize,
}

/// On a runtime of its own, whose time passes only when everything waits.
pub fn in_virtual_time<T>(run: impl Future<Output = T>) -> T {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let _clock = clock::Virtual::from("2026-01-01T00:00:00Z".parse::<Timestamp>().unwrap());
        run.await
    })
}

pub async fn until_quiet(server: &Server, quiet: Duration) {
    while tokio::time::timeout(quiet, server.change_after(server.version())).await.is_ok() {}
}

fn is_finished(migration: &Value) -> bool {
    migration["status"]["completionTime"].is_string()
}

pub fn is_held(object: &Value) -> bool {
    object.is_deleting() && object.has_finalizer("reselect.io/hold")
}

struct Scene {
    server: Arc<Server>,
    conditions: Arc<Mutex<Conditions>>,
}

impl Scene {
    async fn set_up(story: &Story, is_automatic: bool) -> Self {
        let (server, conditions) =
            (Server::start(story.seed, is_automatic, story.has_pod_policy), Arc::new(Mutex::default()));
        model::start(&server, &conditions);
        let (user, first) = (User::new(&server, story, false), story.release(0));
        for objects in [story.earlier_release(), [first, story.outsiders()].concat()] {
            assert!(user.send(&[], &objects).await, "{:?}", user.refused);
            until_quiet(&server, Duration::from_secs(1)).await;
        }
        server.unanswered.lock().unwrap().clear();
        let lags = story.troubles.iter().filter_map(|trouble| match trouble {
            Trouble::Lag(resource, lag) => Some((*resource, Duration::from_millis(*lag))),
            _ => None,
        });
        let start = Duration::from_millis(story.start_ms);
        *conditions.lock().unwrap() =
            Conditions { lags: lags.collect(), start, stop: start.min(Duration::from_secs(5)) };
        Self { server, conditions }
    }

    /// Those of the troubles that are the API server's own. With no hold, a quota fills up after `fills`.
    fn restrict(&self, story: &Story, fills: Option<Duration>) {
        for trouble in story.troubles.clone() {
            let server = self.server.clone();
            let restriction = async move {
                match trouble {
                    Trouble::Quota(resource, room) => model::quota::enforce(server, resource, room).await,
                    Trouble::QuotaFills(resource) => {
                        let held = async {
                            let mut seen = server.version();
                            while !is_held(&server.change_after(seen).await.object) {
                                seen += 1;
                            }
                        };
                        tokio::time::timeout(fills.unwrap_or(2 * FAULTS_LAST), held).await.ok();
                        model::quota::enforce(server, resource, 0).await
                    }
                    Trouble::MirrorLag(resource, lag) => {
                        *server.mirror_lag.lock().unwrap() = (resource, Duration::from_millis(lag))
                    }
                    _ => server.store().refuses_pods |= trouble == Trouble::PodsRefused,
                }
            };
            tokio::task::spawn_local(tokio::time::timeout(FAULTS_LAST, restriction));
        }
        let server = self.server.clone();
        tokio::task::spawn_local(async move {
            sleep(FAULTS_LAST).await;
            server.store().refuses_pods = false;
            *server.mirror_lag.lock().unwrap() = Default::default();
            for quota in server.list("resourcequotas") {
                server.delete(PERSON, "resourcequotas", quota.name(), &Value::Null).await.unwrap();
            }
        });
    }

    /// Returns whether they have all completed. One that is blocked is given up.
    async fn migrate(&self, migrations: Vec<Value>) -> bool {
        let mut names = Vec::new();
        for migration in migrations {
            names.extend(
                self.server.create(PERSON, migration).await.map(|created| created.name().to_string()),
            );
        }
        let deadline = Instant::now() + FAULTS_LAST + TIME_TO_END;
        while Instant::now() < deadline {
            let all = Vec::from_iter(names.iter().map(|name| self.server.get("selectormigrations", name)));
            let has_phase = |one: &Option<model::Object>, phase: &str| {
                one.as_ref().is_some_and(|one| one["status"]["phase"] == phase)
            };
            if all.iter().all(|one| has_phase(one, "Complete")) {
                return true;
            }
            if all.iter().any(|one| one.is_none() || has_phase(one, "Aborted")) {
                break;
            }
            tokio::time::timeout_at(deadline, self.server.change_after(self.server.version())).await.ok();
        }
        for unstarted in
            self.server.list("selectormigrations").iter().filter(|one| one["status"]["startTime"].is_null())
        {
            self.server.delete(PERSON, "selectormigrations", unstarted.name(), &Value::Null).await.ok();
        }
        false
    }

    /// The migrations of `migrate -f`, or its blockers.
    async fn plan(&self, release: &[Value]) -> Result<Vec<Value>, String> {
        let cluster = Cluster::new(&model::connect(&self.server, Arc::new(|_, _| None)), NAMESPACE);
        let manifests = Vec::from_iter(
            release.iter().map(|json| Manifest { origin: "release".into(), json: json.clone() }),
        );
        let options = Options::new(Spec::of(Default::default(), ""), 4, Default::default());
        let verdict =
            crate::cli::verdict(&cluster, &manifests, &options).await.map_err(|error| error.to_string())?;
        match verdict.blockers.first() {
            Some(blocker) => Err(format!("{}: {}", blocker.reason, blocker.message)),
            None => Ok(verdict.migrations().map(|migration| migration.json().clone()).collect()),
        }
    }

    async fn release(&self, user: &User<'_>, [from, to]: [usize; 2]) -> Outcome {
        let (story, old, new) = (user.story, user.story.release(from), user.story.release(to));
        let migrations = match story.way {
            Way::Webhook => Vec::new(),
            Way::InPlace | Way::RollingUpdate => vec![story.migration()],
            Way::Command => match self.plan(&new).await {
                Ok(migrations) => migrations,
                Err(blocker) => return Outcome::Blocked(blocker),
            },
        };
        if self.migrate(migrations).await && user.insist(&old, &new).await {
            Outcome::Passed
        } else {
            Outcome::Failed
        }
    }

    fn is_at_rest(&self) -> bool {
        let (store, lag) = (self.server.store(), QUIET + self.conditions.lock().unwrap().start);
        let is_ours = |object: &&model::Object| {
            object["kind"] == "SelectorMigration" && !is_finished(object)
                || object.name().starts_with("reselect-")
        };
        let is_quiet = store.log.last().is_some_and(|last| last.time.elapsed() > lag);
        is_quiet
            && !store.refuses_pods
            && store.list("resourcequotas").is_empty()
            && !store.everything().any(|object| is_ours(&object))
    }

    fn end(&self, user: User, (set_up, began): (u64, Instant), outcome: Outcome) -> Run {
        Run {
            log: std::mem::take(&mut self.server.store().log),
            set_up: set_up as usize,
            began,
            ended: Instant::now(),
            outcome,
            is_sent: user.has_insisted.get(),
            landed: user.landed.into_inner(),
            refused: user.refused.into_inner(),
            outages: self.server.outages.lock().unwrap().clone(),
            requests: *self.server.requests.lock().unwrap(),
            unanswered: self.server.unanswered.lock().unwrap().clone(),
        }
    }
}

pub fn with_reselect(story: &Story) -> Run {
    in_virtual_time(async {
        let (scene, troubles) = (Scene::set_up(story, story.is_automatic).await, Troubles::default());
        tokio::task::spawn_local(operator::run(scene.server.clone(), troubles.clone(), story.is_automatic));
        sleep(Duration::from_secs(3)).await;
        troubles.lock().unwrap().clone_from(&story.troubles);
        scene.restrict(story, None);
        let (user, start) =
            (User::new(&scene.server, story, false), (scene.server.version(), Instant::now()));
        let release = async {
            // So that an act at the start comes first.
            sleep(Duration::from_millis(50)).await;
            match scene.release(&user, [0, 1]).await {
                Outcome::Passed if story.rolls_back => scene.release(&user, [1, 0]).await,
                outcome => outcome,
            }
        };
        let acts = join_all(story.acts.iter().map(async |(time, act)| {
            sleep(Duration::from_millis(*time)).await;
            user.write(Write::Act(act.clone())).await;
        }));
        let conditions = scene.conditions.clone();
        tokio::task::spawn_local(async move {
            sleep(FAULTS_LAST).await;
            troubles.lock().unwrap().clear();
            conditions.lock().unwrap().lags.clear();
        });
        let (outcome, _) = futures::join!(release, acts);
        let deadline = Instant::now().max(start.1 + FAULTS_LAST) + TIME_TO_END;
        while Instant::now() < deadline && !scene.is_at_rest() {
            sleep(QUIET).await;
        }
        scene.end(user, start, outcome)
    })
}

/// The writes that landed in that run, at the same times. Where Kubernetes refuses a selector, the user forces it.
pub fn without_reselect(story: &Story, with: &Run) -> Run {
    in_virtual_time(async {
        let scene = Scene::set_up(story, false).await;
        scene.restrict(
            story,
            with.log.iter().find(|change| is_held(&change.object)).map(|hold| hold.time - with.began),
        );
        let (user, start) = (User::new(&scene.server, story, true), (scene.server.version(), Instant::now()));
        let mut writes = [with.landed.clone(), relabels::in_run(story, with)].concat();
        writes.sort_by_key(|(time, _)| *time);
        for (time, write) in writes {
            sleep_until(start.1 + (time - with.began)).await;
            user.write(write).await;
        }
        sleep_until(start.1 + (with.ended - with.began)).await;
        scene.end(user, start, Outcome::Passed)
    })
}
