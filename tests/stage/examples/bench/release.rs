//! A Helm upgrade of many small workloads that changes their selectors, against one that changes only the image.

use std::path::PathBuf;
use std::time::Duration;

use sandbox::AuditEntry;
use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Scene, repository};

use crate::distance;
use crate::figures::Figures;
use crate::rig::{Cost, Rig, timed};

const WORKLOADS: usize = 20;
const ROUND_TRIP: Duration = Duration::from_millis(20);

fn version(workloads: usize, image: &str, stem: &str) -> Vec<Value> {
    let pair = |n| {
        let (name, selector) = (format!("web-{n}"), format!("app={stem}-{n}"));
        [service(&name, &selector), deployment(&name, 1, &selector).with_image(image)]
    };
    (0..workloads).flat_map(pair).collect()
}

/// Someone who runs Helm and reselect in one namespace.
struct User {
    scene: Scene,
    kubeconfig: PathBuf,
}

impl User {
    async fn run(&self, program: impl AsRef<std::path::Path>, arguments: &[&str], input: &str) -> String {
        let arguments = [arguments, &["--kubeconfig", self.kubeconfig.to_str().unwrap()]].concat();
        self.scene.attempt(program, &arguments, input).await.unwrap()
    }

    async fn helm(&self, command: &[&str], objects: &[Value]) -> String {
        let chart = repository("tests/fixtures/chart");
        let arguments = [command, &["demo", chart.to_str().unwrap(), "--values", "-"]].concat();
        self.run("helm", &arguments, &json!({"objects": objects}).to_string()).await
    }

    async fn upgrade(&self, objects: &[Value]) {
        self.helm(&["upgrade", "--install"], objects).await;
    }
}

/// From each delete of a Deployment to the creation of its successor.
fn longest_hand_over(requests: &[AuditEntry]) -> f64 {
    let real = |verb: &'static str| {
        requests
            .iter()
            .filter(move |r| r.resource == "deployments" && r.verb == verb && !r.dry_run && r.code < 300)
    };
    let length = |delete: &AuditEntry| {
        let create = real("create").find(|create| create.name == delete.name).unwrap();
        create.span[1].duration_since(delete.span[0]).as_secs_f64()
    };
    real("delete").map(length).fold(0.0, f64::max)
}

struct Measured {
    cost: Cost,
    baseline: f64,
    longest_hand_over: f64,
}

async fn measure(rig: &Rig, way: &str, workloads: usize, round_trip: Option<Duration>) -> Measured {
    let (operator, is_automatic) = (rig.webhook_operator().await, way == "automatic");
    let scene = if is_automatic { rig.stage.automatic(way).await } else { rig.stage.namespace(way).await };
    let kubeconfig = match round_trip {
        Some(round_trip) => distance::kubeconfig(rig.stage.kubeconfig(), round_trip).await,
        None => rig.stage.kubeconfig().into(),
    };
    let user = User { scene, kubeconfig };
    let [first, second, new] = [("app:1", "web"), ("app:2", "web"), ("app:3", "site")]
        .map(|(image, stem)| version(workloads, image, stem));
    user.upgrade(&first).await;
    user.scene.until_up(&first).await;
    let baseline = timed(user.upgrade(&second)).await;
    user.scene.until_up(&second).await;
    let (earlier, manifests) = (rig.requests().await.len(), user.helm(&["template"], &new).await);
    let seconds = timed(async {
        if !is_automatic {
            user.run(&rig.stage.binary, &["migrate", "-f", "-"], &manifests).await;
        }
        user.upgrade(&new).await;
    })
    .await;
    user.scene.assert_as_written(&new).await;
    let requests = rig.profile(way, earlier).await;
    let cost = Cost { seconds, requests: requests.len() as f64, peak_mib: operator.memory("VmHWM").unwrap() };
    Measured { cost, baseline, longest_hand_over: longest_hand_over(&requests) }
}

async fn both_ways(rig: Rig, figures: &mut Figures, round_trip: Option<Duration>) {
    for (way, target) in [("automatic", 7.0), ("migrate", 6.0)] {
        let Measured { cost, baseline, longest_hand_over } = measure(&rig, way, WORKLOADS, round_trip).await;
        let distance = round_trip.map(|time| format!(", {time:?} from the API server")).unwrap_or_default();
        let work =
            format!("{WORKLOADS} Deployments and Services, {way}{distance}, against a new image alone");
        figures.compare(&work, cost.seconds, baseline, target);
        figures.note(&work, cost.requests / WORKLOADS as f64, "requests a workload", 120.0);
        figures.note(&work, longest_hand_over, "s for the longest hand-over", None);
        figures.note(&work, cost.peak_mib, "MiB", 32.0);
    }
}

pub async fn release(rig: Rig, figures: &mut Figures) {
    both_ways(rig, figures, None).await;
}

/// The operator, the commands and the baseline are all that far away.
pub async fn distant(mut rig: Rig, figures: &mut Figures) {
    rig.kubeconfig = distance::kubeconfig(&rig.kubeconfig, ROUND_TRIP).await;
    both_ways(rig, figures, Some(ROUND_TRIP)).await;
}

pub async fn many_workloads(rig: Rig, figures: &mut Figures) {
    let tenth = measure(&rig, "migrate", 30, None).await.cost;
    let whole = measure(&rig, "migrate", 300, None).await.cost;
    crate::scale::compare_to_a_tenth(figures, "A release of 300 workloads", &whole, &tenth);
}
