//! What could spoil a hand-over is found before the source is deleted. What comes later can't stop it.

use axum::Json;
use axum_server::tls_rustls::RustlsConfig;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Promise, Scene};
use tokio::task::JoinSet;

use crate::modes::assert_ordinary;
use crate::{Seen, assert_mentions, story, story_for_each_strategy};

/// A webhook that sets this part of each new template, from its workload's name. It stops when dropped.
async fn injector(
    scene: &Scene,
    example: Value,
    (part, value): (&'static str, fn(&Value) -> Value),
) -> JoinSet<std::io::Result<()>> {
    let answer = async move |Json(review): Json<Value>| {
        let request = &review["request"];
        let (path, value) = (format!("/spec/template/{part}"), value(&request["object"]["metadata"]["name"]));
        let patch = json!([{"op": "add", "path": path, "value": value}]);
        let response = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())});
        Json(json!({"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response}))
    };
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let tls = RustlsConfig::from_pem(issued.cert.pem().into(), issued.signing_key.serialize_pem().into())
        .await
        .unwrap();
    let (address, mut server) = (stage::free_address(), JoinSet::new());
    let router = axum::Router::new().fallback(axum::routing::post(answer));
    server.spawn(axum_server::bind_rustls(address, tls).serve(router.into_make_service()));
    let client =
        json!({"url": format!("https://{address}/"), "caBundle": BASE64_STANDARD.encode(issued.cert.pem())});
    scene.mutate_with(client, example).await;
    server
}

#[test]
fn a_webhook_that_would_change_the_template_stalls_until_the_workload_has_that_change() {
    story(async |scene| {
        let db = workload("StatefulSet", "db", 2, "app=db");
        scene.given(std::slice::from_ref(&db)).await;
        let uid = scene.get("StatefulSet", "db").await["metadata"]["uid"].clone();
        let note = |name: &Value| json!({"injected-for": name});
        let example = workload("StatefulSet", "other", 0, "a=b");
        let _injector = injector(&scene, example, ("metadata/annotations", note)).await;
        scene
            .apply(&in_place("db", "app=store").with_spec(json!({"workloadRef": {"kind": "StatefulSet"}})))
            .await;
        assert_mentions(
            &scene.stalled("db", "TemplateWouldChange").await,
            &["metadata.annotations", "StatefulSet db"],
        );
        assert_eq!(scene.get("StatefulSet", "db").await["metadata"]["uid"], uid);

        scene.set_mode("db", "Pause").await;
        scene.phase("db", "Paused").await;
        scene
            .given(
                &[db.with_spec(json!({"template": {"metadata": {"annotations": {"injected-for": "db"}}}}))],
            )
            .await;
        let witness = scene.witness().await;
        scene.set_mode("db", "Run").await;
        scene.completed("db").await;
        scene.caught_up("StatefulSet", "db").await;
        Seen::by(&witness, &scene).await.replaced(0);
    });
}

#[test]
fn a_garbage_collector_that_does_nothing_stalls_before_anything_moves() {
    story_for_each_strategy(async |scene, strategy| {
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        let (witness, web) = (scene.witness().await, scene.get("Deployment", "web").await);
        // The sandbox's controllers write as its administrator.
        let example = json!({"apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": {"name": "other"}, "revision": 1, "data": {}});
        scene
            .allow_only(&["CREATE", "UPDATE", "DELETE"], "request.userInfo.username != 'admin'", example)
            .await;
        scene.apply(&migration("web", "app=site").with_strategy(strategy)).await;
        assert_mentions(&scene.stalled("web", "GarbageCollectorStuck").await, &["kube-controller-manager"]);
        assert_ordinary(&scene, "Deployment", &web["metadata"]["uid"]).await;
        Seen::by(&witness, &scene).await.replaced(0);

        scene.allow_all("ControllerRevision").await;
        scene.completed("web").await;
    });
}

const NOT_SITE: &str =
    "!has(object.spec.ports) || !has(object.spec.selector.app) || object.spec.selector.app != 'site'";

#[test]
fn a_final_selector_that_would_be_refused_stalls_before_the_source_is_deleted() {
    story(async |mut scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        let web = scene.get("Deployment", "web").await;
        scene.migrate_until(&in_place("web", "app=site"), "ClaimSource").await;
        scene.allow_only(&["CREATE", "UPDATE"], NOT_SITE, service("other", "app=site")).await;
        scene.operator().restart().await;
        assert_mentions(&scene.stalled("web", "RequestRefused").await, &["patch Service web"]);
        assert_ordinary(&scene, "Deployment", &web["metadata"]["uid"]).await;
    });
}

#[test]
fn one_that_is_refused_only_afterwards_keeps_its_pods_while_the_workload_comes_back() {
    story(async |mut scene| {
        let change = in_place("web", "app=site").with_spec(json!({"workloadRef": {"kind": "StatefulSet"}}));
        scene.given(&[service("web", "app=web"), workload("StatefulSet", "web", 2, "app=web")]).await;
        let witness = scene.witness().await;
        scene.migrate_until_held(&change).await;
        scene.allow_only(&["CREATE", "UPDATE"], NOT_SITE, service("other", "app=site")).await;
        scene.operator().restart().await;
        scene.stalled("web", "RequestRefused").await;
        scene.kubectl("scale statefulset/web --replicas=3").await;
        scene
            .eventually("a new pod to serve", async || (witness.now().endpoints["web"] == 3).then_some(()))
            .await;

        scene.allow_all("Service").await;
        scene.completed("web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).started_and_stopped(1, 0);
    });
}

#[test]
fn a_deployment_does_not_roll_away_from_a_service_that_is_stuck_on_its_hash() {
    story(async |mut scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        let witness = scene.witness().await;
        scene.migrate_until(&in_place("web", "app=site"), "MovePods").await;
        scene.allow_only(&["CREATE", "UPDATE"], NOT_SITE, service("other", "app=site")).await;
        scene.operator().restart().await;
        scene.stalled("web", "RequestRefused").await;
        let deployed = scene.patch("Deployment", "web", json!({}).with_image("app:2")).await;
        assert_eq!(deployed["spec"]["paused"], true);

        scene.allow_all("Service").await;
        scene.completed("web").await;
        scene.settled("Deployment", "web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(2);
    });
}

#[test]
fn dependents_that_come_after_the_source_is_deleted_keep_the_pods() {
    story(async |mut scene| {
        let sibling = deployment("sibling", 1, "app=web,part=b");
        let before = [deployment("web", 2, "app=web,part=a"), sibling.clone()];
        let late = [network_policy("late", "app=web,part=a"), service("shared", "app=web")];
        scene.given(&before).await;
        scene.migrate_until_held(&in_place("web", "app=site,part=a")).await;
        scene.given(&late).await;
        let after = [deployment("web", 2, "app=site,part=a"), sibling];
        let (witness, promise) =
            (scene.witness().await, Promise::watch(&scene, &before, &after).await.keeping(&before, &late));
        scene.operator().restart().await;
        scene.phase("web", "Complete").await;
        promise.assert_kept(&scene).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("shared", 3).replaced(0);
    });
}

#[test]
fn a_webhook_that_would_take_the_gate_off_a_replica_set_stalls_before_anything_changes() {
    story(async |scene| {
        scene.given(&[deployment("web", 2, "app=web")]).await;
        let (example, class) =
            (workload("ReplicaSet", "other", 0, "a=b"), |_: &Value| json!("system-node-critical"));
        let _injector = injector(&scene, example, ("spec/priorityClassName", class)).await;
        scene.apply(&in_place("web", "app=site")).await;
        assert_mentions(
            &scene.stalled("web", "TemplateWouldChange").await,
            &["priorityClassName", "ReplicaSet web-"],
        );
        assert!(scene.relay().writes().iter().all(|write| write.path.ends_with("/status")));
    });
}
