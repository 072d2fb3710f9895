//! The control plane itself lags or goes away.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use sandbox::{Cluster, Fault, Relayed};
use stage::manifests::{deployment, migration};
use stage::{Case, Stage};

use super::protocol::{Protocol, Run};
use super::{campaign, draw, sample};
use crate::{BINARY, STRATEGIES, Seen, cases, run, shards};

const LAG: Duration = Duration::from_millis(1500);
const DOWNTIME: Duration = Duration::from_secs(3);

/// Each of the controller manager's watches, and the protocols that lean on it most. A sample has these.
const WATCHES: [(&str, &[&str]); 8] = [
    ("pods", &["rolling", "labelled", "gated", "statefulset", "daemonset"]),
    ("services", &["rolling", "labelled", "gated"]),
    ("endpointslices", &["gated"]),
    ("replicasets", &["rolling", "gated", "parked", "shards"]),
    ("deployments", &["rolling", "kept", "parked"]),
    ("statefulsets", &["statefulset"]),
    ("daemonsets", &["daemonset"]),
    ("controllerrevisions", &["statefulset", "daemonset"]),
];

/// Sets the protocols going, and returns with each cut off at a seeded point.
async fn start_all(stage: &Arc<Stage>, protocols: &[&'static Protocol], trouble: &str) -> Vec<Run<'static>> {
    let baselines = join_all(protocols.iter().map(|protocol| protocol.baseline())).await;
    let runs = join_all(protocols.iter().map(|protocol| protocol.set_up(stage, trouble))).await;
    stage.delay_watch(trouble, LAG);
    let point = |run: &Run, writes| 1 + draw((trouble, run.protocol.name), writes);
    join_all(runs.iter().zip(baselines).map(|(run, baseline)| run.start_until(point(run, baseline.writes))))
        .await;
    runs
}

fn restore_all(runs: &[Run]) {
    for run in runs {
        run.scene.relay().disarm();
        run.scene.relay().restore();
    }
}

async fn finish_all(runs: Vec<Run<'_>>, trouble: &str) {
    let count = runs.len();
    let rest = runs.into_iter().map(|mut run| {
        (run.protocol.name.into(), async move {
            run.play(false, |_| {}).await;
            run.ends_as_without_faults().await;
            run.scene.caught_up(run.protocol.kind, "web").await;
            run.assert_witnessed().await;
        })
    });
    campaign(trouble, count, rest).await;
}

#[test]
fn any_watch_may_lag() {
    run(async {
        let stage = Stage::start(BINARY).await;
        for (watch, leaning) in sample("watches", 1, WATCHES.into()) {
            let (mut protocols, others): (Vec<_>, Vec<_>) =
                Protocol::all().into_iter().partition(|p| leaning.contains(&p.name));
            protocols.extend(sample(watch, usize::from(watch == "pods" || protocols.is_empty()), others));
            let runs = start_all(&stage, &protocols, watch).await;
            restore_all(&runs);
            finish_all(runs, watch).await;
            stage.delay_watch(watch, Duration::ZERO);
        }
    });
}

#[test]
fn the_api_server_or_the_controllers_may_go_away() {
    run(async {
        let stage = Stage::install(Cluster::start_restartable().await.unwrap(), BINARY).await;
        let runs = start_all(&stage, &sample("api", 2, Protocol::all()), "api-restart").await;
        restore_all(&runs);
        stage.restart_api_server().await.unwrap();
        finish_all(runs, "api-restart").await;

        let runs = start_all(&stage, &sample("controllers", 2, Protocol::all()), "controllers-down").await;
        stage.stop_controller_manager().await.unwrap();
        restore_all(&runs);
        tokio::time::sleep(DOWNTIME).await;
        stage.start_controller_manager().await.unwrap();
        finish_all(runs, "controllers-down").await;
    });
}

/// Whether a migration of this kind depends on the watch.
fn matters(watch: &str, kind: &str) -> bool {
    match watch {
        "replicasets" | "deployments" => kind == "Deployment",
        "statefulsets" => kind == "StatefulSet",
        "daemonsets" => kind == "DaemonSet",
        "controllerrevisions" => kind != "Deployment",
        _ => watch != "endpointslices",
    }
}

#[test]
fn every_reported_case_and_a_split_pass_with_a_lagging_watch() {
    run(async {
        let (stage, all) = (Stage::start(BINARY).await, Case::all());
        let watches = WATCHES
            .map(|(watch, _)| watch)
            .into_iter()
            .filter(|w| all.iter().any(|case| matters(w, &case.kind)));
        for watch in sample("lagging cases", 1, watches.collect()) {
            let mut plays = cases::with_strategies(&all);
            plays.retain(|(case, _)| matters(watch, &case.kind));
            let plays = sample(watch, 2, plays);
            let scenes =
                join_all(plays.iter().map(|(case, strategy)| cases::set_up(&stage, case, strategy))).await;
            let splits =
                sample(watch, 1, STRATEGIES.into_iter().filter(|_| matters(watch, "Deployment")).collect());
            let splits = join_all(splits.into_iter().map(async |strategy| {
                let scene = stage.scene(&format!("split-{strategy}-{watch}")).await;
                shards::given_ten_pods(&scene).await;
                (scene, strategy)
            }))
            .await;

            stage.delay_watch(watch, LAG);
            let reported = plays.iter().zip(&scenes).map(|((case, strategy), scene)| {
                (format!("{strategy} {}", case.id), cases::play(scene, case, strategy).left_future())
            });
            let splits = splits.iter().map(|(scene, strategy)| {
                (format!("{strategy} split"), shards::split_five_three_two(scene, strategy).right_future())
            });
            campaign(&format!("cases behind {watch}"), usize::MAX, reported.chain(splits)).await;
            stage.delay_watch(watch, Duration::ZERO);
        }
    });
}

#[test]
fn an_old_replica_set_that_still_counts_its_last_pod_starts_no_second_roll() {
    run(async {
        let scene = Stage::start(BINARY).await.scene("stale-count").await;
        scene.given(&[deployment("web", 1, "app=web")]).await;
        let witness = scene.witness().await;
        let scales_down =
            |write: &Relayed| write.method == "PATCH" && write.path.ends_with("/deployments/web");
        scene.relay().inject_each(scales_down, Fault::Refuse(500));
        scene.apply(&migration("web", "app=web,tier=ui")).await;
        scene.eventually("the last step down", async || scene.relay().has_fired().then_some(())).await;
        scene.stage.delay_watch("pods", Duration::from_secs(3600));
        scene.relay().disarm();
        scene.completed("web").await;

        assert_eq!(scene.list("ReplicaSet").await.len(), 1);
        scene.stage.delay_watch("pods", Duration::ZERO);
        scene.settled("Deployment", "web").await;
        Seen::by(&witness, &scene).await.replaced(1);
    });
}
