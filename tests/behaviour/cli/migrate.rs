//! `migrate`, `shard`, and the commands that steer a migration.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use stage::manifests::*;

use super::reselect;
use crate::shards::sizes;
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
        assert_eq!(sizes(&scene).await, [1, 1, 1]);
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
        assert_mentions(&String::from_utf8_lossy(&output.stderr), &["the migration goes on", "--watch"]);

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

#[test]
fn shards_grow_are_re_weighted_and_shrink_and_that_can_be_undone() {
    crate::story_for_each_strategy(async |scene, strategy| {
        let web = deployment("web", 12, "app=web")
            .with_spec(json!({"strategy": {"rollingUpdate": {"maxSurge": 6}}}));
        scene.given(&[service("web", "app=web"), web]).await;
        let witness = scene.witness().await;
        let shard = async |rest: &str| {
            reselect(&scene, &format!("shard deploy/web --by shard --strategy {strategy} --weights {rest}"))
                .await
        };
        let members = async || {
            let pods = scene.pods().await.into_iter();
            BTreeSet::from_iter(
                pods.map(|pod| format!("{} {}", pod["metadata"]["uid"], pod["metadata"]["labels"]["shard"])),
            )
        };
        for (weights, expected, moves) in [
            ("1,1", &[6, 6][..], 12),
            ("1,1,1", &[4, 4, 4], 4),
            ("4,1,1", &[8, 2, 2], 4),
            ("2,1", &[8, 4], 2),
        ] {
            let before = members().await;
            assert_mentions(&shard(weights).await.exits(0).out, &["BEFORE", "AFTER", "Migrated"]);
            assert_eq!(sizes(&scene).await, expected);
            if strategy == "InPlace" {
                assert_eq!(members().await.difference(&before).count(), moves, "{weights}");
            }
        }
        let deployments = scene.list("Deployment").await;
        assert_mentions(&shard("2,1").await.exits(0).out, &["Nothing to change", "8/4"]);
        let dry = shard("1 --dry-run -o json").await;
        assert_eq!(dry.json()["spec"]["mergeFrom"], json!(["web-2"]));
        assert_mentions(&Vec::from_iter(dry.err.split_whitespace()).join(" "), &["web 8 12", "web-2 4 -"]);
        assert_eq!(
            (scene.list("Deployment").await, scene.names("SelectorMigration").await.len()),
            (deployments, 4)
        );

        reselect(&scene, "undo web-4").await.exits(0);
        assert_eq!(sizes(&scene).await, [8, 2, 2]);
        let seen = Seen::by(&witness, &scene).await;
        seen.endpoints_at_least("web", 12).replaced_by(strategy, 12 + 12 + 12 + 4);
    });
}

#[test]
fn the_printed_manifests_are_what_a_split_leaves_and_undo_takes_it_back() {
    story(async |scene| {
        let mut whole = [service("web", "app=web"), deployment("web", 3, "app=web"), autoscaler("web", 3, 6)];
        // Enough to be kept as text.
        whole[1]["spec"]["template"]["spec"]["containers"][0]["args"] =
            serde_json::json!(["x".repeat(10_000)]);
        scene.given(&whole).await;
        let (witness, line) =
            (scene.witness().await, "shard deploy/web --by shard --weights 2,1 --strategy InPlace");
        let printed = reselect(&scene, &format!("{line} --manifests")).await.exits(0).out.clone();
        assert_eq!(printed.matches("\nkind: ").count(), 4, "{printed}");
        reselect(&scene, line).await.exits(0);
        assert_eq!(reselect(&scene, &format!("{line} --manifests")).await.exits(0).out, printed);
        scene.attempt("kubectl", &["apply", "--server-side", "-f", "-"], &printed).await.unwrap();

        reselect(&scene, "undo web").await.exits(0);
        assert_mentions(&reselect(&scene, "undo web").await.exits(1).out, &["can't be undone"]);
        assert_eq!(scene.names("Deployment").await, ["web"]);
        for object in &whole[1..] {
            let live = scene.get(object["kind"].as_str().unwrap(), "web").await;
            assert_eq!(live["spec"]["selector"], object["spec"]["selector"]);
            assert_eq!(live["spec"]["maxReplicas"], object["spec"]["maxReplicas"]);
            assert_eq!(
                live["spec"]["template"]["metadata"]["labels"],
                object["spec"]["template"]["metadata"]["labels"]
            );
        }
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 3).replaced(0);
    });
}

#[test]
fn all_migrations_are_steered_and_watched_at_once_and_a_missing_operator_is_named() {
    story(async |mut scene| {
        scene.given(&["web", "api", "db"].map(|name| deployment(name, 1, &format!("app={name}")))).await;
        scene.stage.hold_readiness(&scene.namespace, true);
        let mut watch = scene.stage.command(BINARY);
        let piped = std::process::Stdio::piped;
        let mut watch = watch.args(["status", "-A", "--watch"]).stdout(piped()).spawn().unwrap();
        let mut rows =
            tokio::io::AsyncBufReadExt::lines(tokio::io::BufReader::new(watch.stdout.take().unwrap()));
        let namespace = scene.namespace.clone();
        let mut until_row = async |phase: &str| {
            let is_it = |row: &str| {
                row.starts_with(&format!("{namespace} ")) && row.contains(" api ") && row.contains(phase)
            };
            while !is_it(&rows.next_line().await.unwrap().unwrap()) {}
        };
        scene.apply(&migration("web", "app=site")).await;
        scene.apply(&migration("api", "app=rpc")).await;
        scene.apply(&migration("db", "app=store").with_spec(json!({"mode": "Plan"}))).await;
        until_row("Migrating").await;
        let modes = async |scene: &stage::Scene| {
            json!(Vec::from_iter(
                scene.list("SelectorMigration").await.iter().map(|m| m["spec"]["mode"].clone())
            ))
        };
        reselect(&scene, "pause --all --wait").await.exits(0);
        assert_eq!(modes(&scene).await, json!(["Pause", "Plan", "Pause"]));
        until_row("Paused").await;
        reselect(&scene, "resume --all").await.exits(0);
        assert_eq!(modes(&scene).await, json!(["Run", "Plan", "Run"]));

        scene.operator().kill().await;
        let mut abort = scene.stage.command(BINARY);
        let mut abort = abort
            .args(["abort", "--all", "--wait", "-n", &scene.namespace])
            .stdout(piped())
            .stderr(piped())
            .spawn()
            .unwrap();
        let mut warnings =
            tokio::io::AsyncBufReadExt::lines(tokio::io::BufReader::new(abort.stderr.take().unwrap()));
        assert_mentions(&warnings.next_line().await.unwrap().unwrap(), &["no operator", "--local"]);
        scene.operator().restart().await;
        assert!(abort.wait_with_output().await.unwrap().status.success());
        until_row("Aborted").await;
        scene.assert_no_traces().await;
    });
}
