//! jaeger-operator 1.19 puts the user's labels into a selector that 1.18 made without them. It also turns off
//! service links, which replaces the pod.

use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};
use stage::Scene;
use stage::manifests::*;

use crate::{Seen, example};

const OWN: &str = "app=jaeger,app.kubernetes.io/name=traces,app.kubernetes.io/instance=traces,app.kubernetes.io/component=all-in-one,app.kubernetes.io/part-of=jaeger,app.kubernetes.io/managed-by=jaeger-operator";
const USERS: &str = "team=observability";

/// Does what the real operator does to an all-in-one instance on each reconcile.
struct StandIn<'a> {
    scene: &'a Scene,
    /// Stands for the Jaeger resource.
    owner: Value,
    last_error: Mutex<String>,
}

impl StandIn<'_> {
    async fn put(&self, wished: Value) -> Result<(), String> {
        let (kind, name) = (wished["kind"].as_str().unwrap(), wished["metadata"]["name"].as_str().unwrap());
        let Scene { stage, namespace, .. } = self.scene;
        let result = match self.scene.find(kind, name).await {
            None => stage.create(namespace, &wished).await,
            Some(mut live) => {
                live["spec"] = wished["spec"].clone().with(json!({"clusterIP": live["spec"]["clusterIP"]}));
                stage.replace(namespace, &live.with(json!({"metadata": wished["metadata"]}))).await
            }
        };
        result.map(drop).map_err(|error| format!("{error:#}"))
    }

    async fn reconcile(&self, selector: &str, pod_spec: Value) -> Result<(), String> {
        let marks = controlled_by(&self.owner).with(json!({"metadata": {"labels": labels(OWN)}}));
        self.put(service("traces-query", OWN).with(marks.clone())).await?;
        for other in self.scene.list("Deployment").await {
            let (name, labels) = (other["metadata"]["name"].as_str().unwrap(), &other["metadata"]["labels"]);
            if name != "traces"
                && labels["app.kubernetes.io/instance"] == "traces"
                && labels["app.kubernetes.io/managed-by"] == "jaeger-operator"
            {
                self.scene.delete("Deployment", name).await;
            }
        }
        self.put(deployment("traces", 1, selector).with_pod_labels(USERS).with_pod_spec(pod_spec).with(marks))
            .await
    }

    async fn run_1_19(&self) -> ! {
        loop {
            let error = self
                .reconcile(&format!("{OWN},{USERS}"), json!({"enableServiceLinks": false}))
                .await
                .err()
                .unwrap_or_default();
            *self.last_error.lock().unwrap() = error;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

async fn upgrade(scene: &Scene, meanwhile: impl AsyncFnOnce(&StandIn)) {
    let owner =
        scene.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "traces"}})).await;
    let operator = StandIn { scene, owner, last_error: Mutex::new("not run yet".into()) };
    operator.reconcile(OWN, json!({})).await.unwrap();
    scene.until_up(&[deployment("traces", 1, OWN)]).await;
    let (witness, pod) = (scene.witness().await, scene.pod_uids().await);

    let converged = async {
        meanwhile(&operator).await;
        scene
            .eventually("1.19 to reconcile", async || {
                operator.last_error.lock().unwrap().is_empty().then_some(())
            })
            .await;
        scene.until_no_traces().await;
        scene.settled("Deployment", "traces").await
    };
    let traces = tokio::select! { traces = converged => traces, never = operator.run_1_19() => never };
    assert_eq!(traces["spec"]["selector"]["matchLabels"], labels(&format!("{OWN},{USERS}")));
    assert_eq!(traces["metadata"]["ownerReferences"][0]["uid"], operator.owner["metadata"]["uid"]);
    assert_ne!(scene.pod_uids().await, pod);
    Seen::by(&witness, scene).await.endpoints_at_least("traces-query", 1).replaced(1);
}

#[test]
fn the_upgrade_converges_by_itself() {
    super::story(async |scene| upgrade(&scene, async |_| {}).await);
}

#[test]
fn without_the_webhook_it_fails_until_the_example_is_applied() {
    crate::story(async |scene| {
        upgrade(&scene, async |operator| {
            let stuck =
                async || operator.last_error.lock().unwrap().contains("field is immutable").then_some(());
            scene.eventually("the upgrade to fail", stuck).await;
            scene.kubectl(&format!("apply -f {}", example("jaeger.yaml"))).await;
            scene.phase("traces", "Complete").await;
        })
        .await;
    });
}
