//! Another writer, or the same one, comes in the middle of an upgrade.

use std::time::Duration;

use futures::future::join_all;
use sandbox::{Cluster, Fault};
use serde_json::Value;
use stage::manifests::*;
use stage::{Promise, Scene, Stage};

use super::client::Client;
use super::{story, webhook_stage};
use crate::{BINARY, Seen, assert_mentions, run};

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
            assert_mentions(&client.send(scene, &old, &new).await.unwrap_err(), &["is still running"]);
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

#[test]
fn namespaces_that_pin_at_once_do_not_compete_for_the_webhook_on_pods() {
    run(async {
        let stage = Stage::install(Cluster::start_audited().await.unwrap(), BINARY).await;
        let operator = stage.webhook_operator("crowd", &[]).await;
        let scenes = join_all((0..12).map(async |_| {
            let scene = stage.automatic("crowd").await;
            scene.given(&[service("web", "app=web"), deployment("web", 1, "app=web")]).await;
            scene
        }))
        .await;
        let hooks = async || {
            let configuration = scenes[0].get("MutatingWebhookConfiguration", "reselect").await;
            configuration["webhooks"].as_array().unwrap().clone()
        };
        let send = async |selector: &str| {
            let service = [service("web", selector)];
            for sent in join_all(scenes.iter().map(|scene| scene.kubectl_with("apply", &service))).await {
                sent.unwrap();
            }
        };
        let (installed, requests_before) = (hooks().await, stage.audit().await.unwrap().len());

        send("name=web").await;
        let pinned = hooks().await;
        assert_eq!(pinned.len(), installed.len() + scenes.len());
        assert_eq!(pinned[..installed.len()], installed);
        send("app=web").await;
        scenes[0].eventually("the entries to go", async || (hooks().await == installed).then_some(())).await;

        let writes = operator.relay.writes();
        let patches = Vec::from_iter(writes.iter().filter(|write| write.body.contains("pods.crowd-")));
        assert!(patches.len() >= scenes.len(), "{patches:?}");
        for patch in patches {
            let patch: Value = patch.body.parse().unwrap();
            assert!(patch["metadata"]["resourceVersion"].is_null(), "it can conflict: {patch}");
            assert_eq!(patch["webhooks"].as_array().unwrap().len(), 1, "{patch}");
        }
        // At once they would make each other start over inside the API server.
        let audit = stage.audit().await.unwrap().into_iter().skip(requests_before);
        let patches =
            audit.filter(|one| one.resource == "mutatingwebhookconfigurations" && one.verb == "patch");
        let spans = Vec::from_iter(patches.flat_map(|patch| patch.span));
        assert!(spans.len() > 2 * scenes.len() && spans.is_sorted(), "{spans:?}");
    });
}

#[test]
fn the_webhook_on_pods_comes_back_if_it_is_taken_away_during_a_pin() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let _operator = stage.webhook_operator("taken", &["--service-hold-seconds=300"]).await;
        let scene = stage.automatic("taken").await;
        scene.given(&[service("web", "app=web"), deployment("web", 1, "app=web")]).await;
        scene.kubectl_with("apply", &[service("web", "name=web")]).await.unwrap();
        let name = format!("pods.{}.reselect.io", scene.namespace);
        let removal = format!(r#"{{"webhooks":[{{"$patch":"delete","name":"{name}"}}]}}"#);
        // The pin's first pass may be what mends it the first time.
        for _ in 0..2 {
            let said =
                scene.kubectl(&format!("patch mutatingwebhookconfiguration/reselect -p {removal}")).await;
            assert!(!said.contains("no change"), "{said}");
            let is_back = |configuration: &Value| {
                configuration["webhooks"].as_array().unwrap().iter().any(|hook| hook["name"] == name)
            };
            scene.until("MutatingWebhookConfiguration", "reselect", "to have the entry", is_back).await;
        }
    });
}
