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
    scene
}

async fn until_closed(scene: &Scene) {
    scene.eventually("a deploy to be refused", async || kubectl(scene, DEPLOY).await.err()).await;
}

async fn until_entries(scene: &Scene, count: usize) {
    let name = format!(".{}.reselect.io", scene.namespace);
    let has_them =
        |configuration: &Value| configuration["webhooks"].to_string().matches(&name).count() == count;
    scene.until("MutatingWebhookConfiguration", "reselect", "to have just those entries", has_them).await;
}

/// The rest of the release: its pods get the label that the Service waits for.
async fn deploy_the_rest(scene: &Scene) {
    let labelled = json!({"template": {"metadata": {"labels": labels(WISH)}}});
    let workload = [deployment("web", 1, "app=web").with_spec(labelled)];
    scene.eventually("the deploy to pass", async || scene.kubectl_with("apply", &workload).await.ok()).await;
}

#[test]
fn every_write_of_a_release_is_refused_and_the_others_pass() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let mut operator = stage.webhook_operator("down", &["--service-hold-seconds=300"]).await;
        let scene = pinned(stage.automatic("down").await).await;
        scene.given(&[service("db", "app=db"), deployment("db", 1, "app=db")]).await;
        scene.kubectl("create pdb db --selector=app=db --min-available=1").await;
        scene.kubectl("rollout pause deploy/db").await;
        let witness = scene.witness().await;
        let refused = [
            "rollout restart deploy/web",
            "rollout resume deploy/db",
            "create deployment next --image=app:1",
            "delete deploy/web",
            "set selector service/db name=db",
            "set selector service/web name=site",
            r#"patch pdb/db --type=merge -p {"spec":{"selector":{"matchLabels":{"name":"db"}}}}"#,
        ];
        for line in refused.iter().filter(|line| !line.starts_with("rollout")) {
            kubectl(&scene, &format!("{line} --dry-run=server")).await.unwrap();
        }
        operator.kill().await;

        until_closed(&scene).await;
        let cause = format!("a-selector-is-pinned.start-the-operator.{}", scene.namespace);
        for line in refused {
            assert_mentions(&kubectl(&scene, line).await.unwrap_err(), &[&cause]);
        }
        for line in [
            "annotate deploy/web service/web note=kept",
            "scale deploy/web --replicas=2",
            "rollout pause deploy/web",
            "annotate deploy/web deploy/db reselect.io/automatic=disabled",
            DEPLOY,
            "delete deploy/db",
        ] {
            kubectl(&scene, line).await.unwrap();
        }
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 1);

        scene.kubectl("annotate deploy/web reselect.io/automatic-").await;
        scene.kubectl(&format!("delete namespace {} --timeout=60s", scene.namespace)).await;
        until_entries(&scene, 2).await;
        operator.restart().await;
        until_entries(&scene, 0).await;
    });
}

#[test]
fn a_service_waits_for_the_deploy_that_was_refused() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let mut operator = stage.webhook_operator("back", &["--service-hold-seconds=8"]).await;
        let scene = pinned(stage.automatic("back").await).await;
        operator.kill().await;
        let witness = scene.witness().await;
        until_closed(&scene).await;
        // Times are kept in seconds.
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        operator.restart().await;

        // On its old selector it needs no gate.
        until_entries(&scene, 1).await;
        assert_mentions(&scene.shell("reselect status").await, &["service/web", "may have been refused"]);
        deploy_the_rest(&scene).await;
        until_entries(&scene, 0).await;
        assert_eq!(scene.get("Service", "web").await["spec"]["selector"], labels(WISH));
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 1);
    });
}

#[test]
fn a_release_passes_while_a_local_process_tends_the_pin() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let mut operator = stage.webhook_operator("local", &[]).await;
        let scene = pinned(stage.automatic("local").await).await;
        operator.kill().await;
        until_closed(&scene).await;

        tokio::join!(scene.shell("reselect resume service/web --local"), deploy_the_rest(&scene));
        assert_eq!(scene.get("Service", "web").await["spec"]["selector"], labels(WISH));
        until_entries(&scene, 0).await;
    });
}
