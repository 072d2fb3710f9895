//! The webhook when it is slow, down, or renewing its certificate. Each change disturbs the whole
//! cluster, so they follow one another in a cluster of their own.

use std::sync::Arc;

use sandbox::{Fault, Relayed};
use stage::manifests::*;
use stage::{Stage, free_address};

use super::release;
use crate::{BINARY, Seen, assert_mentions, fetch, run};

#[test]
fn the_webhook_copes_with_time_and_with_being_away() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let admin = free_address();
        let flags = [
            "--service-hold-seconds=2",
            "--webhook-certificate-seconds=30",
            &format!("--admin-listen={admin}"),
        ];
        let mut operator = stage.webhook_operator("operations", &flags).await;

        let calls = async || {
            fetch(admin, "/metrics")
                .await
                .unwrap()
                .lines()
                .filter(|line| line.contains("admission_requests_total"))
                .collect::<String>()
        };
        let scene = stage.automatic("ordinary").await;
        scene.given(&release("app=web")).await;
        let before = calls().await;
        scene
            .given(&[
                service("web", "app=web").with_spec(serde_json::json!({"ports": [{"port": 81}]})),
                deployment("web", 3, "app=web").with_image("app:2"),
            ])
            .await;
        assert_eq!(calls().await, before, "an ordinary update is none of the webhook's business");

        a_pin_expires_into_what_the_user_wrote(&stage).await;
        let renewals = || operator.process.log().matches("renewed").count();
        scene
            .eventually("the first certificate to be long replaced", async || (renewals() >= 2).then_some(()))
            .await;
        kubectl_outlasts_a_slow_migration_by_itself(&stage).await;

        operator.kill().await;
        scene
            .given(&[deployment("web", 2, "app=web").with_image("app:3"), deployment("new", 1, "app=new")])
            .await;
        let refused =
            stage.apply(&scene.namespace, "user", &deployment("web", 2, "app=site")).await.unwrap_err();
        assert_mentions(&format!("{refused:#}"), &["field is immutable"]);
    });
}

#[test]
fn a_certificate_that_could_not_be_put_back_is_reported_and_tried_again() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let (operator, scene) =
            (stage.webhook_operator("republish", &[]).await, stage.namespace("republish").await);
        operator
            .relay
            .inject_when(|write| write.path.contains("/mutatingwebhookconfigurations/"), Fault::Refuse(403));
        let reset = r#"[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]"#;
        scene.kubectl(&format!("patch mutatingwebhookconfiguration/reselect --type=json -p {reset}")).await;
        let is_back = |c: &serde_json::Value| c["webhooks"][0]["clientConfig"]["caBundle"].is_string();
        scene.until("MutatingWebhookConfiguration", "reselect", "to have the certificate", is_back).await;
        assert_mentions(
            &operator.process.log(),
            &["can't publish the webhook's certificate", "sandbox relay"],
        );
    });
}

#[test]
fn replicas_share_one_secret_path_and_answer_nowhere_else() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let (addresses, mut replicas) = ([free_address(), free_address()], Vec::new());
        for address in addresses {
            replicas.push(
                stage
                    .operator(&format!("path-{}", address.port()), &[&format!("--webhook-listen={address}")])
                    .await,
            );
        }
        let answers = async |address, path: &str| {
            let mut config = kube::Config::new(format!("https://{address}").parse().unwrap());
            config.accept_invalid_certs = true;
            let review =
                http::Request::post(path).header("content-type", "application/json").body(b"{}".to_vec());
            kube::Client::try_from(config).unwrap().request_text(review.unwrap()).await.is_ok()
        };
        let scene = stage.namespace("path").await;
        scene
            .eventually("both to answer at the published path", async || {
                let configuration = scene.get("MutatingWebhookConfiguration", "reselect").await;
                let path = configuration["webhooks"][0]["clientConfig"]["service"]["path"].as_str()?;
                (answers(addresses[0], path).await && answers(addresses[1], path).await).then_some(())
            })
            .await;
        assert!(!answers(addresses[0], "/").await && !answers(addresses[1], "/guess").await);
    });
}

#[test]
fn a_standby_serves_the_webhook_and_keeps_the_name_free_during_the_swap() {
    run(async {
        let (stage, elect) = (Stage::start(BINARY).await, "--leader-election-namespace=reselect-system");
        let leader = stage.operator("leader", &[elect]).await;
        let scene = stage.automatic("standby").await;
        let leads = async || leader.process.log().contains("became the leader").then_some(());
        scene.eventually("a leader", leads).await;
        let standby = stage.webhook_operator("standby", &[elect]).await;
        scene.given(&release("app=web")).await;
        let witness = scene.witness().await;

        // For as long as the leader's create is refused, the name is free.
        let creates_web = |write: &Relayed| write.method == "POST" && write.path.ends_with("/deployments");
        leader.relay.inject_each(creates_web, Fault::Refuse(500));
        let upgrade = async {
            for object in release("app=site") {
                let apply = async || stage.apply(&scene.namespace, "user", &object).await.ok();
                scene.eventually("the update to pass", apply).await;
            }
        };
        let intruder = async {
            leader.relay.fired().await;
            // A dry run, because the guard fails open when it is slow.
            let create = async || {
                scene.kubectl_with("create --dry-run=server", &[deployment("web", 2, "app=web")]).await.err()
            };
            assert_mentions(
                &scene.eventually("a refusal", create).await,
                &["is changing the selector of Deployment web"],
            );
            leader.relay.disarm();
        };
        tokio::join!(upgrade, intruder);
        scene.until_no_traces().await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
        assert!(standby.relay.writes().iter().all(|write| !write.path.contains("/deployments")));
    });
}

async fn a_pin_expires_into_what_the_user_wrote(stage: &Arc<Stage>) {
    let scene = stage.automatic("expiry").await;
    scene.given(&release("app=web")).await;
    assert_ne!(scene.apply(&service("web", "app=nobody")).await["spec"]["selector"], labels("app=nobody"));
    scene.until_no_traces().await;
    assert_eq!(scene.get("Service", "web").await["spec"]["selector"], labels("app=nobody"));
    scene
        .eventually("an Event", async || {
            scene.kubectl("events --for service/web").await.contains("SelectorHoldExpired").then_some(())
        })
        .await;
    scene.apply(&service("web", "app=web")).await;
}

async fn kubectl_outlasts_a_slow_migration_by_itself(stage: &Arc<Stage>) {
    let scene = stage.automatic("slow").await;
    scene.given(&release("app=web")).await;
    let (witness, upgrade) = (scene.witness().await, deployment("web", 2, "app=site").with_image("app:2"));
    stage.delay_watch("deployments", std::time::Duration::from_secs(3600));
    let recovery = async {
        scene.eventually("a migration", async || scene.names("SelectorMigration").await.pop()).await;
        // Longer than the API server gives one request.
        tokio::time::sleep(std::time::Duration::from_secs(35)).await;
        stage.delay_watch("deployments", std::time::Duration::ZERO);
    };
    let upgrade = [upgrade];
    tokio::join!(scene.kubectl_with("apply --server-side --field-manager=user", &upgrade), recovery)
        .0
        .unwrap();
    scene.until_up(&upgrade).await;
    Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(2);
}
