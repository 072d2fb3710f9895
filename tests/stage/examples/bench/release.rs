//! A Helm upgrade of many small workloads that changes their selectors, against one that changes only the image.

use sandbox::AuditEntry;
use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Scene, repository};

use crate::figures::Figures;
use crate::rig::{Rig, timed};

const WORKLOADS: usize = 20;

fn version(image: &str, stem: &str) -> Vec<Value> {
    let pair = |n| {
        let (name, selector) = (format!("web-{n}"), format!("app={stem}-{n}"));
        [service(&name, &selector), deployment(&name, 1, &selector).with_image(image)]
    };
    (0..WORKLOADS).flat_map(pair).collect()
}

async fn helm(scene: &Scene, command: &[&str], objects: &[Value]) -> String {
    let chart = repository("tests/fixtures/chart");
    let arguments = [command, &["demo", chart.to_str().unwrap(), "--values", "-"]].concat();
    scene.attempt("helm", &arguments, &json!({"objects": objects}).to_string()).await.unwrap()
}

async fn upgrade(scene: &Scene, objects: &[Value]) {
    helm(scene, &["upgrade", "--install"], objects).await;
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

pub async fn release(rig: Rig, figures: &mut Figures) {
    let new = version("app:3", "site");
    for (way, target) in [("automatic", 4.0), ("migrate", 3.0)] {
        let (operator, is_automatic) = (rig.webhook_operator().await, way == "automatic");
        let scene =
            if is_automatic { rig.stage.automatic(way).await } else { rig.stage.namespace(way).await };
        let [first, second] = ["app:1", "app:2"].map(|image| version(image, "web"));
        upgrade(&scene, &first).await;
        scene.until_up(&first).await;
        let baseline = timed(upgrade(&scene, &second)).await;
        scene.until_up(&second).await;
        let (earlier, manifests) = (rig.requests().await.len(), helm(&scene, &["template"], &new).await);
        let seconds = timed(async {
            if !is_automatic {
                scene.attempt(&rig.stage.binary, &["migrate", "-f", "-"], &manifests).await.unwrap();
            }
            upgrade(&scene, &new).await;
        })
        .await;
        scene.assert_as_written(&new).await;
        let requests = rig.profile(way, earlier).await;
        let work = format!("{WORKLOADS} Deployments and Services, {way}, against a new image alone");
        figures.compare(&work, seconds, baseline, target);
        figures.note(&work, (requests.len() / WORKLOADS) as f64, "requests a workload", 150.0);
        figures.note(&work, longest_hand_over(&requests), "s for the longest hand-over", None);
        figures.note(&work, operator.memory("VmHWM").unwrap(), "MiB", 32.0);
    }
}
