//! Another writer, or the same one, comes in the middle of an upgrade.

use std::time::Duration;

use futures::future::join_all;
use sandbox::Fault;
use serde_json::Value;
use stage::manifests::*;
use stage::{Promise, Scene, Stage};

use super::client::Client;
use super::{story, webhook_stage};
use crate::{BINARY, Seen, run};

fn release(selector: &str) -> [Value; 4] {
    [
        network_policy("web", selector),
        disruption_budget("web", selector, 1),
        service("web", selector),
        deployment("web", 2, selector),
    ]
}

async fn insist(scene: &Scene, client: Client, from: &[Value], to: &[Value]) {
    scene.eventually("the way back to pass", async || client.send_back(scene, from, to).await.ok()).await;
}

#[test]
fn the_old_manifests_may_be_applied_again_as_the_migration_starts() {
    run(join_all([(0, "app=site"), (500, "name=web")].map(async |(delay, selector)| {
        let (scene, client) = (webhook_stage().await.automatic("again").await, Client::Parallel);
        let (old, new) = (release("app=web"), release(selector));
        client.deploy(&scene, &old).await;
        let (witness, promise) = (scene.witness().await, Promise::watch(&scene, &old, &new).await);
        let heal = async {
            scene.eventually("a migration", async || scene.names("SelectorMigration").await.pop()).await;
            tokio::time::sleep(Duration::from_millis(delay)).await;
            client.send(&scene, &[], &old).await
        };
        // Either may be told to try again.
        let _ = tokio::join!(client.send(&scene, &[], &new), heal);
        insist(&scene, client, &new, &old).await;
        scene.assert_as_written(&old).await;
        promise.assert_kept(&scene).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
    })));
}

#[test]
fn helm_may_roll_back_while_the_migration_that_it_gave_up_on_still_runs() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let operator = stage.webhook_operator("outlasted", &[]).await;
        let (old, new) = (super::release("app=web"), super::release("name=web"));
        let installed = join_all([Client::Helm3, Client::Helm4].map(async |client| {
            let scene = stage.automatic(&format!("outlasted-{client:?}")).await;
            client.deploy(&scene, &old).await;
            (client, scene.witness().await, Promise::watch(&scene, &old, &new).await, scene)
        }))
        .await;

        stage.delay_watch("deployments", Duration::from_secs(3600));
        join_all(installed.iter().map(async |(client, .., scene)| {
            // It would go on trying for minutes, so its user stops it.
            let is_told = |line: &str| line.contains(&scene.namespace) && line.contains("is still running");
            let told = async || operator.process.log().lines().any(is_told).then_some(());
            tokio::select! {
                sent = client.send(scene, &old, &new) => panic!("{sent:?}"),
                () = scene.eventually("a denial", told) => {}
            }
            scene
                .until("Deployment", "web", "to be held", |web| {
                    web["metadata"]["deletionTimestamp"].is_string()
                })
                .await;
        }))
        .await;
        let rollbacks =
            join_all(installed.iter().map(|(client, .., scene)| client.send_back(scene, &new, &old)));
        let recovery = async {
            let waits = || operator.process.log().matches("waits for its migration to end").count();
            installed[0].3.eventually("both rollbacks", async || (waits() >= 2).then_some(())).await;
            stage.delay_watch("deployments", Duration::ZERO);
        };
        for rolled_back in tokio::join!(rollbacks, recovery).0 {
            rolled_back.unwrap();
        }

        for (_, witness, promise, scene) in &installed {
            scene.assert_as_written(&old).await;
            promise.assert_kept(scene).await;
            Seen::by(witness, scene).await.endpoints_at_least("web", 2).replaced(0);
        }
    });
}

/// By then nothing more is written to the workload, so the API server would store the webhook's first answer.
#[test]
fn a_rollback_that_comes_in_the_last_steps_changes_the_selector_back() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let operator = stage.webhook_operator("last-steps", &[]).await;
        let (scene, client) = (stage.automatic("last-steps").await, Client::KubectlServerSide);
        let (old, new) = (release("app=web"), release("app=site"));
        client.deploy(&scene, &old).await;
        let (witness, promise) = (scene.witness().await, Promise::watch(&scene, &old, &new).await);
        operator.relay.inject_each(|write| write.body.contains("completionTime"), Fault::Refuse(500));
        tokio::select! {
            sent = client.send(&scene, &[], &new) => panic!("the migration has ended: {sent:?}"),
            () = operator.relay.fired() => {}
        }
        scene.settled("Deployment", "web").await;

        let recovery = async {
            let waits = async || operator.process.log().find("waits for its migration to end");
            scene.eventually("the rollback to wait", waits).await;
            operator.relay.disarm();
        };
        tokio::join!(client.send(&scene, &[], &old), recovery).0.unwrap();
        assert_eq!(scene.get("Deployment", "web").await["spec"]["selector"], old[3]["spec"]["selector"]);
        scene.assert_as_written(&old).await;
        promise.assert_kept(&scene).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}

#[test]
fn a_version_label_goes_only_to_the_pods_that_run_that_version() {
    story(async |scene| {
        let version = |selector, version: &str| {
            let web = deployment("web", 2, selector).with_image(&format!("app:{version}"));
            [service("web", selector), web.with_pod_labels(&format!("version={version}"))]
        };
        scene.given(&version("app=web", "1")).await;
        let (witness, old) = (scene.witness().await, scene.pod_uids().await);
        scene.given(&version("name=web", "2")).await;
        scene.assert_as_written(&version("name=web", "2")).await;
        for (_, uid, labels) in witness.report().await.unwrap().label_history {
            let expected = if old.contains(&uid) { "1" } else { "2" };
            assert!(labels.iter().all(|labels| labels["version"] == expected), "{labels:?}");
        }
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(2);
    });
}

#[test]
fn dependents_may_come_before_a_rollout_that_changes_no_selector() {
    story(async |scene| {
        let version = |own: &str| {
            let mut objects = release(&format!("app=web,{own}"));
            objects[3] = deployment("web", 2, "app=web").with_pod_labels(own);
            objects
        };
        let (old, new) = (version("colour=blue"), version("track=green"));
        scene.given(&old).await;
        let (witness, promise) = (scene.witness().await, Promise::watch(&scene, &old, &new).await);
        scene.given(&new).await;
        scene.assert_as_written(&new).await;
        promise.assert_kept(&scene).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(2);
    });
}
