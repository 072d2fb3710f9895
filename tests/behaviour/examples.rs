//! The files in `examples/` do what they say.

use serde_json::Value;
use stage::Scene;

use crate::{BINARY, Seen, example, story};

fn after_applying(file: &str, migration: &str, replaced: usize, check: impl AsyncFnOnce(&Scene)) {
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
fn the_example_shards_are_merged_again() {
    after_applying("shards.yaml", "web-shards", 0, async |scene| {
        assert_eq!(crate::shards::sizes(scene).await, [5, 3, 2]);
        scene.kubectl(&format!("apply -f {}", example("merge.yaml"))).await;
        scene.completed("web-merge").await;
        assert_eq!(crate::shards::sizes(scene).await, [10]);
    });
}
