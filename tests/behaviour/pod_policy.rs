//! The policy that gives a pin's label to new pods, where Kubernetes serves MutatingAdmissionPolicies.

use std::sync::Arc;

use sandbox::Cluster;
use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Scene, Stage, repository};

use crate::{BINARY, run};

const LABEL: &str = "reselect.io/hold-0";

/// Whether a dry run gives the pod the label of the record.
async fn gets_label(scene: &Scene, pod: &Value) -> bool {
    let created = scene.kubectl_with("create --dry-run=server -o json", std::slice::from_ref(pod)).await;
    let labels = created.unwrap().parse::<Value>().unwrap()["metadata"]["labels"].take();
    assert!(labels["reselect.io/hold-1"].is_null(), "it has the label of another pin");
    labels[LABEL] == "true"
}

/// Returns a namespace with a record for these pods, once the policy gives its label to `first`.
async fn recorded(stage: &Arc<Stage>, takers: &str, first: &Value) -> Scene {
    let scene = stage.namespace("takers").await;
    let metadata = json!({"name": "reselect-hold-0", "labels": {"reselect.io/held-service": "true"}, "annotations": {LABEL: takers, "reselect.io/hold-1": "!"}});
    let record = json!({"apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": metadata, "revision": 1, "data": {}});
    scene.apply(&record).await;
    scene
        .eventually("the policy to label a pod", async || gets_label(&scene, first).await.then_some(()))
        .await;
    scene
}

/// With the policy as Helm renders it for this cluster.
async fn stage() -> Arc<Stage> {
    let cluster = Cluster::start_with_mutating_policies().await.unwrap();
    let mut helm = cluster.command("helm");
    helm.args(["template", "reselect", "--validate", "--show-only=templates/pod-policy.yaml"]);
    let policy = helm.arg(repository("config/chart")).output().await.unwrap();
    assert!(policy.status.success(), "{policy:?}");
    cluster.kubectl_stdin(&["apply", "-f", "-"], &String::from_utf8(policy.stdout).unwrap()).await.unwrap();
    Stage::install(cluster, BINARY).await
}

#[test]
fn a_pod_gets_the_label_if_the_record_names_its_labels_or_its_workload() {
    run(async {
        let stage = stage().await;
        let with = |labels| pod("new", labels);
        let of = |kind: &str, name: &str| {
            let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "1"});
            with("pod-template-hash=5d").with(json!({"metadata": {"ownerReferences": [owner]}}))
        };
        for (takers, own, others) in [
            (
                "app=web,tier=ui name=a",
                vec![with("app=web,tier=ui,x=y"), with("name=a")],
                vec![with("app=web"), with("")],
            ),
            (
                "app=web=site",
                vec![with("app=web"), with("app=site")],
                vec![with("app=we"), with("app=app"), with("app=")],
            ),
            (
                "app,!tier=db=,!old",
                vec![with("app=a"), with("app=a,tier=ui")],
                vec![with("app=a,tier="), with("app=a,old=1")],
            ),
            ("!", vec![with(""), with("app=a")], vec![]),
            (" app=a", vec![with("app=a")], vec![with(""), with("app=b")]),
            (
                "Deployment/web StatefulSet/db",
                vec![of("ReplicaSet", "web-5d"), of("StatefulSet", "db")],
                vec![of("ReplicaSet", "web-next-5d"), of("ReplicaSet", "db-5d"), of("DaemonSet", "db")],
            ),
        ] {
            let scene = recorded(&stage, takers, &own[0]).await;
            for pod in own.iter().chain(&others) {
                assert_eq!(gets_label(&scene, pod).await, own.contains(pod), "{takers}: {pod}");
            }
        }
    });
}

#[test]
fn a_service_that_is_pinned_by_label_gets_new_pods_while_the_operator_is_down() {
    run(async {
        let stage = stage().await;
        recorded(&stage, "!", &pod("new", "")).await;
        let mut operator = stage.webhook_operator("down", &["--service-hold-seconds=300"]).await;
        let scene = stage.automatic("down").await;
        let workloads = ["a", "b"].map(|name| deployment(name, 2, &format!("app=web,part={name}")));
        scene.given(&[&[service("web", "app=web")], &workloads[..]].concat()).await;
        scene.kubectl_with("apply", &[service("web", "app=site")]).await.unwrap();
        operator.kill().await;

        scene.kubectl("delete pods --all").await;
        scene.given(&[deployment("wished", 1, "app=site"), deployment("db", 1, "app=db")]).await;
        let endpoints = async || {
            let slices = scene.kubectl("get endpointslices -l kubernetes.io/service-name=web -o json").await;
            let slices = slices.parse::<Value>().unwrap()["items"].take();
            let all = slices.as_array()?.iter().flat_map(|slice| slice["endpoints"].as_array()).flatten();
            let ready = all.filter(|endpoint| endpoint["conditions"]["ready"] == true);
            let mut owners =
                Vec::from_iter(ready.flat_map(|one| one["targetRef"]["name"].as_str()?.split('-').next()));
            owners.sort();
            (owners == ["a", "a", "b", "b", "wished"]).then_some(())
        };
        scene.eventually("the Service to have the new pods", endpoints).await;

        operator.restart().await;
        stage.until_webhook_answers().await;
        scene.kubectl_with("apply", &[service("web", "app=web")]).await.unwrap();
        scene.kubectl("delete deployment/wished").await;
        scene.until_no_traces().await;
    });
}

#[test]
fn the_webhook_takes_off_the_label_of_a_pin_that_has_ended_and_the_policy_then_runs_again() {
    run(async {
        let stage = stage().await;
        let _operator = stage.webhook_operator("again", &["--service-hold-seconds=300"]).await;
        let scene = recorded(&stage, "app=new", &pod("new", "app=new")).await;
        scene.kubectl(&format!("label namespace {} reselect.io/automatic=enabled", scene.namespace)).await;
        scene.given(&[service("web", "app=web"), deployment("web", 1, "app=web")]).await;
        scene.kubectl_with("apply", &[service("web", "app=site")]).await.unwrap();

        let new = [pod("new", "app=new,reselect.io/hold-ended=true")];
        let created = scene.kubectl_with("create -o jsonpath={.metadata.labels}", &new).await.unwrap();
        assert_eq!(created.parse::<Value>().unwrap(), labels(&format!("app=new,{LABEL}=true")));
    });
}
