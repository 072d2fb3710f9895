//! The admission policy that refuses a write which would take a dependent off its pods.

use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Promise, Scene};

use super::{FORCE, force, kustomization, shop, until_guarded, until_it, with_policies};
use crate::modes::stop_half_way;
use crate::{Seen, assert_mentions, story};

async fn assert_refused(scene: &Scene, objects: &[Value], cure: &str) {
    for object in objects.chunks(1) {
        for verb in [FORCE, "apply", "replace"] {
            let refusal = scene.kubectl_with(verb, object).await.expect_err(verb);
            assert_mentions(&refusal, &["(Forbidden)", "SelectorMigration web", "Deployment web", cure]);
            assert!(!refusal.contains("immutable"), "{refusal}");
        }
    }
}

#[test]
fn a_stale_or_early_selector_is_refused_during_a_roll_and_a_stale_one_afterwards() {
    story(async |mut scene| {
        let [old, new] = ["app=web", "app=site"].map(|selector| shop(selector, 3));
        until_guarded(&scene).await;
        scene.given(&old).await;
        let (witness, promise) = (scene.witness().await, Promise::watch(&scene, &old, &new).await);
        stop_half_way(&scene, &with_policies(migration("web", "app=site"))).await;
        assert_refused(&scene, &old[..3], "abort the migration").await;
        assert_refused(&scene, &new[..3], "when the migration is complete").await;
        scene
            .patch(
                "Service",
                "web",
                json!({"metadata": {"annotations": {"note": "any other change passes"}}}),
            )
            .await;

        scene.stage.hold_readiness(&scene.namespace, false);
        scene.completed("web").await;
        scene.operator().kill().await;
        assert_refused(&scene, &old[..3], "migrate the workload back").await;
        scene.given(&new).await;
        scene.assert_as_written(&new).await;
        promise.assert_kept(&scene).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 3);
    });
}

#[test]
fn it_lets_through_what_is_not_stale_and_turns_round_with_a_migration_back() {
    story(async |scene| {
        let [old, new] = ["app=web", "app=site"].map(|selector| shop(selector, 1));
        until_guarded(&scene).await;
        scene.given(&old).await;
        scene.migrate(&with_policies(in_place("web", "app=site"))).await;
        until_it(&scene, false, &old[2]).await;
        scene.apply(&service("later", "app=site")).await;
        let both = ["app=site", "app=web"].map(|text| json!({"podSelector": {"matchLabels": labels(text)}}));
        for passing in [
            service("later", "app=web"),
            service("web", "app=green"),
            old[2].clone().with(json!({"metadata": {"annotations": {"reselect.io/automatic": "disabled"}}})),
            new[0].clone().with_spec(json!({"ingress": []})),
            new[0].clone().with_spec(json!({"ingress": [{"from": both}]})),
        ] {
            scene.kubectl_with(&format!("{FORCE} --dry-run=server"), &[passing]).await.unwrap();
        }
        let stale_peer = new[0].clone().with_spec(json!({"ingress": old[0]["spec"]["ingress"]}));
        let listed = json!({"matchLabels": null, "matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]});
        for refused in [stale_peer, old[1].clone().with_spec(json!({"selector": listed}))] {
            assert_mentions(&force(&scene, &refused).await.unwrap_err(), &["SelectorMigration web"]);
        }

        let back = with_policies(in_place("web", "app=web")).with(json!({"metadata": {"name": "back"}}));
        scene.delete("Service", "later").await;
        scene.migrate(&back).await;
        scene.given(&old).await;
        assert!(scene.get("SelectorMigration", "web").await["status"]["guard"].is_null());
        until_it(&scene, false, &new[2]).await;
        scene.delete("SelectorMigration", "back").await;
        force(&scene, &new[2]).await.unwrap_err();
        scene.kubectl("delete selguard --all").await;
        until_it(&scene, true, &new[2]).await;
    });
}

/// An apply leaves the keys that it did not write, so the result has old and new labels, and no pods.
#[test]
fn a_selector_that_an_apply_merges_from_old_and_new_labels_is_refused() {
    story(async |scene| {
        let [old, new] = ["app=web", "name=web"].map(|selector| shop(selector, 2));
        until_guarded(&scene).await;
        scene.kubectl_with("apply", &old).await.unwrap();
        scene.until_up(&old).await;
        let renaming = migration("web", "name=web").with_spec(json!({"podLabels": {"remove": ["app"]}}));
        stop_half_way(&scene, &with_policies(renaming)).await;
        until_it(&scene, false, &old[2]).await;
        assert_refused(&scene, &[service("web", "app=web,name=web")], "abort the migration").await;

        scene.stage.hold_readiness(&scene.namespace, false);
        scene.completed("web").await;
        assert_refused(&scene, &old[1..3], "migrate the workload back").await;
        scene.kubectl_with("apply", &new).await.unwrap();
        scene.assert_as_written(&new).await;
    });
}

#[test]
fn an_aborted_migration_guards_nothing() {
    story(async |scene| {
        until_guarded(&scene).await;
        scene.given(&[service("web", "app=web"), deployment("web", 3, "app=web")]).await;
        stop_half_way(&scene, &migration("web", "app=site")).await;
        until_it(&scene, false, &service("web", "app=site")).await;
        scene.set_mode("web", "Abort").await;
        scene.stage.hold_readiness(&scene.namespace, false);
        scene.phase("web", "Aborted").await;
        until_it(&scene, true, &service("web", "app=site")).await;
    });
}

/// Refused, it would delete the workload and create nothing until its next try.
#[test]
fn a_tool_that_takes_the_workload_back_by_force_is_let_through() {
    let argo = |options| json!({"annotations": {"argocd.argoproj.io/sync-options": options}});
    story(async |scene| {
        until_guarded(&scene).await;
        scene.given(&[service("web", "app=web"), deployment("web", 1, "app=web")]).await;
        scene.migrate(&in_place("web", "app=site")).await;
        let forcing = kustomization(&scene, "shop", json!({"force": true})).await;
        let plain = kustomization(&scene, "plain", json!({})).await;
        let skipped = forcing
            .clone()
            .with(json!({"annotations": {"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}}));
        // The workload's marks, the Service's, and who writes the Service.
        for (marks, own, manager, passes) in [
            (&forcing, &forcing, "kustomize-controller", true),
            (&forcing, &forcing, "kubectl", false),
            (&forcing, &plain, "kustomize-controller", false),
            (&skipped, &forcing, "kustomize-controller", false),
            (&argo("Force=true,Replace=true"), &plain, "argocd-controller", true),
            (&argo("Force=true"), &plain, "argocd-controller", false),
            (&forcing, &forcing, "kustomize-controller", true),
            (&plain, &forcing, "kustomize-controller", false),
            (&plain, &plain, "kustomize-controller", false),
        ] {
            let stale = [service("web", "app=web").with(json!({"metadata": own}))];
            force(&scene, &deployment("web", 1, "app=site").with(json!({"metadata": marks}))).await.unwrap();
            let line = format!("{FORCE} --dry-run=server --field-manager={manager}");
            let is_as_expected =
                async || (scene.kubectl_with(&line, &stale).await.is_ok() == passes).then_some(());
            scene.eventually(&format!("{manager} to pass with {marks}: {passes}"), is_as_expected).await;
        }
    });
}
