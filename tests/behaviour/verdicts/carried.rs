//! What `migrate -f` carries through its upgrade with nothing lost.

use serde_json::{Value, json};
use stage::Promise;
use stage::manifests::*;

use super::{HELMS, Upgrade, as_yaml, fixture, objects, upgrade};
use crate::automatic::client::Client::{Helm3, Helm4, Kubectl, KubectlServerSide};
use crate::automatic::webhook_stage;
use crate::cli::reselect;
use crate::{Seen, assert_mentions, run};

/// Migrates and upgrades. Until the upgrade, everything stays as it was.
async fn carry(upgrade: &Upgrade) -> Seen {
    let Upgrade { scene, before, after, .. } = upgrade;
    let (witness, throughout) = (scene.witness().await, Promise::watch(scene, before, after).await);
    let meanwhile = Promise::watch(scene, before, before).await;
    upgrade.reselect("migrate").await.exits(0);
    meanwhile.assert_kept(scene).await;
    assert_mentions(&upgrade.reselect("plan").await.exits(0).out, &["Safe: no workload needs a migration"]);
    upgrade.finish().await;
    throughout.assert_kept(scene).await;
    Seen::by(&witness, scene).await
}

#[test]
fn a_renamed_deployment_keeps_its_pods_and_helm_takes_it_over() {
    upgrade(&HELMS, fixture("renamed-with-selector"), async |upgrade| {
        upgrade.assert_plans("", 0, &["renamed to site", "keep running", "2 of web", "2 of site"]).await;
        carry(&upgrade).await.endpoints_at_least("web", 2).replaced(0);
        assert_eq!(upgrade.scene.names("Deployment").await, ["site"]);
        upgrade.client.helm(&upgrade.scene, &["uninstall", "demo"], "").await.unwrap();
        upgrade.scene.gone("Deployment", "site").await;
    });
}

#[test]
fn a_renamed_sibling_stays_in_its_service_budget_and_policy() {
    upgrade(&HELMS, fixture("sibling-renamed"), async |upgrade| {
        upgrade.assert_plans("", 0, &["renamed to shop-worker", "2 workloads"]).await;
        carry(&upgrade).await.endpoints_at_least("web", 4).replaced(0);
    });
}

#[test]
fn a_sibling_that_the_release_removes_stays_covered_until_it_has_gone() {
    let [before, after] = fixture("sibling-renamed");
    let mut after = objects(&after);
    after.retain(|object| object["metadata"]["name"] != "shop-worker");
    let [after] = as_yaml([&after]);
    upgrade(&HELMS, [before, after], async |upgrade| {
        upgrade.assert_plans("", 0, &["removed", "stopped by the upgrade"]).await;
        let covered = Promise::watch(&upgrade.scene, &upgrade.before, &upgrade.before).await;
        let pods = upgrade.scene.pod_uids().await;
        upgrade.reselect("migrate").await.exits(0);
        assert_eq!(upgrade.scene.pod_uids().await, pods);
        upgrade.finish().await;
        covered.assert_kept(&upgrade.scene).await;
        assert_eq!(upgrade.scene.names("Deployment").await, ["web"]);
    });
}

#[test]
fn a_removed_workload_gets_a_row_unless_helm_keeps_it() {
    upgrade(&[Helm4], fixture("removed-workload-unlisted"), async |upgrade| {
        for plan in upgrade.plans("").await {
            let row = plan.exits(0).out.lines().find(|line| line.starts_with("StatefulSet db"));
            assert_mentions(row.unwrap_or_default(), &["removed", "stopped by the upgrade"]);
        }
        upgrade.scene.kubectl("annotate sts/db helm.sh/resource-policy=keep").await;
        assert!(!upgrade.reselect("plan").await.exits(0).out.contains("StatefulSet db"));
    });
}

#[test]
fn a_service_that_moves_to_new_pod_labels_keeps_its_pods_though_no_selector_changes() {
    let version = |labels: &str| {
        let workloads = ["Deployment", "StatefulSet"].map(|kind| {
            let name = kind.to_lowercase();
            workload(kind, &name, 1, &format!("app={name}")).with_pod_labels(labels)
        });
        [&[service("web", labels)], workloads.as_slice()].concat()
    };
    let versions = [version("tier=front"), version("role=front")];
    upgrade(&[Helm3, KubectlServerSide], as_yaml([&versions[0], &versions[1]]), async |upgrade| {
        upgrade.assert_plans("", 0, &["Safe once migrated", "2 workloads"]).await;
        let declined = upgrade.plans("--accept Deployment/deployment --accept sts/statefulset").await;
        declined
            .iter()
            .for_each(|plan| assert_mentions(&plan.exits(1).out, &["NotMigrated", "no ready pod"]));
        carry(&upgrade).await.endpoints_at_least("web", 2).replaced(0);

        let names = upgrade.scene.names("SelectorMigration").await.join(" ");
        reselect(&upgrade.scene, &format!("undo {names}")).await.exits(0);
        upgrade.scene.assert_as_written(&upgrade.before).await;
    });
}

#[test]
fn a_term_that_the_release_leaves_alone_restarts_no_pod() {
    upgrade(&[Helm3, Helm4], fixture("affinity-left-as-it-was"), async |upgrade| {
        upgrade.assert_plans("", 0, &["keep running", "stays as the manifest has it"]).await;
        carry(&upgrade).await.endpoints_at_least("web", 2).replaced(0);
    });
}

#[test]
fn nor_does_it_in_automatic_mode() {
    run(async {
        let scene = webhook_stage().await.automatic("term-left-alone").await;
        let upgrade = Upgrade::on(scene, Helm3, fixture("affinity-left-as-it-was")).await;
        let witness = upgrade.scene.witness().await;
        upgrade.finish().await;
        Seen::by(&witness, &upgrade.scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}

#[test]
fn a_cron_jobs_pods_stay_isolated_from_the_migration_to_the_upgrade() {
    upgrade(&[Helm3, Helm4], fixture("policy-over-a-cron-job"), async |upgrade| {
        let scene = &upgrade.scene;
        upgrade.assert_plans("", 0, &["Safe once migrated", "CronJob backup"]).await;
        let start = async |name: &str| {
            scene.kubectl(&format!("create job {name} --from=cronjob/backup")).await;
            let its = |pod: &Value| pod["metadata"]["labels"]["job-name"] == name;
            scene.eventually("the Job's pod", async || scene.pods().await.into_iter().find(its)).await;
        };
        start("backup-early").await;
        let (promise, pods) =
            (Promise::watch(scene, &upgrade.before, &upgrade.after).await, scene.pod_uids().await);
        upgrade.reselect("migrate").await.exits(0);
        start("backup-late").await;
        upgrade.finish().await;
        let policy = &scene.get("NetworkPolicy", "web").await["spec"]["podSelector"];
        assert!(scene.pods().await.iter().all(|pod| stage::selects(policy, &pod["metadata"]["labels"])));
        assert!(pods.is_subset(&scene.pod_uids().await));
        promise.assert_kept(scene).await;
        let cron_job = scene.get("CronJob", "backup").await;
        assert_eq!(
            cron_job["spec"]["jobTemplate"]["spec"]["template"]["metadata"]["labels"],
            labels("name=shop,part=backup")
        );
        assert!(!cron_job["metadata"]["managedFields"].to_string().contains("reselect"));
    });
}

#[test]
fn a_change_to_recreate_passes_with_every_client() {
    upgrade(&[Helm3, Helm4, Kubectl, KubectlServerSide], fixture("strategy-to-recreate"), async |upgrade| {
        upgrade.assert_plans("", 0, &["Safe once migrated"]).await;
        let conflicts = upgrade.reselect("check -o json").await.exits(1).json()["conflicts"].clone();
        assert_eq!((&conflicts[0]["field"], &conflicts[1]), (&json!("spec.selector"), &json!(null)));
        carry(&upgrade).await.endpoints_at_least("web", 2).replaced(0);
        assert_eq!(
            upgrade.scene.get("Deployment", "web").await["spec"]["strategy"],
            json!({"type": "Recreate"})
        );
    });
}
