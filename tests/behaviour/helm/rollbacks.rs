//! A plain `helm rollback` across a migration, which the guard keeps from emptying a Service.

use serde_json::json;
use stage::Stage;
use stage::manifests::*;

use super::{Desk, shop, with_both, with_helm_4};
use crate::automatic::client::Client;
use crate::cli::reselect;
use crate::gitops::{until_guarded, until_it};
use crate::{BINARY, Seen, assert_mentions, run};

async fn assert_rollback_is_harmless(desk: &Desk) {
    let (scene, witness) = (&desk.scene, desk.scene.witness().await);
    let refused = desk.shell("helm rollback demo 1 -n $NS").await;
    assert_mentions(
        &refused.exits(1).err,
        &[&format!("`reselect helm rollback demo REVISION -n {}`", scene.namespace)],
    );
    desk.shell("reselect helm rollback demo 1 -n $NS --wait").await.exits(0);
    Seen::by(&witness, scene).await.endpoints_at_least("web", 2);
}

#[test]
fn the_guard_outlives_its_migrations_and_reaches_two_releases_back() {
    with_both(async |desk| {
        until_guarded(&desk.scene).await;
        desk.install(&shop("app=web")).await;
        for selector in ["name=web", "part=web"] {
            desk.send("reselect helm upgrade --ttl 0", &shop(selector)).await.exits(0);
        }
        let have_expired = async || desk.scene.list("SelectorMigration").await.is_empty().then_some(());
        desk.scene.eventually("the migrations to expire", have_expired).await;
        assert_rollback_is_harmless(&desk).await;
        desk.scene.assert_as_written(&shop("app=web")).await;
    });
}

#[test]
fn a_service_that_the_migration_never_edited_is_guarded_too() {
    with_helm_4(async |desk| {
        let before = [
            service("web", "tier=front"),
            deployment("web", 2, "app=web").with_pod_labels("tier=front,part=a"),
        ];
        let after = [service("web", "app=web"), deployment("web", 2, "app=web,part=a").with_image("app:2")];
        until_guarded(&desk.scene).await;
        desk.install(&before).await;
        desk.send("reselect helm upgrade --wait", &after).await.exits(0);
        desk.scene.assert_as_written(&after).await;
        until_it(&desk.scene, false, &before[0]).await;
        assert_rollback_is_harmless(&desk).await;
    });
}

#[test]
fn a_guard_gives_way_to_a_rollout_and_to_other_pods_and_ends_with_its_time_or_its_workload() {
    with_helm_4(async |desk| {
        let scene = &desk.scene;
        let version = |selector: &str, number: u8| {
            let number = format!("version={number}");
            [
                service("web", &format!("{selector},{number}")),
                deployment("web", 1, selector).with_pod_labels(&number),
            ]
        };
        let [stale, _] = version("app=web", 1);
        until_guarded(scene).await;
        desk.install(&version("app=web", 1)).await;
        desk.send("reselect helm upgrade", &version("name=web", 2)).await.exits(0);
        until_it(scene, false, &stale).await;
        desk.send("helm upgrade", &version("name=web", 1)).await.exits(0);

        scene.given(&[deployment("green", 1, "app=web,version=1")]).await;
        until_it(scene, true, &stale).await;
        scene.delete("Deployment", "green").await;
        until_it(scene, false, &stale).await;

        let name = scene.names("SelectorGuard").await.remove(0);
        let mut retired = scene.get("SelectorGuard", &name).await["spec"]["retired"].clone();
        let days = |time: &serde_json::Value| {
            let time: k8s_openapi::jiff::Timestamp = time.as_str().unwrap().parse().unwrap();
            (time.duration_since(k8s_openapi::jiff::Timestamp::now()).as_hours() + 12) / 24
        };
        assert_eq!(days(&retired[0]["expiryTime"]), 30);
        retired[0]["expiryTime"] = json!(k8s_openapi::jiff::Timestamp::now());
        scene.patch("SelectorGuard", &name, json!({"spec": {"retired": retired}})).await;
        scene.gone("SelectorGuard", &name).await;

        desk.send("reselect helm upgrade", &version("part=web", 1)).await.exits(0);
        scene.get("SelectorGuard", &name).await;
        scene.delete("Deployment", "web").await;
        scene.gone("SelectorGuard", &name).await;
    });
}

#[test]
fn with_no_guard_the_last_line_says_so_and_an_undo_takes_the_whole_release_in_every_namespace() {
    run(async {
        let stage = Stage::bare(BINARY).await;
        let (desk, other) =
            (Desk::new(stage.namespace("here").await, Client::Helm4).await, stage.namespace("there").await);
        let there = json!({"metadata": {"namespace": other.namespace}});
        let version = |selector| [service("web", selector), deployment("web", 1, selector)];
        let both = |selector| {
            [version(selector), version(selector).map(|object| object.with(there.clone()))].concat()
        };
        desk.send("reselect helm upgrade --install --wait", &both("app=web")).await.exits(0);
        desk.send("reselect helm upgrade", &both("app=web")).await.exits(0);
        desk.shell(
            "reselect crd | kubectl create -f - && kubectl wait --for=condition=Established crd --all",
        )
        .await
        .exits(0);

        let upgraded = desk.send("reselect helm upgrade --local", &both("app=site")).await;
        let last_line = upgraded.exits(0).err.lines().last().unwrap_or_default();
        assert_mentions(last_line, &["No guard is installed", "reselect helm rollback demo"]);
        desk.shell("helm rollback demo -n $NS").await.exits(1);
        let undone = reselect(&other, "undo --release deploy/web --local").await;
        assert_mentions(&undone.exits(0).out, &["Service web selects no pod now, so it is down", "Undone."]);
        for scene in [&desk.scene, &other] {
            scene.assert_as_written(&version("app=web")).await;
        }

        other.apply(&in_place("web", "app=resumed").with_spec(json!({"mode": "Pause"}))).await;
        reselect(&other, "resume deploy/web --local").await.exits(0);
        other.completed("web").await;
    });
}
