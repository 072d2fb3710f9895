//! A migration costs little, however busy its surroundings are, and saves nothing that it needs.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sandbox::{Cluster, Fault, Relayed};
use serde_json::{Value, json};
use stage::Stage;
use stage::manifests::*;
use tokio::time::sleep;

use crate::{BINARY, run, story};

/// Longer than a resting plan gathers changes.
const BEAT: Duration = Duration::from_millis(2500);

#[test]
fn a_plan_is_not_worked_out_again_for_changes_that_can_not_alter_it() {
    story(async |scene| {
        scene.given(&[deployment("web", 1, "app=web"), deployment("busy", 1, "app=busy")]).await;
        let plans = Arc::new(AtomicUsize::new(0));
        let counter = plans.clone();
        scene.relay().on_reads(move |read| {
            counter.fetch_add(usize::from(read.method == "DELETE"), Ordering::Relaxed);
            None
        });
        scene.apply(&in_place("web", "app=site").with_spec(json!({"mode": "Plan"}))).await;
        scene.phase("web", "Planned").await;
        // Each watch that starts is a reason to look once more.
        let count = || plans.load(Ordering::Relaxed);
        let quiet = async || {
            let before = count();
            sleep(BEAT * 2).await;
            (count() == before).then_some(before)
        };
        let before = scene.eventually("the plan to rest", quiet).await;

        let own = scene.names("Pod").await.pop().unwrap();
        for round in 2..5 {
            scene
                .given(&[deployment("busy", round, "app=busy"), pod(&format!("job-{round}"), "app=job")])
                .await;
            scene.patch("Pod", &own, json!({"metadata": {"annotations": {"seen": round.to_string()}}})).await;
            sleep(BEAT).await;
        }
        assert_eq!((before > 0, count()), (true, before));

        scene.apply(&service("late", "app=web")).await;
        let lists_it = |m: &Value| m["status"]["plan"]["dependents"][0]["name"] == "late";
        scene.until("SelectorMigration", "web", "to plan for the new Service", lists_it).await;
    });
}

/// Or a release would cost the square of its size, as its Services are all pinned before the first workload is sent.
#[test]
fn a_pin_that_waits_for_its_pods_does_not_read_the_namespaces_workloads() {
    run(async {
        let stage = Stage::install(Cluster::start().await.unwrap(), BINARY).await;
        let operator = stage.webhook_operator("quiet", &["--service-hold-seconds=300"]).await;
        let scene = stage.automatic("quiet").await;
        scene.given(&[service("web", "app=web"), deployment("web", 1, "app=web")]).await;
        scene.apply(&service("web", "app=site")).await;
        let read = Arc::new(Mutex::new(Vec::new()));
        let log = read.clone();
        operator.relay.on_reads(move |read| {
            log.lock().unwrap().push(read.path.rsplit('/').next().unwrap().to_owned());
            None
        });
        let count = |what: &str| read.lock().unwrap().iter().filter(|read| *read == what).count();
        for replicas in 2..4 {
            let before = count("pods");
            scene.kubectl(&format!("scale deployment/web --replicas={replicas}")).await;
            scene.eventually("the pin to look", async || (count("pods") > before).then_some(())).await;
            scene.settled("Deployment", "web").await;
        }
        assert_eq!([count("deployments"), count("replicasets")], [0, 0]);
    });
}

#[test]
fn snapshots_do_not_pile_up_while_the_workload_keeps_changing() {
    story(async |mut scene| {
        scene.given(&[deployment("web", 1, "app=web")]).await;
        scene.migrate_until(&in_place("web", "app=site"), "ClaimSource").await;
        scene.relay().on_reads(|read| (read.method == "POST").then_some(Fault::Refuse(403)));
        scene.operator().restart().await;
        scene.stalled("web", "RequestRefused").await;
        for round in 0..4 {
            let snapshot = scene.get("SelectorMigration", "web").await["status"]["snapshot"].clone();
            scene
                .patch(
                    "Deployment",
                    "web",
                    json!({"metadata": {"annotations": {"round": round.to_string()}}}),
                )
                .await;
            scene
                .until("SelectorMigration", "web", "to store it again", |m| {
                    m["status"]["snapshot"] != snapshot
                })
                .await;
        }
        let two_left = async || (scene.list("ControllerRevision").await.len() == 2).then_some(());
        scene.eventually("only the lock and the latest snapshot", two_left).await;

        scene.relay().on_reads(|_| None);
        scene.completed("web").await;
        assert_eq!(scene.get("Deployment", "web").await["metadata"]["annotations"]["round"], "3");
    });
}

#[test]
fn the_source_is_deleted_on_nothing_that_was_read_before_its_last_checks() {
    story(async |scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 1, "app=web")]).await;
        let log = Arc::new(Mutex::new(Vec::new()));
        let [reads, writes] = [false, true].map(|is_write| {
            let log = log.clone();
            move |Relayed { method, path, .. }: &Relayed| {
                log.lock()
                    .unwrap()
                    .push((is_write, format!("{method} {}", path.rsplit('/').next().unwrap())));
                None
            }
        });
        scene.relay().on_reads(reads);
        scene.relay().meanwhile(writes);
        scene.migrate(&in_place("web", "app=site")).await;

        let log = log.lock().unwrap();
        let before = log.iter().take_while(|(is_write, request)| !is_write || request != "DELETE web");
        let before = Vec::from_iter(before.map(|(_, request)| request.as_str()));
        let claimed = log[..before.len()].iter().rposition(|entry| *entry == (true, "PATCH web".into()));
        let checks = &before[claimed.unwrap()..];
        for read in [scene.namespace.as_str(), "web", "replicasets", "pods", "services", "networkpolicies"] {
            assert!(checks.contains(&format!("GET {read}").as_str()), "no {read} in {checks:?}");
        }
    });
}

#[test]
fn a_hand_over_whose_write_is_refused_watches_for_the_cure() {
    story(async |mut scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 1, "app=web")]).await;
        scene.relay().inject_each(|write| write.path.ends_with("/services/web"), Fault::Refuse(403));
        scene.apply(&in_place("web", "app=site")).await;
        scene.stalled("web", "RequestRefused").await;
        scene.operator().kill().await;
        let is_watching = Arc::new(AtomicBool::new(false));
        let seen = is_watching.clone();
        // A watch starts from the version that this list gives.
        scene.relay().on_reads(move |read| {
            seen.fetch_or(read.path.ends_with("/services") && read.query == "limit=1", Ordering::Relaxed);
            None
        });
        scene.operator().restart().await;
        scene
            .eventually("a watch on Services", async || is_watching.load(Ordering::Relaxed).then_some(()))
            .await;
        scene.relay().disarm();
        scene.completed("web").await;
    });
}
