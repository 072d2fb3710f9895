//! A cluster in which the operator and the baselines talk to the API server directly, as one account.

use std::collections::VecDeque;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sandbox::{AuditEntry, Cluster, Process};
use serde_json::Value;
use stage::{Scene, Stage, free_address};

/// Lets the controllers finish with one thing before the next is timed.
const QUIET: Duration = Duration::from_secs(3);

pub struct Rig {
    pub stage: Arc<Stage>,
    pub kubeconfig: PathBuf,
}

pub struct Cost {
    pub seconds: f64,
    pub requests: f64,
    pub peak_mib: f64,
}

pub async fn timed(work: impl Future<Output = ()>) -> f64 {
    tokio::time::sleep(QUIET).await;
    let began = Instant::now();
    work.await;
    began.elapsed().as_secs_f64()
}

/// The operator takes migrations in no set order, so each wait is for whichever ends next.
async fn until_all_complete(migrations: &[(&Scene, Value)]) {
    let names = migrations.iter().map(|(scene, m)| (*scene, m["metadata"]["name"].as_str().unwrap()));
    let mut open = VecDeque::from_iter(names);
    while let Some(&(first, _)) = open.front() {
        let next_ended = async || {
            open.rotate_left(1);
            let (scene, name) = open[0];
            let migration = scene.find("SelectorMigration", name).await?;
            migration["status"]["completionTime"].is_string().then_some(migration)
        };
        let ended = first.eventually("another migration to end", next_ended).await;
        assert_eq!(ended["status"]["phase"], "Complete", "{}", ended["status"]);
        open.pop_front();
    }
}

/// One line a request: the millisecond in which it arrived, how many it took, and what it was.
fn timeline(requests: &[AuditEntry]) -> String {
    let mut text = String::new();
    for AuditEntry { span: [from, to], verb, code, uri, .. } in requests {
        let [at, took] =
            [from.duration_since(requests[0].span[0]), to.duration_since(*from)].map(|d| d.as_millis_f64());
        writeln!(text, "{at:8.1} {took:5.1} {code} {verb} {uri}").unwrap();
    }
    text
}

impl Rig {
    pub async fn start() -> Self {
        let stage = Stage::install(Cluster::start_audited().await.unwrap(), stage::binary_argument()).await;
        Self { kubeconfig: stage.kubeconfig_for(&stage.token).unwrap(), stage }
    }

    /// Each measurement has a process of its own, so that its peak memory is its own too. It has the
    /// image's environment.
    pub fn operator(&self, flags: &[&str]) -> Process {
        let mut environment = stage::image_environment();
        environment.push(("KUBECONFIG", self.kubeconfig.to_str().unwrap()));
        Process::spawn(
            &self.stage.binary,
            ["run"].iter().chain(flags),
            &environment,
            self.stage.binary.with_file_name("bench.log"),
        )
        .unwrap()
    }

    pub async fn webhook_operator(&self) -> Process {
        let hook = free_address();
        let operator =
            self.operator(&[&format!("--webhook-listen={hook}"), &format!("--webhook-url=https://{hook}/")]);
        self.stage.until_webhook_answers().await;
        operator
    }

    pub async fn requests(&self) -> Vec<AuditEntry> {
        self.stage.audit().await.unwrap()
    }

    /// The requests after the first `earlier`. They are also left in `requests-<name>.txt` beside the binary.
    pub async fn profile(&self, name: &str, earlier: usize) -> Vec<AuditEntry> {
        let requests = self.requests().await.split_off(earlier);
        let file = self.stage.binary.with_file_name(format!("requests-{name}.txt"));
        std::fs::write(file, timeline(&requests)).unwrap();
        requests
    }

    pub async fn migrate(&self, scene: &Scene, migration: Value) -> Cost {
        self.migrate_all(&[(scene, migration)]).await
    }

    /// Applies all the migrations at once and waits for the last.
    pub async fn migrate_all(&self, migrations: &[(&Scene, Value)]) -> Cost {
        let (operator, earlier) = (self.operator(&[]), self.requests().await.len());
        let seconds = timed(async {
            futures::future::join_all(migrations.iter().map(|(scene, migration)| scene.apply(migration)))
                .await;
            until_all_complete(migrations).await;
        })
        .await;
        Cost {
            seconds,
            requests: self.profile(&migrations[0].0.namespace, earlier).await.len() as f64,
            peak_mib: operator.memory("VmHWM").unwrap(),
        }
    }
}
