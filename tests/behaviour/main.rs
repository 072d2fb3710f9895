//! What a user sees, on a real control plane. One file a behaviour.
//!
//! A story gets a namespace and an operator of its own in a cluster that stories share. Tests
//! that disturb a whole cluster start their own.

mod automatic;
mod cases;
mod chart;
mod claims;
mod cli;
mod commands;
mod controllers;
mod dependents;
mod drains;
mod economy;
mod examples;
mod faults;
mod generated;
mod gitops;
mod guides;
mod helm;
mod in_place;
mod kinds;
mod last_checks;
mod memory;
mod modes;
mod orphans;
mod pod_policy;
mod production;
mod quotas;
mod refusals;
mod rights;
mod rolling;
mod shards;
mod stalls;
mod stateful;
mod verdicts;

use std::sync::{Arc, LazyLock};

use futures::future::join_all;
use sandbox::{Report, Witness};
use stage::{Scene, Stage};
use tokio::runtime::Runtime;
use tokio::sync::Mutex;

const BINARY: &str = env!("CARGO_BIN_EXE_reselect");
const STRATEGIES: [&str; 2] = ["RollingUpdate", "InPlace"];

/// One runtime for all tests, because a shared cluster's nodes are tasks on it.
fn run<T>(test: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(test)
}

fn test_name() -> String {
    std::thread::current().name().unwrap_or("main").into()
}

/// What stories leave behind slows a cluster down, so after a while the next ones get a new one.
async fn shared_stage() -> Arc<Stage> {
    const USES: usize = 50;
    static STAGES: Mutex<Vec<Arc<Stage>>> = Mutex::const_new(Vec::new());
    let mut left = STAGES.lock().await;
    if left.is_empty() {
        *left = vec![Stage::start(BINARY).await; USES];
    }
    left.pop().unwrap()
}

fn is_flaky_run() -> bool {
    std::env::var_os("RESELECT_FLAKY").is_some()
}

async fn shared_scene(name: &str) -> Scene {
    let scene = shared_stage().await.scene(name).await;
    if is_flaky_run() {
        faults::fail_first_tries(scene.relay());
    }
    scene
}

fn story(play: impl AsyncFnOnce(Scene)) {
    run(async { play(shared_scene(&test_name()).await).await });
}

/// In a full run for each strategy, side by side, and otherwise for a seeded one.
fn story_for_each_strategy(play: impl AsyncFn(Scene, &str)) {
    run(join_all(faults::sample(test_name(), 1, STRATEGIES.into()).into_iter().map(async |strategy| {
        play(shared_scene(&format!("{strategy}-{}", test_name())).await, strategy).await;
    })));
}

fn example(name: &str) -> String {
    stage::repository("examples").join(name).to_str().unwrap().into()
}

/// The body of a plain HTTP answer, if there is one and it is a 200.
async fn fetch(address: std::net::SocketAddr, path: &str) -> Option<String> {
    let client =
        kube::Client::try_from(kube::Config::new(format!("http://{address}").parse().unwrap())).unwrap();
    client.request_text(http::Request::get(path).body(Vec::new()).unwrap()).await.ok()
}

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in: {text}");
}

/// Whether to run every combination instead of a sample.
fn is_full_run() -> bool {
    std::env::var_os("RESELECT_FULL").is_some()
}

/// What a witness saw, in the terms that the tests assert.
#[derive(Debug)]
struct Seen {
    namespace: String,
    report: Report,
}

impl Seen {
    /// Lets the EndpointSlice controller catch up first, so that a late dip is not missed.
    async fn by(witness: &Witness, scene: &Scene) -> Self {
        scene.endpoints_settled().await;
        let mut report = witness.report().await.unwrap();
        report.label_history.clear();
        Self { namespace: scene.namespace.clone(), report }
    }

    #[track_caller]
    fn endpoints_at_least(&self, service: &str, least: usize) -> &Self {
        assert!(
            self.report.fewest_endpoints[service] >= least,
            "{}: Service {service} fell below {least}: {:?}",
            self.namespace,
            self.report
        );
        self
    }

    #[track_caller]
    fn live_at_most(&self, most: usize) -> &Self {
        assert!(
            self.report.most_live_pods <= most,
            "{}: more than {most} live pods: {:?}",
            self.namespace,
            self.report
        );
        self
    }

    /// RollingUpdate replaced each of this many pods once; InPlace replaced none.
    #[track_caller]
    fn replaced_by(&self, strategy: &str, pods: usize) -> &Self {
        self.replaced(if strategy == "InPlace" { 0 } else { pods })
    }

    /// Exactly this many pods were started, and as many stopped.
    #[track_caller]
    fn replaced(&self, pods: usize) -> &Self {
        self.started_and_stopped(pods, pods)
    }

    #[track_caller]
    fn started_and_stopped(&self, started: usize, stopped: usize) -> &Self {
        assert_eq!(
            (self.report.pods_created, self.report.pods_deleted),
            (started, stopped),
            "{}: {:?}",
            self.namespace,
            self.report
        );
        self
    }
}
