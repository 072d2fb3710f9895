//! The control plane itself lags or goes away, with every protocol at a seeded point.

use std::time::Duration;

use futures::future::join_all;
use sandbox::{Cluster, Fault, RelayedWrite};
use stage::Stage;
use stage::manifests::{deployment, migration};

use super::protocol::Protocol;
use super::{campaign, draw, sample};
use crate::cases::{LAG, WATCHES};
use crate::{BINARY, Seen, run};

const API_RESTART: &str = "api-restart";
const CONTROLLERS_DOWN: &str = "controllers-down";
const DOWNTIME: Duration = Duration::from_secs(3);

#[test]
fn a_watch_may_lag_and_the_api_server_or_the_controllers_may_go_away() {
    run(async {
        let stage = Stage::install(Cluster::start_restartable().await.unwrap(), BINARY).await;
        let protocols = Protocol::all();
        let baselines = join_all(protocols.iter().map(|protocol| protocol.baseline(&stage))).await;
        for trouble in [sample("lag", 1, WATCHES.into()), vec![API_RESTART, CONTROLLERS_DOWN]].concat() {
            let mut runs = join_all(protocols.iter().map(|protocol| protocol.set_up(&stage, trouble))).await;
            stage.delay_watch(trouble, LAG);
            let point = |protocol: &Protocol, writes| 1 + draw((trouble, protocol.name), writes);
            join_all(
                runs.iter()
                    .zip(&baselines)
                    .map(|(run, baseline)| run.start_until(point(run.protocol, baseline.writes))),
            )
            .await;

            if trouble == CONTROLLERS_DOWN {
                stage.stop_controller_manager().await.unwrap();
            }
            for run in &runs {
                run.scene.relay().disarm();
                run.scene.relay().restore();
            }
            if trouble == API_RESTART {
                stage.restart_api_server().await.unwrap();
            } else if trouble == CONTROLLERS_DOWN {
                tokio::time::sleep(DOWNTIME).await;
                stage.start_controller_manager().await.unwrap();
            }

            let rest = runs.iter_mut().zip(&baselines).map(|(run, baseline)| {
                (run.scene.namespace.clone(), async move {
                    run.play(false, |_| {}).await;
                    run.ends_as(baseline).await;
                })
            });
            campaign(trouble, protocols.len(), rest).await;
            stage.delay_watch(trouble, Duration::ZERO);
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
            |write: &RelayedWrite| write.method == "PATCH" && write.path.ends_with("/deployments/web");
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
