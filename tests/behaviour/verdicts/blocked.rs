//! What the plan must stop, and what then happens to someone who goes on.

use serde_json::json;
use stage::manifests::*;

use super::{as_yaml, fixture, upgrade};
use crate::automatic::client::Client::{Helm3, Helm4, Kubectl, KubectlServerSide};
use crate::cli::acting_as;
use crate::{Seen, assert_mentions};

#[test]
fn a_forgotten_selector_blocks_for_a_viewer_too() {
    upgrade(&[Helm4], fixture("selector-forgotten"), async |upgrade| {
        let says = ["ManifestRefused: Deployment web in ", "selector app=web", "template has app=shop"];
        upgrade.assert_blocked(&says).await;
        let (viewer, _relay) = acting_as(&upgrade.scene, "view").await;
        let plan = upgrade.reselect(&format!("plan {viewer}")).await;
        assert_mentions(&plan.exits(1).out, &[says[0], "2 of the objects got no dry run"]);
        assert_mentions(&upgrade.send().await.unwrap_err(), &["does not match template"]);
    });
}

#[test]
fn whatever_a_dry_run_refuses_blocks() {
    let before = [service("web", "app=web"), deployment("web", 1, "app=web")];
    let after = [
        service("web", "app=site"),
        service("new", "app=site").with_spec(json!({"ports": [{"port": 70000}]})),
        deployment("web", 1, "app=site").with_spec(json!({"minReadySeconds": -1})),
    ];
    upgrade(&[Kubectl], as_yaml([&before, &after]), async |upgrade| {
        let refused = upgrade.reselect("migrate").await;
        assert_mentions(
            &refused.exits(1).out,
            &["Deployment web: spec.minReadySeconds", "Service new: spec.ports[0].port", "Not safe"],
        );
        assert_eq!(upgrade.scene.names("SelectorMigration").await, [""; 0]);
    });
}

#[test]
fn a_service_that_is_left_with_no_pods_blocks_until_that_is_accepted() {
    upgrade(&[Helm3], fixture("workload-dropped"), async |upgrade| {
        let says = "Service web would be left with no pods, because the release removes Deployment web";
        upgrade.assert_blocked(&[says, "--accept Service/web", "removed"]).await;
        upgrade.assert_plans("--accept Service/other", 1, &["Service/other names nothing that blocks"]).await;
        upgrade.assert_plans("--accept svc/web", 0, &["Accepted", says]).await;
        for plan in upgrade.plans("--accept Service/web -o json").await {
            assert_eq!(plan.json()["accepted"][0]["object"], "Service web");
        }
        let witness = upgrade.scene.witness().await;
        upgrade.finish().await;
        upgrade
            .scene
            .eventually("the pods to go", async || witness.now().pods.is_empty().then_some(()))
            .await;
    });
}

#[test]
fn a_value_that_is_no_text_is_named_with_its_file_and_key() {
    upgrade(&[Helm4], fixture("blank-selector-value"), async |upgrade| {
        let origin = format!("Service web in {}:1", upgrade.path(1));
        upgrade.assert_blocked(&[&origin, "no value for version in spec.selector"]).await;
    });
    let [before, after] = fixture("blank-selector-value");
    let number = after.replace("version: null", "version: 1.10");
    upgrade(&[Kubectl], [before, number], async |upgrade| {
        upgrade.assert_blocked(&["version in spec.selector", "the number 1.1. Put it in quotes"]).await;
    });
}

#[test]
fn a_selector_that_has_gone_blocks() {
    let before = [service("web", "app=web"), deployment("web", 1, "app=web")];
    let after = [before[0].clone().with_spec(json!({"selector": null})), before[1].clone()];
    upgrade(&[Kubectl], as_yaml([&before, &after]), async |upgrade| {
        upgrade
            .assert_blocked(&["Service web selects the pods of Deployment web", "no selector there"])
            .await;
    });
}

#[test]
fn a_change_of_kind_blocks_with_the_gap_that_then_comes() {
    let slow = |text: String| {
        text.replace(
            "    metadata:\n",
            "    metadata:\n      annotations: {sandbox.test/ready-after-ms: '3000'}\n",
        )
    };
    upgrade(&[Helm4], fixture("kind-changed-with-selector").map(slow), async |upgrade| {
        upgrade.assert_blocked(&["no ready pod until StatefulSet web has started one, likely for"]).await;
        let plan = upgrade.reselect("plan").await.out;
        let told = plan.split("likely for about ").nth(1).unwrap().split(' ').next().unwrap();
        assert!(told.parse::<u32>().unwrap() >= 3, "{plan}");

        let witness = upgrade.scene.witness().await;
        upgrade.reselect("migrate --accept Service/web").await.exits(0);
        upgrade.finish().await;
        assert_eq!(Seen::by(&witness, &upgrade.scene).await.report.fewest_endpoints["web"], 0);
    });
}

#[test]
fn what_no_tool_says_is_removed_is_neither_renamed_nor_dropped_early() {
    for (name, says) in
        [("renamed-with-selector", "Deployment/web"), ("sibling-renamed", "Deployment/worker")]
    {
        upgrade(&[Kubectl], fixture(name), async |upgrade| {
            let (flag, witness) = (format!("--removed {says}"), upgrade.scene.witness().await);
            assert_mentions(&upgrade.reselect("migrate").await.exits(1).out, &[&flag]);
            upgrade.reselect(&format!("migrate {flag}")).await.exits(0);
            upgrade.client.send(&upgrade.scene, &[], &upgrade.after).await.unwrap();
            upgrade.scene.assert_as_written(&upgrade.after).await;
            Seen::by(&witness, &upgrade.scene).await.endpoints_at_least("web", 2).replaced(0);
        });
    }
}

#[test]
fn helm_3_takes_over_no_deployment_that_would_keep_what_the_chart_drops() {
    let with_env =
        json!({"containers": [container("app:1").with(json!({"env": [{"name": "OLD", "value": "1"}]}))]});
    let before = [service("web", "app=web"), deployment("web", 1, "app=web").with_pod_spec(with_env)];
    let after = [service("web", "app=site"), deployment("site", 1, "app=site")];
    upgrade(&[Helm3, Helm4], as_yaml([&before, &after]), async |upgrade| {
        let migrated = upgrade.reselect("migrate").await;
        if upgrade.client == Helm3 {
            return assert_mentions(
                &migrated.exits(1).out,
                &[
                    "no ready pod until Deployment site",
                    "would keep its spec.template.spec.containers[0].env",
                ],
            );
        }
        migrated.exits(0);
        upgrade.finish().await;
        let site = upgrade.scene.get("Deployment", "site").await;
        assert_eq!(site["spec"]["template"]["spec"]["containers"][0]["env"], json!(null));
    });
}

#[test]
fn recreate_with_no_migration_blocks_a_server_side_apply_until_the_printed_patch() {
    let [before, _] = fixture("strategy-to-recreate");
    let after = before.replace("  replicas: 2\n", "  replicas: 2\n  strategy: {type: Recreate}\n");
    upgrade(&[KubectlServerSide], [before, after], async |upgrade| {
        let plan = upgrade.reselect("plan").await;
        assert_mentions(&upgrade.send().await.unwrap_err(), &["rollingUpdate"]);
        let patch = plan.exits(1).out.split('`').find(|part| part.starts_with("kubectl patch")).unwrap();
        assert_mentions(&upgrade.scene.shell(patch).await, &["patched"]);
        upgrade.reselect("plan").await.exits(0);
        upgrade.finish().await;
    });
}

#[test]
fn a_daemon_set_joins_its_siblings_selector_once_that_is_accepted_and_neither_loses_a_pod() {
    upgrade(&[Helm4], fixture("daemonset-joins-sibling"), async |upgrade| {
        upgrade.assert_blocked(&["PodsWouldBeStolen", "--accept DaemonSet/probe"]).await;
        upgrade.assert_plans("--accept DaemonSet/probe", 0, &["Accepted", "PodsWouldBeStolen"]).await;
        let (scene, pods) = (&upgrade.scene, upgrade.scene.pod_uids().await);
        upgrade.reselect("migrate --accept DaemonSet/probe").await.exits(0);
        upgrade.finish().await;
        scene
            .eventually("only the old pods to run", async || (scene.pod_uids().await == pods).then_some(()))
            .await;
        for pod in scene.pods().await {
            let owners = pod["metadata"]["ownerReferences"].as_array().unwrap();
            let maker = pod["metadata"]["generateName"].as_str().unwrap().trim_end_matches('-');
            assert_eq!((owners.len(), &owners[0]["name"]), (1, &json!(maker)));
        }
    });
}

#[test]
fn an_accepted_policy_outside_the_release_is_left_as_it_is() {
    let version = |labels| [service("web", labels), deployment("web", 1, labels)];
    upgrade(&[Kubectl], as_yaml([&version("app=web"), &version("app=site")]), async |upgrade| {
        let policy = upgrade.scene.apply(&network_policy("fence", "app=web")).await;
        assert_mentions(&upgrade.reselect("plan").await.exits(1).out, &["--accept NetworkPolicy/fence"]);
        upgrade.reselect("migrate --accept NetworkPolicy/fence").await.exits(0);
        upgrade.finish().await;
        assert_eq!(upgrade.scene.get("NetworkPolicy", "fence").await, policy);
    });
}

#[test]
fn an_unknown_field_blocks_where_the_client_refuses_it() {
    let typo = json!({"containers": [container("app:1").with(json!({"readinesProbe": {}}))]});
    let after = [deployment("web", 1, "app=site").with_pod_spec(typo)];
    upgrade(&[Helm3, Helm4], as_yaml([&[deployment("web", 1, "app=web")], &after]), async |upgrade| {
        let plan = upgrade.reselect("plan").await;
        assert_mentions(&plan.out, &["unknown field", "readinesProbe"]);
        upgrade.reselect("migrate --accept deploy/web").await.exits(0);
        assert_eq!(upgrade.send().await.is_ok(), plan.code == 0, "{plan:?}");
    });
}

#[test]
fn a_release_is_known_by_any_object_and_told_from_a_namesake() {
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}});
    let [before, after] =
        ["web", "site"].map(|name| [settings.clone(), deployment(name, 1, &format!("app={name}"))]);
    upgrade(&[Helm4], as_yaml([&before, &after]), async |upgrade| {
        assert_mentions(&upgrade.reselect("plan").await.exits(0).out, &["renamed to site"]);
        upgrade.scene.kubectl("annotate deploy/web meta.helm.sh/release-namespace=other --overwrite").await;
        assert!(!upgrade.reselect("plan").await.exits(0).out.contains("Deployment web"));
    });
}

#[test]
fn a_release_whose_names_all_change_is_no_first_install() {
    let marks = json!({"metadata": {"labels": labels("app.kubernetes.io/managed-by=Helm,app.kubernetes.io/instance=demo")}});
    let [before, after] =
        ["web", "site"].map(|name| [deployment(name, 1, &format!("app={name}")).with(marks.clone())]);
    upgrade(&[Helm4], as_yaml([&before, &after]), async |upgrade| {
        for plan in upgrade.plans("").await {
            assert!(plan.out.contains("Deployment web") && !plan.out.contains("first install"), "{plan:?}");
        }
    });
}
