//! One commit has the new manifests and the migrations that `check --emit` prints for them.

use serde_json::{Value, json};
use stage::manifests::*;

use super::Namespace::Plain;
use super::{Application, Tool, argo, flux, with_each};
use crate::gitops::{emitted, release};
use crate::{Seen, run};

/// Returns the migrations, which stay in git beside the earlier ones.
async fn migrate(application: &Application, releases: [&[Value]; 2], earlier: &[Value]) -> Vec<Value> {
    let migrations = [earlier, &emitted(&application.scene, releases[1]).await].concat();
    let commit = [releases[1], &migrations].concat();
    application.with_no_loss(releases, async || application.deploy(&commit).await).await;
    migrations
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn the_recipes_go_there_and_back_and_a_later_commit_drops_the_migrations() {
    with_each(
        Plain,
        [argo::plain(), flux::kustomization(false), flux::kustomization(true)],
        async |application| {
            let ([old, new], scene) = (["app", "name"].map(release), &application.scene);
            application.deploy(&old).await;
            migrate(&application, [&old, &new], &[]).await;
            migrate(&application, [&new, &old], &[]).await;
            application.with_no_loss([&old, &old], async || application.deploy(&old).await).await;
            scene.eventually("the prune", async || scene.migrations().await.is_empty().then_some(())).await;
        },
    );
}

async fn stay_in_git(tool: Tool) {
    let application = Application::new("stays", Plain, tool.clone()).await;
    let ([first, second, third], scene) = (["app", "name", "id"].map(release), &application.scene);
    application.deploy(&first).await;
    let earlier = migrate(&application, [&first, &second], &[]).await;
    let all = migrate(&application, [&second, &third], &earlier).await;
    let expiring = all.into_iter().map(|one| {
        one.with(json!({"metadata": {"namespace": null}, "spec": {"ttlSecondsAfterFinished": 1}}))
    });
    let commit = [third.clone(), expiring.collect()].concat();

    let last = commit.last().unwrap()["metadata"]["name"].as_str().unwrap();
    let uid = scene.get("SelectorMigration", last).await["metadata"]["uid"].clone();
    let healed = application.with_no_loss([&third, &third], async || {
        let name = earlier[0]["metadata"]["name"].as_str().unwrap();
        scene.delete("SelectorMigration", name).await;
        application.deploy(&commit).await;
        assert_eq!(scene.phase(name, "Complete").await["status"]["conditions"][0]["reason"], "NotNeeded");
    });
    let empty = async {
        let other = Application::new("empty", Plain, tool.clone()).await;
        other.deploy(&commit).await;
        other.scene.assert_as_written(&third).await;
    };
    let behind = async {
        let other = Application::new("behind", Plain, tool.clone()).await;
        other.deploy(&first).await;
        other.with_no_loss([&first, &third], async || other.deploy(&commit).await).await;
    };
    tokio::join!(Box::pin(healed), Box::pin(empty), Box::pin(behind));
    // The healed one has waited for longer than the time to live.
    assert_eq!(scene.get("SelectorMigration", last).await["metadata"]["uid"], uid);
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn under_argo_cd_migrations_that_stay_in_git_run_only_in_their_turn_on_any_cluster() {
    run(stay_in_git(argo::plain()));
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn under_flux_migrations_that_stay_in_git_run_only_in_their_turn_on_any_cluster() {
    run(stay_in_git(flux::kustomization(false)));
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn a_reverted_commit_fails_and_the_services_keep_their_pods() {
    with_each(Plain, [argo::plain(), flux::kustomization(false)], async |application| {
        let [old, new] = ["app", "name"].map(release);
        application.deploy(&old).await;
        migrate(&application, [&old, &new], &[]).await;
        application
            .with_no_loss([&new, &new], async || {
                application.commit(&old).await;
                application.until_failed().await;
            })
            .await;
    });
}

/// Flux would try again only after its interval, which is longer than the test waits.
#[test]
#[ignore = "`make test-gitops` runs it"]
fn a_reverted_commit_that_flux_forces_brings_the_workloads_back_at_once() {
    with_each(Plain, [flux::kustomization(true)], async |application| {
        let [old, new] = ["app", "name"].map(release);
        application.deploy(&old).await;
        migrate(&application, [&old, &new], &[]).await;
        application.deploy(&old).await;
        application.scene.assert_as_written(&old).await;
    });
}

#[test]
#[ignore = "`make test-gitops` runs it"]
fn argo_cd_waits_for_a_roll() {
    with_each(Plain, [argo::plain()], async |application| {
        let [old, new] = ["app=web", "app=site"]
            .map(|selector| [service("web", selector), deployment("web", 3, selector)]);
        application.deploy(&old).await;
        application.scene.until_up(&old).await;
        let (witness, wave) =
            (application.scene.witness().await, json!({"argocd.argoproj.io/sync-wave": "-1"}));
        let roll = migration("web", "app=site").with(json!({"metadata": {"annotations": wave}}));
        application.deploy(&[&new[..], &[roll]].concat()).await;
        application.scene.assert_as_written(&new).await;
        Seen::by(&witness, &application.scene).await.endpoints_at_least("web", 3).replaced(3);
    });
}
