//! The files in `examples/` and the commands of the guides do what they say.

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

/// Runs the commands of a page's console blocks. Each must print what follows it, where `…` stands for anything,
/// and succeed unless its comment names an exit code.
pub async fn follow(scene: &Scene, page: &str) {
    let text = std::fs::read_to_string(stage::repository(page)).unwrap();
    let blocks = text.split("```console").skip(1).filter_map(|rest| rest.split("```").next());
    let commands = Vec::from_iter(blocks.flat_map(|block| block.split("\n$ ").skip(1)));
    assert!(!commands.is_empty(), "{page}");
    for (line, shown) in commands.into_iter().map(|command| command.split_once('\n').unwrap_or((command, "")))
    {
        let printed = scene.shell(&format!("{line}\necho exit code $?")).await;
        let code = line.split_once("# exits with ").map_or("0", |(_, code)| code);
        assert!(printed.ends_with(&format!("exit code {code}\n")), "{page}: `{line}`:\n{printed}");
        let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
        for expected in shown.split(['\n', '…']).map(words) {
            assert!(
                words(&printed).contains(&expected),
                "{page}: `{line}` did not print {expected:?}:\n{printed}"
            );
        }
    }
}

#[test]
fn the_shards_guide_can_be_followed() {
    story(async |scene| {
        scene.kubectl(&format!("apply -f {}", example("web.yaml"))).await;
        scene.settled("Deployment", "web").await;
        scene.endpoints_settled().await;
        let witness = scene.witness().await;
        follow(&scene, "docs/shards.md").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 10).replaced(0);
    });
}

#[test]
fn the_tutorial_can_be_followed() {
    story(async |scene| {
        let witness = scene.witness().await;
        follow(&scene, "docs/tutorial.md").await;
        Seen::by(&witness, &scene).await.started_and_stopped(10, 0);
        scene.assert_no_traces().await;
    });
}
