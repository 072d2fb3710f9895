//! Git has only the new manifests. The namespace's label, or the chart's hook, does the rest.

use serde_json::{Value, json};
use stage::manifests::*;

use super::Namespace::{Automatic, Plain};
use super::{Application, Tool, argo, flux, with_each};
use crate::gitops::release;
use crate::helm::jobs::{run_jobs, until_jobs_have_gone};
use crate::{BINARY, Seen, assert_mentions};

async fn there_and_back(application: &Application) {
    let [old, new] = ["app", "name"].map(release);
    application.deploy(&old).await;
    application.with_no_loss([&old, &new], async || application.deploy(&new).await).await;
    application.with_no_loss([&new, &old], async || application.deploy(&old).await).await;
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn argo_cd_applies_a_commit_and_its_revert_in_each_of_its_ways() {
    let options = [&[][..], &["ServerSideApply=true"], &["Replace=true"]];
    let tools = options.map(|options| Tool::Argo(argo::with_options(options)));
    with_each(Automatic, tools, async |application| there_and_back(&application).await);
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn argo_cd_sees_the_change_in_a_server_side_diff() {
    let diff =
        json!({"metadata": {"annotations": {"argocd.argoproj.io/compare-options": "ServerSideDiff=true"}}});
    let options = [&["ApplyOutOfSyncOnly=true"][..], &["ApplyOutOfSyncOnly=true", "ServerSideApply=true"]];
    let tools = options.map(|options| Tool::Argo(argo::with_options(options).with(diff.clone())));
    with_each(Automatic, tools, async |application| there_and_back(&application).await);
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn a_workload_that_argo_cd_replaces_by_force_does_not_wait_for_a_pin() {
    with_each(Automatic, [argo::plain()], async |application| {
        let force = json!({"metadata": {"annotations": {"argocd.argoproj.io/sync-options": "Force=true,Replace=true"}}});
        let [old, new] = ["app=web", "name=web"]
            .map(|selector| [service("web", selector), deployment("web", 2, selector).with(force.clone())]);
        application.deploy(&old).await;
        application.deploy(&new).await;
        application.scene.assert_as_written(&new).await;
        assert_eq!(application.scene.witness().await.now().endpoints["web"], 2);
    });
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn a_kustomization_applies_a_commit_and_its_revert_and_never_has_cause_for_force() {
    let tools = [false, true].map(flux::kustomization);
    with_each(Automatic, tools, async |application| there_and_back(&application).await);
}

fn on_the_client_side(forces: bool) -> Tool {
    let upgrade = json!({"serverSideApply": "disabled", "force": forces});
    Tool::HelmRelease(json!({"spec": {"install": {"serverSideApply": false}, "upgrade": upgrade}}))
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn a_helm_release_upgrades_on_either_side() {
    let tools = [Tool::HelmRelease(json!({})), on_the_client_side(false)];
    with_each(Automatic, tools, async |application| there_and_back(&application).await);
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn a_helm_release_upgrades_by_force() {
    with_each(Automatic, [on_the_client_side(true)], async |application| there_and_back(&application).await);
}

/// Upgrades to a release whose Deployment never gets ready. What follows is to end on the release that it returns.
async fn after_a_failure(application: &Application, play: impl AsyncFnOnce() -> Vec<Value>) {
    let (old, scene) = (release("app"), &application.scene);
    let spoil = |one: Value| if one["kind"] == "Deployment" { one.with_image("never-ready:1") } else { one };
    application.deploy(&old).await;
    scene.until_up(&old).await;
    let (witness, pods) = (scene.witness().await, scene.pod_uids().await);
    scene.patch("HelmRelease", application.name(), json!({"spec": {"upgrade": {"timeout": "45s"}}})).await;
    application.commit(&Vec::from_iter(release("name").into_iter().map(spoil))).await;
    scene.assert_as_written(&play().await).await;
    assert_eq!(scene.pod_uids().await, pods);
    Seen::by(&witness, scene).await.endpoints_at_least("web", 2).endpoints_at_least("db", 2);
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn a_helm_release_that_fails_is_rolled_back() {
    with_each(Automatic, [Tool::HelmRelease(json!({}))], async |application| {
        after_a_failure(&application, async || {
            assert_mentions(&application.until_failed().await, &["RollbackSucceeded", "UpgradeFailed"]);
            release("app")
        })
        .await;
    });
}

async fn add_hook(application: &Application) {
    let hook = format!("{BINARY} hook --image example.com/reselect:1 --template all.yaml");
    application.add_template("reselect.yaml", &application.shell(&hook).await);
}

async fn with_the_hook(application: &Application, jobs: usize, play: impl Future<Output = ()>) {
    add_hook(application).await;
    let mut logs = Vec::new();
    tokio::select! {
        () = play => {}
        () = run_jobs(&application.scene, &mut logs) => unreachable!(),
    }
    assert_eq!(logs.len(), jobs, "{logs:?}");
}

/// On each return to earlier selectors a second Job edits Helm's history, and Flux has to go on from there.
#[test]
#[ignore = "`make test-gitops` runs it"]
fn a_helm_release_runs_the_charts_hook() {
    with_each(Plain, [Tool::HelmRelease(json!({}))], async |application| {
        let [old, new] = ["app", "name"].map(release);
        let play = async {
            application.deploy(&old).await;
            for (from, to, jobs) in [(&old, &new, 1), (&new, &old, 2), (&old, &new, 2)] {
                let upgrade = async || {
                    application.deploy(to).await;
                    until_jobs_have_gone(&application.scene).await;
                };
                application.with_no_loss_beside_jobs(jobs, [from, to], upgrade).await;
            }
        };
        with_the_hook(&application, 5, play).await;
    });
}

/// Flux won't roll back to a revision that the hook has edited, and tries the upgrade again instead.
#[test]
#[ignore = "`make test-gitops` runs it"]
fn a_helm_release_that_fails_after_the_hook_keeps_its_pods_until_a_commit_cures_it() {
    with_each(Plain, [Tool::HelmRelease(json!({}))], async |application| {
        let cure = async || {
            let has_failed = |release: &Value| release["status"]["upgradeFailures"] == 1;
            application.scene.until("HelmRelease", application.name(), "to fail", has_failed).await;
            application.deploy(&release("name")).await;
            release("name")
        };
        with_the_hook(&application, 1, after_a_failure(&application, cure)).await;
    });
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn argo_cd_leaves_the_charts_hook_out() {
    with_each(Automatic, [argo::plain()], async |application| {
        add_hook(&application).await;
        there_and_back(&application).await;
        assert_eq!(application.scene.names("ServiceAccount").await, ["default"]);
    });
}
