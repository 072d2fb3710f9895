//! The webhook on pods, which a namespace has while it has a pin. All namespaces share its configuration.

use futures::future::join_all;
use sandbox::{Cluster, Fault};
use serde_json::Value;
use stage::manifests::*;
use stage::{Operator, Scene, Stage};

use crate::{BINARY, Seen, run};

const LONG_PINS: &str = "--service-hold-seconds=300";
const WISH: &str = "app=web,name=web";

fn entry_name(scene: &Scene) -> String {
    format!("pods.{}.reselect.io", scene.namespace)
}

async fn has_entry(scene: &Scene) -> bool {
    let configuration = scene.get("MutatingWebhookConfiguration", "reselect").await;
    configuration["webhooks"].as_array().unwrap().iter().any(|hook| hook["name"] == entry_name(scene))
}

async fn take_entry_away(scene: &Scene) {
    let removal = format!(r#"{{"webhooks":[{{"$patch":"delete","name":"{}"}}]}}"#, entry_name(scene));
    let said = scene.kubectl(&format!("patch mutatingwebhookconfiguration/reselect -p {removal}")).await;
    assert!(!said.contains("no change"), "{said}");
}

async fn serving(scene: Scene) -> Scene {
    scene.given(&[service("web", "app=web"), deployment("web", 1, "app=web")]).await;
    scene
}

async fn pin(scene: &Scene) {
    scene.kubectl_with("apply", &[service("web", WISH)]).await.unwrap();
}

/// Returns when the operator has sent the patch that would put the entry back.
async fn hang_on_entry(operator: &Operator, scene: &Scene) {
    let name = entry_name(scene);
    operator.relay.inject_each(move |write| write.body.contains(&name), Fault::Hang);
    let has_hung = async || {
        // A patch that was already under way can put it back.
        if has_entry(scene).await {
            take_entry_away(scene).await;
        }
        operator.relay.has_fired().then_some(())
    };
    scene.eventually("the patch", has_hung).await;
}

#[test]
fn namespaces_that_pin_at_once_do_not_compete_for_the_webhook_on_pods() {
    run(async {
        let stage = Stage::install(Cluster::start_audited().await.unwrap(), BINARY).await;
        let operator = stage.webhook_operator("crowd", &[]).await;
        let scenes = join_all((0..12).map(async |_| serving(stage.automatic("crowd").await).await)).await;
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

        send(WISH).await;
        let for_pods = hooks()
            .await
            .into_iter()
            .filter(|hook| hook["name"].as_str().unwrap().starts_with("pods.crowd-"));
        assert_eq!(for_pods.count(), scenes.len());
        let with_brakes =
            async || Some(hooks().await).filter(|all| all.len() == installed.len() + 2 * scenes.len());
        let pinned = scenes[0].eventually("the brakes", with_brakes).await;
        assert_eq!(pinned[..installed.len()], installed);
        send("app=web").await;
        scenes[0].eventually("the entries to go", async || (hooks().await == installed).then_some(())).await;

        let writes = operator.relay.writes();
        let patches = Vec::from_iter(writes.iter().filter(|write| write.body.contains("pods.crowd-")));
        assert!(patches.len() >= scenes.len(), "{patches:?}");
        for patch in patches {
            let patch: Value = patch.body.parse().unwrap();
            assert!(patch["metadata"]["resourceVersion"].is_null(), "it can conflict: {patch}");
            let names =
                patch["webhooks"].as_array().unwrap().iter().map(|hook| hook["name"].as_str().unwrap());
            let mut namespaces = Vec::from_iter(names.map(|name| name.rsplit('.').nth(2)));
            namespaces.dedup();
            assert_eq!(namespaces.len(), 1, "{patch}");
        }
        // At once they would make each other start over inside the API server.
        let audit = stage.audit().await.unwrap().into_iter().skip(requests_before);
        let patches =
            audit.filter(|one| one.resource == "mutatingwebhookconfigurations" && one.verb == "patch");
        let mut spans = Vec::from_iter(patches.map(|patch| patch.span));
        spans.sort();
        assert!(spans.len() >= 2 * scenes.len(), "{spans:?}");
        for ([began, ended], [next, _]) in spans.iter().zip(&spans[1..]) {
            let turn_has_lapsed = ended.duration_since(*began).as_secs() >= 4;
            assert!(ended <= next || turn_has_lapsed, "{spans:?}");
        }
    });
}

#[test]
fn the_webhook_on_pods_comes_back_if_it_is_taken_away_during_a_pin() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let _operator = stage.webhook_operator("taken", &[LONG_PINS]).await;
        let scene = serving(stage.automatic("taken").await).await;
        pin(&scene).await;
        // The pin's first pass may be what mends it the first time.
        for _ in 0..2 {
            take_entry_away(&scene).await;
            scene.eventually("the entry", async || has_entry(&scene).await.then_some(())).await;
        }
    });
}

#[test]
fn patches_that_hang_keep_no_other_namespace_from_pinning() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let operator = stage.webhook_operator("hung", &[LONG_PINS]).await;
        let hung = join_all((0..7).map(async |_| serving(stage.automatic("hung").await).await)).await;
        let other = serving(stage.automatic("beside").await).await;
        operator.relay.inject_each(|write| write.body.contains("pods.hung-"), Fault::Hang);
        let stuck = join_all(
            hung.iter().map(async |scene| scene.kubectl_with("apply", &[service("web", WISH)]).await),
        );
        let beside = async {
            for scene in &hung {
                let has_record = async || scene.list("ControllerRevision").await.pop();
                scene.eventually("its pin to begin", has_record).await;
            }
            other.kubectl_with("apply --request-timeout=25s", &[service("web", WISH)]).await.unwrap();
        };
        tokio::select! { () = beside => {}, _ = stuck => panic!("they did not hang") }
        assert!(has_entry(&other).await);
    });
}

#[test]
fn a_pin_is_tended_while_its_patch_hangs() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let operator = stage.webhook_operator("tended", &[LONG_PINS]).await;
        let scene = serving(stage.automatic("tended").await).await;
        let witness = scene.witness().await;
        pin(&scene).await;
        hang_on_entry(&operator, &scene).await;

        scene.kubectl("label pods --all name=web").await;
        let is_as_written = |web: &Value| web["spec"]["selector"] == labels(WISH);
        scene.until("Service", "web", "to be as written", is_as_written).await;
        let log = operator.process.log();
        assert!(!log.contains("gave no answer"), "the pin waited for the patch:\n{log}");
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 1);
    });
}

#[test]
fn a_pod_is_admitted_when_its_review_runs_out_of_time() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let operator = stage.webhook_operator("late", &[LONG_PINS, "--webhook-wait-seconds=5"]).await;
        let scene = serving(stage.automatic("late").await).await;
        let service = [service("web", WISH)];
        scene.eventually("the pin", async || scene.kubectl_with("apply", &service).await.ok()).await;
        scene.eventually("the entry", async || has_entry(&scene).await.then_some(())).await;

        operator.relay.on_reads(|_| Some(Fault::Hang));
        scene.kubectl_with("create", &[pod("late", "app=web")]).await.unwrap();
    });
}
