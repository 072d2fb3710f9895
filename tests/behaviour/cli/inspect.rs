//! `plan`, `orphans`, and the help.

use serde_json::Value;
use stage::Stage;
use stage::manifests::*;

use super::{acting_as, reselect};
use crate::{BINARY, Seen, assert_mentions, run, story};

#[test]
fn with_nothing_installed_plan_needs_read_rights_and_with_the_crd_alone_local_uses_it() {
    run(async {
        let scene = Stage::bare(BINARY).await.namespace("bare").await;
        scene
            .given(&[
                service("web", "app=web"),
                deployment("web", 2, "app=web"),
                network_policy("fence", "app=web"),
            ])
            .await;
        let (viewer, _relay) = acting_as(&scene, "view").await;
        let plan = format!("plan deploy/web --selector name=web --remove app {viewer}");
        let blocked = reselect(&scene, &plan).await;
        let expected = [
            "strategy RollingUpdate",
            "+ name=web",
            "- app",
            "Service web: Update, app=web -> name=web",
            "HoldSource",
            "NetworkPolicyBlocked",
        ];
        assert_mentions(&blocked.exits(1).out, &expected);
        assert_eq!(
            reselect(&scene, &format!("{plan} --network-policies Update -o json")).await.exits(0).json()["strategy"],
            "RollingUpdate"
        );

        assert_eq!(reselect(&scene, "traces").await.exits(0).out, "No traces found.\n");
        let migrate = "migrate deploy/web --selector app=site --network-policies Update --local";
        scene.attempt("kubectl", &["apply", "-f", "-"], &reselect(&scene, "crd").await.out).await.unwrap();
        scene.kubectl("wait --for=condition=Established crd/selectormigrations.reselect.io").await;
        let witness = scene.witness().await;
        reselect(&scene, migrate).await.exits(0);
        assert_eq!(scene.names("SelectorMigration").await, ["web"]);
        scene.assert_no_traces().await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(2);
    });
}

#[test]
fn orphans_draws_the_tree_and_says_who_owns_what() {
    story(async |scene| {
        scene.given(&[deployment("web", 1, "app=old")]).await;
        scene.kubectl("delete deploy/web --cascade=orphan").await;
        scene
            .given(&[
                deployment("web", 1, "suite=shop,app=web"),
                deployment("wide", 1, "suite=shop"),
                pod("bare", "suite=shop"),
            ])
            .await;
        let expected = [
            "─ Deployment/web  [app=web,suite=shop]",
            "│  └─ ReplicaSet/web-",
            "it is named after Deployment/web",
            "Pod/bare: it matches Deployment/wide",
            "ownerReference names Deployment/web",
        ];
        assert_mentions(&reselect(&scene, "orphans").await.exits(0).out, &expected);
        let report = reselect(&scene, "orphans -o json").await.json();
        assert_eq!(report["namespaces"][0]["orphans"].as_array().unwrap().len(), 2);
        let everywhere = reselect(&scene, "orphans -A -o yaml").await;
        let everywhere: Value = serde_saphyr::from_str(&everywhere.exits(0).out).unwrap();
        assert!(everywhere["namespaces"].as_array().unwrap().contains(&report["namespaces"][0]));
    });
}

#[test]
fn a_context_is_found_by_name() {
    story(async |scene| {
        let current = scene.kubectl("config current-context").await;
        reselect(&scene, &format!("status --context {}", current.trim())).await.exits(0);
        reselect(&scene, "status --context elsewhere").await.fails_in_one_line(&["elsewhere"]);
    });
}

#[test]
fn it_runs_as_a_kubectl_plugin_with_examples_and_completions() {
    story(async |scene| {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(BINARY, folder.path().join("kubectl-reselect")).unwrap();
        for command in [
            "check", "plan", "migrate", "shard", "status", "pause", "resume", "abort", "orphans", "traces",
            "run",
        ] {
            let help = scene
                .stage
                .command("kubectl")
                .env("PATH", folder.path())
                .args(["reselect", command, "--help"])
                .output()
                .await
                .unwrap();
            assert_mentions(&String::from_utf8_lossy(&help.stdout), &["Example", "--kubeconfig"]);
        }
        assert_mentions(&reselect(&scene, "completion bash").await.exits(0).out, &["--selector"]);
    });
}
