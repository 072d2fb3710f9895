//! One command for many namespaces.

use futures::future::join_all;
use serde_json::{Value, json};
use stage::Scene;
use stage::manifests::*;

use super::release::given_to;
use crate::{BINARY, Seen, assert_mentions, run, shared_scene};

fn shop(scene: &Scene, labels: &str) -> [Value; 2] {
    [service("web", labels), deployment("web", 1, labels)]
        .map(|one| one.with(json!({"metadata": {"namespace": scene.namespace}})))
}

#[test]
fn namespaces_go_in_batches_and_none_is_begun_after_a_stall() {
    run(async {
        let scenes = join_all(["fleet-a", "fleet-b", "fleet-c"].map(shared_scene)).await;
        let [first, second, third] = &scenes[..] else { unreachable!() };
        join_all(scenes.iter().map(async |scene| scene.given(&shop(scene, "app=web")).await)).await;
        let witnesses = join_all(scenes.iter().map(Scene::witness)).await;
        let after = Vec::from_iter(scenes.iter().flat_map(|scene| shop(scene, "app.kubernetes.io/name=web")));

        third.apply(&network_policy("outside", "app=web")).await;
        let blocked = given_to(first, "migrate -A", &after).await;
        let blocker = blocked.exits(1).out.lines().find(|line| line.contains("--network-policies Update"));
        assert_mentions(blocker.unwrap(), &[&third.namespace]);
        third.delete("NetworkPolicy", "outside").await;

        let file = first.stage.dir().join("fleet.json");
        std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": after}).to_string())
            .unwrap();
        let narrow =
            first.stage.command(BINARY).args(["plan", "-f"]).arg(file).env("COLUMNS", "60").output().await;
        let narrow = String::from_utf8(narrow.unwrap().stdout).unwrap();
        let table = narrow.split("\n\n").find(|part| part.contains("WORKLOAD")).unwrap();
        assert!(table.lines().all(|line| line.len() <= 60), "{table}");

        // The operator alone is refused, so the plan can't know.
        let allowed = "object.metadata.name == 'web' && !request.userInfo.username.contains('reselect')";
        second.allow_only(&["CREATE", "UPDATE"], allowed, deployment("example", 0, "a=b")).await;
        let stalled = given_to(first, "migrate -A --max-namespaces 1", &after).await;
        let progress = format!("{}/web-", second.namespace);
        assert_mentions(&stalled.exits(1).out, &[&progress, "1 done, 0 running, 1 blocked, 1 waiting"]);
        assert_mentions(&stalled.err, &["Nothing was begun in 1 namespace", &third.namespace]);
        assert_eq!(third.names("SelectorMigration").await, [""; 0]);

        second.allow_all("Deployment").await;
        second.completed(&second.names("SelectorMigration").await[0]).await;
        given_to(first, "migrate -A --max-namespaces 1", &after).await.exits(0);
        for (scene, witness) in scenes.iter().zip(&witnesses) {
            scene.given(&shop(scene, "app.kubernetes.io/name=web")).await;
            Seen::by(witness, scene).await.endpoints_at_least("web", 1).replaced(0);
        }
    });
}
