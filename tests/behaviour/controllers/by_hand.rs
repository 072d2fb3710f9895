//! A person migrates a workload that git still has as it was.

use serde_json::{Value, json};
use stage::manifests::*;

use super::Namespace::Plain;
use super::{Application, Tool, argo, flux, with_each};
use crate::gitops::{list, release};
use crate::{BINARY, Seen, assert_mentions};

async fn migrate(application: &Application, manifests: &[Value]) -> (bool, String) {
    let output = application.scene.run(BINARY, &["migrate", "-f", "-"], &list(manifests)).await;
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn the_tool_fails_on_the_old_manifests_and_loses_nothing_until_git_follows() {
    with_each(Plain, [argo::plain(), flux::kustomization(false)], async |application| {
        let [old, new] = ["app", "name"].map(release);
        application.deploy(&old).await;
        application
            .with_no_loss([&old, &new], async || {
                let (has_passed, said) = migrate(&application, &new).await;
                assert!(has_passed, "{said}");
                assert_mentions(&said, &["Deployment web is applied by", application.name()]);
                application.commit(&old).await;
                application.until_failed().await;
            })
            .await;
    });
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn a_helm_release_that_corrects_drift_loses_nothing_until_git_follows() {
    with_each(Plain, [Tool::HelmRelease(json!({}))], async |application| {
        let ([old, new], scene) = (["app", "name"].map(release), &application.scene);
        application.deploy(&old).await;
        application
            .with_no_loss([&old, &new], async || {
                let (has_passed, said) = migrate(&application, &new).await;
                assert!(has_passed, "{said}");
                assert_mentions(&said, &["Deployment web is applied by Flux's HelmRelease"]);
                let again = json!({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": "now"}}});
                scene.patch("HelmRelease", application.name(), again).await;
                let has_looked = |release: &Value| release["status"]["lastHandledReconcileAt"] == "now";
                scene.until("HelmRelease", application.name(), "to look for drift", has_looked).await;
                application.deploy(&new).await;
            })
            .await;
    });
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn a_kustomization_that_would_delete_the_workload_blocks_until_it_is_suspended() {
    with_each(Plain, [flux::kustomization(true)], async |application| {
        let ([old, new], name) = (["app", "name"].map(release), application.name());
        let suspend = async |is_suspended: bool| {
            let patch = json!({"spec": {"suspend": is_suspended}});
            application.scene.stage.patch(flux::SYSTEM, "Kustomization", name, &patch).await.unwrap();
        };
        application.deploy(&old).await;
        application
            .with_no_loss([&old, &new], async || {
                let (has_passed, said) = migrate(&application, &new).await;
                assert!(!has_passed, "{said}");
                assert_mentions(&said, &["GitOpsWouldDelete", &format!("flux suspend kustomization {name}")]);
                suspend(true).await;
                assert!(migrate(&application, &new).await.0);
                application.commit(&new).await;
                suspend(false).await;
                application.until_synced().await;
            })
            .await;
    });
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn argo_cd_does_not_prune_a_new_shard() {
    with_each(Plain, [argo::plain()], async |application| {
        let (commit, scene) =
            ([service("web", "app=web"), deployment("web", 4, "app=web")], &application.scene);
        application.deploy(&commit).await;
        scene.until_up(&commit).await;
        let witness = scene.witness().await;
        scene.migrate(&split(&[1, 1], "InPlace")).await;
        application.deploy(&commit).await;
        assert!(scene.get("Deployment", "web-2").await["metadata"]["deletionTimestamp"].is_null());
        Seen::by(&witness, scene).await.endpoints_at_least("web", 4).started_and_stopped(2, 0);
    });
}
