//! Commands that are stopped, killed, or run twice at once.

use sandbox::Fault;
use serde_json::json;
use stage::manifests::*;

use super::{story, web};
use crate::{Seen, assert_mentions};

const MIGRATE: &str = "migrate deploy/web -l app=site --strategy InPlace";

#[test]
fn one_that_is_killed_in_the_hand_over_is_finished_by_the_same_command() {
    story(async |scene, user| {
        scene.given(&web()).await;
        let witness = scene.witness().await;
        user.gets_as_far_as_the_hold(&scene, MIGRATE).await.kill().await.unwrap();
        user.relay.restore();
        assert_mentions(&user.runs(&scene, MIGRATE).await.exits(0).out, &["already exists", "Migrated"]);
        scene.assert_no_traces().await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}

#[test]
fn one_that_is_told_to_stop_in_the_hand_over_finishes_that_first() {
    story(async |scene, user| {
        scene.given(&web()).await;
        let mut process = user.gets_as_far_as_the_hold(&scene, MIGRATE).await;
        let is_told = async || (process.log().contains("a point where it can stop")).then_some(());
        let signal = ["-c", "kill -HUP $0; kill -INT $0", &process.pid().to_string()];
        assert!(scene.stage.command("/bin/sh").args(signal).status().await.unwrap().success());
        user.relay.restore();
        scene.eventually("the command to say so", is_told).await;
        assert_eq!(process.wait().await.unwrap().code(), Some(130));
        assert!(!process.log().contains("operator"), "{}", process.log());
        scene.assert_no_traces().await;
        assert_eq!(scene.get("Deployment", "web").await["spec"]["selector"]["matchLabels"]["app"], "site");
    });
}

#[test]
fn a_roll_that_is_told_to_stop_pauses_and_says_how_to_go_on() {
    story(async |scene, user| {
        scene.given(&web()).await;
        scene.stage.hold_readiness(&scene.namespace, true);
        let (witness, mut process) =
            (scene.witness().await, user.starts(&scene, "migrate deploy/web -l app=site"));
        scene.eventually("a new pod", async || (scene.pods().await.len() > 2).then_some(())).await;
        assert_eq!(process.terminate().await.unwrap().code(), Some(130));
        assert_mentions(&process.log(), &["nothing goes on by itself", "`reselect resume web -n"]);
        scene.stage.hold_readiness(&scene.namespace, false);
        user.runs(&scene, "resume web").await.exits(0);
        scene.assert_no_traces().await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(2);
    });
}

#[test]
fn two_at_once_make_one_migration() {
    story(async |scene, user| {
        scene.given(&web()).await;
        scene.stage.hold_readiness(&scene.namespace, true);
        let witness = scene.witness().await;
        let mut both = [(); 2].map(|()| user.starts(&scene, "migrate deploy/web -l app=site"));
        let follows = async || both[0].log().contains("Another reselect command").then_some(());
        scene.eventually("one of them to follow", follows).await;
        scene.stage.hold_readiness(&scene.namespace, false);
        for process in &mut both {
            assert!(process.wait().await.unwrap().success(), "{}", process.log());
        }
        assert_eq!(user.runs(&scene, "status -o json").await.json()["items"].as_array().unwrap().len(), 1);
        scene.assert_no_traces().await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(2);
    });
}

#[test]
fn a_release_that_is_killed_before_it_starts_is_resumed_as_a_whole() {
    story(async |scene, user| {
        let release = |key: &str| ["one", "two"].map(|name| deployment(name, 1, &format!("{key}={name}")));
        scene.given(&release("app")).await;
        let file = scene.stage.dir().join(format!("{}.json", scene.namespace));
        std::fs::write(
            &file,
            json!({"apiVersion": "v1", "kind": "List", "items": release("name")}).to_string(),
        )
        .unwrap();
        user.relay.inject_when(|write| write.path.contains("/configmaps/reselect."), Fault::CutOffAfter);
        let mut process = user.starts(&scene, &format!("migrate -f {}", file.display()));
        scene.eventually("both to exist", async || user.relay.has_fired().then_some(())).await;
        process.kill().await.unwrap();
        user.relay.restore();
        scene.kubectl("annotate configmaps -l reselect.io/stores reselect.io/runner-").await;
        user.runs(&scene, "resume --all").await.exits(0);
        scene.assert_no_traces().await;
        scene.given(&release("name")).await;
    });
}
