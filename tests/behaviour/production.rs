//! Election, probes, metrics, and logs.

use std::net::SocketAddr;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use stage::manifests::*;
use stage::{Operator, Stage, free_address, repository};

use crate::modes::stop_half_way;
use crate::{BINARY, Seen, assert_mentions, fetch, run, story};

async fn replica(stage: &Stage, name: &str) -> (Operator, SocketAddr) {
    let admin = free_address();
    let operator = stage
        .operator(name, &["--leader-election-namespace=reselect-system", &format!("--admin-listen={admin}")])
        .await;
    sandbox::eventually("a replica to be ready", async || Ok(fetch(admin, "/readyz").await)).await.unwrap();
    (operator, admin)
}

async fn leads(admin: SocketAddr) -> bool {
    fetch(admin, "/metrics").await.is_some_and(|metrics| metrics.contains("\nreselect_leader 1"))
}

#[test]
fn one_replica_leads_and_another_takes_over_however_it_ends() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let scene = stage.namespace("election").await;
        let lease = async || {
            stage.get("reselect-system", "Lease", "reselect").await.unwrap().unwrap()["spec"].clone()
        };
        let until_leading =
            async |admin| scene.eventually("a leader", async || leads(admin).await.then_some(())).await;
        scene.given(&[service("web", "app=web"), deployment("web", 3, "app=web")]).await;
        let witness = scene.witness().await;
        let (first, first_admin) = replica(&stage, "replica-1").await;
        until_leading(first_admin).await;
        let (mut second, second_admin) = replica(&stage, "replica-2").await;
        stop_half_way(&scene, &migration("web", "app=site")).await;
        assert_eq!(second.relay.writes(), []);

        first.relay.cut_off();
        until_leading(second_admin).await;
        assert!(!leads(first_admin).await, "a leader that can't renew stops first");
        first.relay.restore();

        second.kill().await;
        let last_renewed = lease().await["renewTime"].clone();
        stage.hold_readiness(&scene.namespace, false);
        scene.completed("web").await;
        let time = |time: &Value| time.as_str().unwrap().parse::<Timestamp>().unwrap().as_second();
        assert!(time(&lease().await["acquireTime"]) - time(&last_renewed) <= 30);
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 3).live_at_most(4).replaced(3);

        let mut first = first;
        assert!(first.process.terminate().await.unwrap().success());
        assert_eq!(lease().await["holderIdentity"], Value::Null);
    });
}

#[test]
fn metrics_and_json_logs_tell_what_happened_and_the_example_alerts_use_them() {
    story(async |mut scene| {
        let admin = free_address();
        let flags =
            ["--namespace", &scene.namespace, "--log-format=json", &format!("--admin-listen={admin}")];
        scene.operator = Some(scene.stage.operator("metrics", &flags).await);
        scene.given(&[deployment("web", 1, "app=web")]).await;
        scene.relay().inject(3, sandbox::Fault::Refuse(500));
        scene.apply(&migration("stuck", "a=b")).await;
        scene.stalled("stuck", "WorkloadNotFound").await;
        scene.migrate(&in_place("web", "app=site")).await;

        let complete = async || {
            fetch(admin, "/metrics")
                .await
                .filter(|m| m.contains(r#"reselect_migrations{phase="Complete"} 1"#))
        };
        let metrics = scene.eventually("the metrics to show it", complete).await;
        assert_mentions(
            &metrics,
            &[
                r#"reselect_stalled_migrations{reason="WorkloadNotFound"} 1"#,
                r#"reselect_migration_duration_seconds_count{strategy="InPlace",outcome="Complete"} 1"#,
                "reselect_handover_duration_seconds_count 1",
                r#"reselect_errors_total{kind="unavailable"} 1"#,
            ],
        );
        assert!(!metrics.contains(&scene.namespace) && fetch(admin, "/healthz").await.is_some());
        let alerts = std::fs::read_to_string(repository("config/alerts.yaml")).unwrap();
        let words = alerts.split(|c: char| !c.is_ascii_lowercase() && c != '_');
        assert_mentions(&metrics, &words.filter(|word| word.starts_with("reselect_")).collect::<Vec<_>>());
        let log = scene.operator().process.log();
        assert!(
            log.lines().count() > 5 && log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok())
        );
    });
}
