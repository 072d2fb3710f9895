//! Upgrades that fail on the way, and those that had failed before.

use serde_json::{Value, json};
use stage::Promise;
use stage::manifests::*;

use super::{Desk, shop, with_both, with_helm_4};
use crate::automatic::client::Client;
use crate::{Seen, assert_mentions};

/// With a new image, whose pods never get ready.
pub fn broken(objects: &[Value]) -> Vec<Value> {
    let broken = |object: &Value| match object["kind"] == "Deployment" {
        true => object.clone().with_image("app:2").with_pod_spec(json!({"nodeSelector": {"no": "node"}})),
        false => object.clone(),
    };
    objects.iter().map(broken).collect()
}

async fn fail(desk: &Desk, command: &str, objects: &[Value]) -> crate::cli::Ran {
    desk.send(&format!("{command} --timeout 15s"), &broken(objects)).await
}

fn atomic(desk: &Desk) -> String {
    format!(
        "reselect helm upgrade --{}",
        if desk.client == Client::Helm3 { "atomic" } else { "rollback-on-failure" }
    )
}

#[test]
fn a_failed_atomic_upgrade_ends_at_the_old_revision_and_loses_no_endpoint() {
    with_both(async |desk| {
        let (before, after, scene) = (shop("app=web"), shop("name=web"), &desk.scene);
        desk.install(&before).await;
        let (witness, promise) = (scene.witness().await, Promise::watch(scene, &before, &after).await);
        let pods = scene.pod_uids().await;
        assert_mentions(
            &fail(&desk, &atomic(&desk), &after).await.exits(1).err,
            &["rolled back to revision 1"],
        );
        scene.assert_as_written(&before).await;
        assert_eq!(
            (desk.statuses().await.as_str(), scene.pod_uids().await),
            ("superseded failed deployed", pods)
        );
        promise.assert_kept(scene).await;
        Seen::by(&witness, scene).await.endpoints_at_least("web", 2);
    });
}

#[test]
fn an_atomic_upgrade_that_is_told_to_stop_while_helm_waits_goes_back() {
    with_both(async |desk| {
        desk.install(&shop("app=web")).await;
        let witness = desk.scene.witness().await;
        desk.write_values("new.json", &broken(&shop("name=web")));
        let has_begun = "kubectl get pods -n $NS | grep Pending || ! kill -0 $!";
        let start = format!("{} demo ./chart -n $NS -f new.json", atomic(&desk));
        let stopped =
            desk.shell(&format!("{start} & until {has_begun}; do sleep 0.5; done; kill $!; wait $!")).await;
        assert_mentions(&stopped.exits(1).err, &["rolled back to revision 1"]);
        desk.scene.assert_as_written(&shop("app=web")).await;
        Seen::by(&witness, &desk.scene).await.endpoints_at_least("web", 2);
    });
}

#[test]
fn a_failed_upgrade_that_renames_a_deployment_goes_back_and_leaves_nothing_of_itself() {
    with_both(async |desk| {
        let later =
            |labels| workload("StatefulSet", "db", 0, "app=db").with(json!({"metadata": {"labels": labels}}));
        let before = [service("web", "app=web"), deployment("web", 2, "app=web"), later(json!({}))];
        let after = [
            service("web", "app=site"),
            service("extra", "app=site"),
            deployment("site", 2, "app=site"),
            later(labels("added=yes")),
        ];
        desk.install(&before).await;
        let (scene, witness) = (&desk.scene, desk.scene.witness().await);
        let failed = fail(&desk, "reselect helm upgrade --wait", &after).await;
        assert_mentions(
            &failed.exits(1).err,
            &[&format!("`reselect helm rollback demo 1 -n {}`", scene.namespace)],
        );
        desk.shell("reselect helm rollback demo 1 -n $NS").await.exits(0);
        scene.assert_as_written(&before).await;
        assert_eq!([scene.names("Service").await, scene.names("Deployment").await], [["web"], ["web"]]);
        assert_eq!(scene.get("StatefulSet", "db").await["metadata"]["labels"]["added"], Value::Null);
        assert!(desk.statuses().await.ends_with("deployed"));
        Seen::by(&witness, scene).await.endpoints_at_least("web", 2);
    });
}

#[test]
fn a_service_that_plain_helm_has_emptied_is_restored_first_even_if_the_plan_blocks() {
    with_both(async |desk| {
        let (before, mut after, scene) = (shop("app=web"), shop("name=web"), &desk.scene);
        after[2]["spec"]["ports"][0]["targetPort"] = json!(8080);
        desk.install(&before).await;
        scene.apply(&network_policy("outside", "app=web")).await;
        desk.send("helm upgrade", &after).await.exits(1);
        let selector = async || scene.get("Service", "web").await["spec"]["selector"].clone();
        assert_mentions(
            &desk.send("reselect helm upgrade --dry-run", &after).await.out,
            &["web has no pods"],
        );
        assert_eq!(selector().await, labels("name=web"));

        let blocked = desk.send("reselect helm upgrade", &after).await;
        assert_mentions(
            &blocked.exits(1).out,
            &["restored its selector of revision 1", "NetworkPolicy outside"],
        );
        assert_eq!(selector().await, labels("app=web"));
        assert_eq!(scene.get("Service", "web").await["spec"]["ports"][0]["targetPort"], 80);
        scene.endpoints_settled().await;
        let witness = scene.witness().await;
        desk.send("reselect helm upgrade --network-policies Update", &after).await.exits(0);
        scene.assert_as_written(&after).await;
        Seen::by(&witness, scene).await.endpoints_at_least("web", 2).replaced(0);

        scene.kubectl("delete selguard --all").await;
        let is_emptied = async || {
            desk.shell("helm rollback demo 1 -n $NS").await.exits(1);
            (selector().await == labels("app=web")).then_some(())
        };
        scene.eventually("the guard to let the rollback through", is_emptied).await;
        let back = desk.shell("reselect helm rollback demo 1 -n $NS --network-policies Update").await;
        assert_mentions(&back.exits(0).out, &["restored its selector of revision 3"]);
        scene.assert_as_written(&before).await;
    });
}

#[test]
fn an_atomic_upgrade_whose_second_migration_stalls_takes_the_first_back() {
    with_helm_4(async |desk| {
        let part = |name, shared| deployment(name, 1, &format!("{shared},part={name}"));
        let [before, after] = ["app=web", "name=web"]
            .map(|shared| [service("web", shared), part("a", shared), part("b", shared)]);
        desk.install(&before).await;
        let (scene, witness) = (&desk.scene, desk.scene.witness().await);
        let holds_b = |write: &sandbox::Relayed| {
            write.path.ends_with("/deployments/b") && write.body.contains("reselect.io/hold")
        };
        scene.relay().inject_each(holds_b, sandbox::Fault::Refuse(403));
        let failed = desk.send("reselect helm upgrade --atomic --max-parallel 1", &after).await;
        assert_mentions(&failed.exits(1).err, &["rolled back to revision 1"]);
        scene.assert_as_written(&before).await;
        assert_eq!(desk.statuses().await, "deployed");
        Seen::by(&witness, scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}
