//! What a namespace with a pin can do while the operator is down.

use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Scene, Stage};

use crate::{BINARY, Seen, assert_mentions, run};

const WISH: &str = "app=web,name=web";
const DEPLOY: &str = "set image deploy/web *=app:2 --dry-run=server";

async fn kubectl(scene: &Scene, line: &str) -> Result<String, String> {
    scene.attempt("kubectl", &Vec::from_iter(line.split(' ')), "").await
}

async fn pinned(scene: Scene) -> Scene {
    scene.given(&[service("web", "app=web"), deployment("web", 1, "app=web")]).await;
    scene.kubectl_with("apply", &[service("web", WISH)]).await.unwrap();
    until_entries(&scene, 2).await;
    scene
}

async fn until_closed(scene: &Scene) {
    let cause = format!("a-selector-is-pinned.start-the-operator.{}", scene.namespace);
    let refusal = async || kubectl(scene, DEPLOY).await.err().filter(|said| said.contains(&cause));
    scene.eventually("a deploy to be refused", refusal).await;
}

async fn until_entries(scene: &Scene, count: usize) {
    let name = format!(".{}.reselect.io", scene.namespace);
    let has_them =
        |configuration: &Value| configuration["webhooks"].to_string().matches(&name).count() == count;
    scene.until("MutatingWebhookConfiguration", "reselect", "to have just those entries", has_them).await;
}

#[test]
fn a_rollout_is_refused_unless_a_selector_may_be_waiting_for_it() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let mut operator = stage.webhook_operator("down", &["--service-hold-seconds=300"]).await;
        let scene = pinned(stage.automatic("down").await).await;
        scene.given(&[deployment("db", 1, "app=db"), deployment("idle", 0, "app=web,name=idle")]).await;
        let witness = scene.witness().await;
        operator.kill().await;
        until_closed(&scene).await;
        operator.restart().await;
        scene.eventually("the operator to answer", async || kubectl(&scene, DEPLOY).await.ok()).await;
        until_entries(&scene, 2).await;
        operator.kill().await;

        assert_mentions(&scene.shell("reselect resume service/typo --local").await, &["not pinned"]);
        assert_mentions(&kubectl(&scene, "rollout restart deploy/web").await.unwrap_err(), &["is-pinned"]);
        for line in [
            r#"patch deploy/web --dry-run=server -p {"spec":{"template":{"metadata":{"labels":{"name":"web"}}}}}"#,
            "rollout restart deploy/db deploy/idle",
            "create deployment next --image=app:1",
            "delete deploy/next",
            "scale deploy/web --replicas=2",
            "annotate deploy/web reselect.io/automatic=disabled",
            DEPLOY,
        ] {
            kubectl(&scene, line).await.unwrap();
        }
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 1);

        scene.kubectl(&format!("delete namespace {} --timeout=60s", scene.namespace)).await;
        until_entries(&scene, 2).await;
        operator.restart().await;
        until_entries(&scene, 0).await;
    });
}

#[test]
fn a_pin_that_stays_on_its_old_selector_stops_no_rollout() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let mut operator = stage.webhook_operator("rest", &["--service-hold-seconds=8"]).await;
        let scene = stage.automatic("rest").await;
        scene.given(&[service("web", "app=web"), deployment("web", 1, "app=web")]).await;
        let blocked =
            deployment("web", 1, WISH).with(json!({"metadata": {"finalizers": ["example.com/keep"]}}));
        scene.kubectl(r#"patch deploy/web -p {"metadata":{"finalizers":["example.com/keep"]}}"#).await;
        scene.kubectl_with("apply", &[blocked, service("web", WISH)]).await.unwrap_err();
        let rests = |service: &Value| service["spec"]["selector"] == labels("app=web");
        scene.until("Service", "web", "to wait on its old selector", rests).await;
        let witness = scene.witness().await;
        until_entries(&scene, 1).await;
        operator.kill().await;

        scene
            .eventually("a deploy to pass", async || kubectl(&scene, "rollout restart deploy/web").await.ok())
            .await;
        scene.settled("Deployment", "web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 1);
    });
}

#[test]
fn a_rollout_passes_while_a_local_process_tends_the_pin() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let mut operator = stage.webhook_operator("local", &[]).await;
        let scene = pinned(stage.automatic("local").await).await;
        operator.kill().await;
        until_closed(&scene).await;

        let deploy = async {
            scene.eventually("the deploy to pass", async || kubectl(&scene, DEPLOY).await.ok()).await;
            assert_ne!(scene.get("Service", "web").await["spec"]["selector"], labels(WISH));
            scene.kubectl("label pods --all name=web").await;
        };
        tokio::join!(scene.shell("reselect resume service/web --local"), deploy);
        assert_eq!(scene.get("Service", "web").await["spec"]["selector"], labels(WISH));
        until_entries(&scene, 0).await;
    });
}
