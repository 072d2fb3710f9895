//! Other projects' kinds in a whole release.

use serde_json::json;
use stage::manifests::*;

use super::{custom, stage};
use crate::automatic::client::Client;
use crate::verdicts::{Upgrade, fixture};
use crate::{Seen, assert_mentions, run};

#[test]
fn old_pods_do_not_get_the_next_versions_label() {
    run(async {
        let texts =
            fixture("version-label-on-old-pods").map(|text| text.replace("istio.io/v1alpha3", "istio.io/v1"));
        let upgrade = Upgrade::on(stage().await.namespace("version-label").await, Client::Helm4, texts).await;
        let (scene, witness) = (&upgrade.scene, upgrade.scene.witness().await);
        upgrade.assert_plans("", 0, &["restarted by the upgrade"]).await;
        upgrade.reselect("migrate").await.exits(0);
        for pod in scene.pods().await {
            let labels = &pod["metadata"]["labels"];
            assert_eq!([&labels["build"], &labels["version"]], ["2", "1"]);
        }
        let subsets = &scene.get("DestinationRule", "web").await["spec"]["subsets"];
        assert_eq!(*subsets, json!([{"name": "v1", "labels": {"version": "1"}}]));
        upgrade.finish().await;
        Seen::by(&witness, scene).await.endpoints_at_least("web", 2);
    });
}

#[test]
fn a_kind_with_no_rule_is_searched_as_the_release_has_it() {
    run(async {
        let scene = stage().await.namespace("unknown-kind").await;
        scene.given(&[definition("releases.example.com", "Backup", json!({}))]).await;
        let backup = |name, pods| {
            custom("releases.example.com", "Backup", json!({"pods": labels(pods)}))
                .with(json!({"metadata": {"name": name}}))
        };
        scene
            .eventually("the kind", async || {
                scene.kubectl_with("apply", &[backup("outside", "app=web")]).await.ok()
            })
            .await;
        let version = |labels| {
            [deployment("web", 1, labels), backup("follows", labels), backup("forgotten", "app=web")]
        };
        let texts = ["app=web", "app=site"]
            .map(|labels| version(labels).map(|object| object.to_string()).join("\n---\n"));
        let [online, offline] = Upgrade::on(scene, Client::Kubectl, texts).await.plans("").await;
        assert_mentions(&online.out, &["Backup outside has app=web in spec.pods"]);
        for plan in [online, offline] {
            assert_mentions(&plan.exits(0).out, &["Backup forgotten has app=web in spec.pods"]);
            assert!(!plan.out.contains("Backup follows"), "{plan:?}");
        }
    });
}
