//! The files in `examples/` and the commands of the guides do what they say.

use serde_json::Value;

use crate::{BINARY, Seen, example, story};

fn after_applying(file: &str, migration: &str, replaced: usize, check: impl AsyncFnOnce(&stage::Scene)) {
    story(async |scene| {
        scene.kubectl(&format!("apply -f {}", example("web.yaml"))).await;
        scene.settled("Deployment", "web").await;
        scene.endpoints_settled().await;
        let witness = scene.witness().await;
        scene.kubectl(&format!("apply -f {}", example(file))).await;
        scene.kubectl(&format!("wait selmig/{migration} --for=condition=Complete --timeout=120s")).await;
        scene.assert_no_traces().await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 10).replaced(replaced);
        check(&scene).await;
    });
}

#[test]
fn rolling_update_makes_the_new_manifest_apply() {
    after_applying("rolling-update.yaml", "web", 10, async |scene| {
        scene.attempt(BINARY, &["check", "-f", &example("web-relabelled.yaml")], "").await.unwrap();
        scene.kubectl(&format!("apply -f {}", example("web-relabelled.yaml"))).await;
        assert_eq!(
            scene.settled("Deployment", "web").await["spec"]["selector"]["matchLabels"]["app"],
            Value::Null
        );
    });
}

#[test]
fn in_place_makes_the_new_manifest_apply() {
    after_applying("in-place.yaml", "web", 0, async |scene| {
        let pods = scene.pod_uids().await;
        scene.kubectl(&format!("apply -f {}", example("web-relabelled.yaml"))).await;
        scene.settled("Deployment", "web").await;
        assert_eq!(scene.pod_uids().await, pods);
    });
}

#[test]
fn the_shards_guide_shows_the_example_and_its_result() {
    after_applying("shards.yaml", "web-shards", 0, async |scene| {
        let guide = std::fs::read_to_string(stage::repository("docs/shards.md")).unwrap();
        let command = guide.lines().find_map(|line| line.strip_prefix("$ kubectl get ")).unwrap();
        let shown = scene.kubectl(&format!("get {command}")).await;
        assert!(guide.contains(&shown) && guide.contains("kubectl apply -f examples/shards.yaml"), "{shown}");
    });
}
