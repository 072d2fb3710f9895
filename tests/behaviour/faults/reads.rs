//! Something goes wrong with the operator's reads and dry runs.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use sandbox::{Fault, Relayed};
use serde_json::json;
use stage::Stage;
use stage::manifests::*;

use super::protocol::Protocol;
use super::{RUNS_AT_ONCE, campaign, sample, stage_for_many_runs};
use crate::{Seen, assert_mentions, run, story};

const FAULTS: [Fault; 3] = [Fault::LoseAnswer, Fault::Refuse(429), Fault::Refuse(500)];

/// The first try of each read fails, and fails again in each stretch of this many requests.
const STRETCH: usize = 400;

async fn fail_throughout(stage: &Arc<Stage>, protocol: &Protocol, fault: Fault) {
    let mut run = protocol.set_up(stage, &format!("reads-{fault:?}")).await;
    let failed = Arc::new(Mutex::new(HashSet::new()));
    let (tried, mut stretch, mut count) = (failed.clone(), 0, 0);
    run.scene.relay().on_reads(move |Relayed { method, path, query, .. }| {
        if count >= STRETCH {
            (stretch, count) = (stretch + 1, 0);
        }
        let fails = tried.lock().unwrap().insert((stretch, format!("{method} {path}?{query}")));
        count += 1;
        fails.then_some(fault)
    });
    run.start().await;
    run.play(false, |_| {}).await;
    run.ends_as_without_faults().await;
    let failed = Vec::from_iter(failed.lock().unwrap().drain().map(|(_, request)| request)).join("\n");
    assert_mentions(&failed, &["dryRun=All", "/pods?", "/controllerrevisions/"]);
}

#[test]
fn every_read_and_dry_run_may_fail() {
    run(async {
        let stage = stage_for_many_runs().await;
        let pairs = Protocol::all().into_iter().flat_map(|protocol| FAULTS.map(|fault| (protocol, fault)));
        let runs = sample("reads", 2, pairs.collect()).into_iter().map(|(protocol, fault)| {
            (format!("{fault:?} throughout {}", protocol.name), fail_throughout(&stage, protocol, fault))
        });
        campaign("every read", RUNS_AT_ONCE, runs).await;
    });
}

#[test]
fn a_read_or_dry_run_that_keeps_failing_shows_in_status_and_stalls() {
    story(async |mut scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 1, "app=web")]).await;
        let witness = scene.witness().await;
        let migration = in_place("web", "app=site").with_spec(json!({"progressDeadlineSeconds": 1}));
        let break_reads = |scene: &stage::Scene, method: &'static str, part: &'static str| {
            let is_broken = move |read: &Relayed| read.method == method && read.path.contains(part);
            scene.relay().on_reads(move |read| is_broken(read).then_some(Fault::Refuse(500)));
        };

        break_reads(&scene, "POST", "/deployments");
        scene.apply(&migration).await;
        let message = scene.stalled("web", "ProgressDeadlineExceeded").await;
        assert_mentions(&message, &["create Deployment web as a dry run", "500"]);

        scene.operator().kill().await;
        scene.relay().on_reads(|_| None);
        scene.relay().inject_when(|write| write.body.contains(r#""step":"MovePods""#), Fault::CutOffAfter);
        scene.operator().restart().await;
        scene.eventually("the hand-over", async || scene.relay().has_fired().then_some(())).await;
        for (part, named) in [("/controllerrevisions/", "read ControllerRevision"), ("/pods", "list pods")] {
            scene.operator().kill().await;
            break_reads(&scene, "GET", part);
            scene.operator().restart().await;
            let says = |m: &serde_json::Value| m["status"]["conditions"][2].to_string().contains(named);
            scene.until("SelectorMigration", "web", &format!("to stall on {named}"), says).await;
        }
        scene.relay().on_reads(|_| None);
        scene.completed("web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 1).replaced(0);
    });
}
