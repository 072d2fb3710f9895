//! Ordinary writes to a dependent that is pinned, or that pin it.

use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Scene, Stage};

use super::{PIN_LASTS, story, until_pins_stay};
use crate::verdicts::{fixture, objects};
use crate::{BINARY, Seen, assert_mentions, run};

/// Its Service spans two revisions, and so is pinned by a label.
fn shop(group: &str) -> [Value; 3] {
    let workload = |name| deployment(name, 1, &format!("{group},part={name}"));
    [service("web", group), workload("a"), workload("b")]
}

fn admitting(peer: &str, ports: &[u16]) -> Value {
    let ports = Value::from_iter(ports.iter().map(|port| json!({"port": port, "protocol": "TCP"})));
    let rule = json!({"from": [{"podSelector": {"matchLabels": labels(peer)}}], "ports": ports});
    network_policy("db", "app=db").with_spec(json!({"ingress": [rule]}))
}

async fn ports_open_to(scene: &Scene, pod: &Value) -> Vec<Value> {
    let rules = scene.get("NetworkPolicy", "db").await["spec"]["ingress"].as_array().unwrap().clone();
    let own = rules
        .iter()
        .filter(|rule| stage::selects(&rule["from"][0]["podSelector"], &pod["metadata"]["labels"]));
    own.flat_map(|rule| rule["ports"].as_array().unwrap()).map(|port| port["port"].clone()).collect()
}

#[test]
fn an_old_peer_gets_no_port_that_comes_with_its_replacement() {
    story(async |scene| {
        scene.given(&[deployment("guest", 1, "app=guest"), admitting("app=guest", &[80])]).await;
        let (guest, wanted) = (&scene.pods().await[0], [admitting("app=admin", &[80, 22])]);
        for _ in 0..2 {
            scene.kubectl_with("apply --server-side --force-conflicts", &wanted).await.unwrap();
            assert_eq!(ports_open_to(&scene, guest).await, [80]);
        }
        scene.assert_as_written(&wanted).await;
    });
}

#[test]
fn a_patch_there_and_back_leaves_the_selector_as_it_was() {
    story(async |scene| {
        let web = [service("web", "app=web,version=1")];
        scene
            .given(&[
                web[0].clone(),
                deployment("web", 1, "app=web,version=1"),
                deployment("db", 1, "app=db,version=1"),
            ])
            .await;
        let witness = scene.witness().await;
        for version in ["2", "3", "1"] {
            scene
                .kubectl(&format!(
                    r#"patch service/web -p {{"spec":{{"selector":{{"version":"{version}"}}}}}}"#
                ))
                .await;
        }
        scene.assert_as_written(&web).await;
        let seen = Seen::by(&witness, &scene).await;
        assert_eq!(seen.endpoints_at_least("web", 1).report.most_endpoints["web"], 1);
    });
}

#[test]
fn a_pinned_service_may_be_replaced_by_force_and_restored_from_a_copy() {
    story(async |scene| {
        scene.given(&shop("app=web")).await;
        let after = shop("name=web");
        scene.apply(&after[0]).await;
        let mut copy = scene.get("Service", "web").await;
        copy["metadata"]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| ["name", "labels", "annotations"].contains(&key.as_str()));
        let copy = [copy];
        scene.kubectl_with("replace --force", &copy).await.unwrap();
        scene.endpoints_settled().await;
        let witness = scene.witness().await;
        scene.given(&after[1..]).await;
        scene.assert_as_written(&after).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2);

        scene.kubectl_with("replace --force", &copy).await.unwrap();
        scene.assert_as_written(&after).await;
    });
}

#[test]
fn each_pin_of_a_refused_release_names_its_own_workload() {
    story(async |scene| {
        let [before, mut after] = fixture("two-refused").map(|text| objects(&text));
        scene.given(&before).await;
        for workload in after.iter_mut().filter(|object| object["kind"] == "Deployment") {
            workload["spec"]["minReadySeconds"] = (-1).into();
        }
        scene.kubectl_with("apply --server-side --force-conflicts", &after).await.unwrap_err();
        let status = until_pins_stay(&scene).await;
        for name in ["api", "web"] {
            let row = status.lines().find(|line| line.starts_with(&format!("service/{name}"))).unwrap();
            assert_mentions(row, &[&format!("Deployment {name}, whose update was refused")]);
        }
    });
}

#[test]
fn the_service_of_a_refused_release_gets_new_pods_with_no_operator() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let (mut operator, scene) = (
            stage.webhook_operator("rested", &["--service-hold-seconds=3"]).await,
            stage.automatic("rested").await,
        );
        let (before, after) = (shop("app=web"), shop("name=web"));
        scene.given(&before).await;
        let broken = after[1].clone().with_spec(json!({"minReadySeconds": -1}));
        scene
            .kubectl_with("apply --server-side --force-conflicts", &[broken, after[0].clone()])
            .await
            .unwrap_err();
        scene
            .until("Service", "web", "to wait on its old selector", |web| {
                web["spec"]["selector"] == labels("app=web")
            })
            .await;
        assert_mentions(&until_pins_stay(&scene).await, &["service/web", "name=web"]);
        operator.kill().await;
        scene.kubectl("delete pods --all").await;
        scene.until_up(&before).await;
        let witness = scene.witness().await;
        scene.eventually("the new pods", async || (witness.now().endpoints["web"] == 2).then_some(())).await;
    });
}

#[test]
fn a_service_that_a_cilium_policy_names_never_selects_a_hash() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let (operator, scene) =
            (stage.webhook_operator("cilium", &[PIN_LASTS]).await, stage.automatic("cilium").await);
        let egress = json!({"endpointSelector": {}, "egress": [{"toServices": [{"k8sService": {"serviceName": "web"}}]}]});
        let policy = object("cilium.io/v1", "CiliumNetworkPolicy", "clients", egress);
        scene.given(&[definition("cilium.io", "CiliumNetworkPolicy", json!({})), policy]).await;
        scene.given(&[service("web", "app=web"), deployment("web", 1, "app=web")]).await;

        scene.migrate(&in_place("web", "app=site")).await;
        let writes = operator.relay.writes();
        let edits = Vec::from_iter(writes.iter().filter(|write| write.path.ends_with("/services/web")));
        assert!(
            !edits.is_empty() && edits.iter().all(|edit| !edit.body.contains("pod-template-hash")),
            "{edits:?}"
        );

        scene
            .kubectl_with("apply --server-side --force-conflicts", &[service("web", "app=typo")])
            .await
            .unwrap();
        assert_mentions(
            &scene.get("Service", "web").await["spec"]["selector"].to_string(),
            &["reselect.io/hold-"],
        );
    });
}

#[test]
fn a_selector_that_is_not_valid_is_refused_by_kubernetes_as_ever() {
    story(async |scene| {
        let given = [service("web", "app=web"), deployment("web", 1, "app=web")];
        scene.given(&given).await;
        for value in ["not valid", "site,tier=ui"] {
            let web = service("web", "").with_spec(json!({"selector": {"app": value}}));
            let refusal = scene.kubectl_with("apply", &[web]).await.unwrap_err();
            assert_mentions(&refusal, &["spec.selector: Invalid value"]);
        }
        scene.assert_as_written(&given).await;
    });
}
