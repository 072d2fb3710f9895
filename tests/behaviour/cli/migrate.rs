//! `migrate`, `shard`, and the commands that steer a migration.

use serde_json::Value;
use stage::manifests::*;

use super::reselect;
use crate::{BINARY, Seen, assert_mentions, story};

#[test]
fn migrate_and_shard_follow_to_the_end_and_the_exit_code_tells_it() {
    story(async |scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 3, "app=web")]).await;
        let printed =
            reselect(&scene, "migrate deploy/web --selector app=site --dry-run -o json").await.json();
        assert_eq!(printed["spec"]["selector"]["matchLabels"], labels("app=site"));
        assert!(scene.list("SelectorMigration").await.is_empty());

        let migrated = reselect(&scene, "migrate deploy/web --selector app=site").await;
        assert_mentions(&migrated.exits(0).out, &["created", "old 0  new 3/3  endpoints 3", "Migrated"]);
        reselect(&scene, "shard deploy/web --by shard --count 3 --strategy in-place").await.exits(0);
        assert_eq!(crate::shards::sizes(&scene).await, [1, 1, 1]);
        assert_mentions(
            &reselect(&scene, "migrate deploy/nobody --selector a=b").await.exits(1).out,
            &["WorkloadNotFound", "reselect abort nobody"],
        );
        assert_mentions(&reselect(&scene, "status").await.exits(0).out, &["PHASE", "Complete", "Blocked"]);
    });
}

#[test]
fn ctrl_c_leaves_it_running_and_pause_resume_and_abort_steer_it() {
    story(async |scene| {
        scene.given(&[deployment("web", 2, "app=web")]).await;
        scene.stage.hold_readiness(&scene.namespace, true);
        let mut command = scene.stage.command(BINARY);
        let piped = std::process::Stdio::piped;
        let mut child = command
            .args(["migrate", "web", "-l", "app=site", "-n", &scene.namespace])
            .stdout(piped())
            .stderr(piped())
            .spawn()
            .unwrap();
        let mut lines =
            tokio::io::AsyncBufReadExt::lines(tokio::io::BufReader::new(child.stdout.take().unwrap()));
        while !lines.next_line().await.unwrap().unwrap().starts_with("old 2") {}
        std::process::Command::new("sh")
            .args(["-c", &format!("kill -s INT {}", child.id().unwrap())])
            .status()
            .unwrap();
        let output = child.wait_with_output().await.unwrap();
        assert_eq!(output.status.code(), Some(130));
        assert_mentions(&String::from_utf8_lossy(&output.stderr), &["still running"]);

        for (command, phase) in [("pause", "Paused"), ("resume", "Migrating"), ("abort", "Aborted")] {
            reselect(&scene, &format!("{command} web")).await.exits(0);
            scene.phase("web", phase).await;
            assert_eq!(reselect(&scene, "status web -o json").await.json()["status"]["phase"], phase);
        }
        reselect(&scene, "pause nothing").await.fails_in_one_line(&["nothing"]);
    });
}

#[test]
fn status_follows_a_migration_that_was_applied() {
    story(async |scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        scene.apply(&migration("web", "app=site")).await;
        assert_mentions(&reselect(&scene, "status web --watch").await.exits(0).out, &["new 2/2", "Migrated"]);
    });
}

#[test]
fn local_does_not_race_a_live_operator() {
    story(async |scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        let witness = scene.witness().await;
        reselect(&scene, "migrate web -l app=site --local").await.exits(0);
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(2);
        assert_eq!(scene.relay().writes(), []);
        assert_eq!(scene.get("SelectorMigration", "web").await["metadata"]["annotations"], Value::Null);
    });
}
