//! The same change of a label's value, made in the usual ways and with reselect.

use serde_json::json;
use stage::manifests::*;

use crate::figures::Figures;
use crate::rig::Rig;

const PODS: usize = 20;

pub async fn workarounds(rig: Rig, figures: &mut Figures) {
    let slow = json!({"template": {"metadata": {"annotations": {"sandbox.test/ready-after-ms": "2000"}}}, "strategy": {"rollingUpdate": {"maxSurge": "25%"}}});
    let version =
        |selector| [service("web", selector), deployment("web", PODS, selector).with_spec(slow.clone())];
    for way in ["replace --force", "delete --cascade=orphan", "RollingUpdate", "InPlace"] {
        let scene = rig.stage.namespace("ways").await;
        scene.given(&version("app=web")).await;
        let (witness, new) = (scene.witness().await, version("app=site"));
        match way {
            "replace --force" => {
                scene.apply(&new[0]).await;
                scene.kubectl_with(way, &new[1..]).await.unwrap();
            }
            "delete --cascade=orphan" => {
                scene.kubectl("delete deploy/web --cascade=orphan").await;
                scene.given(&new).await;
            }
            strategy => _ = rig.migrate(&scene, migration("web", "app=site").with_strategy(strategy)).await,
        }
        scene.until_up(&new).await;
        let seen = witness.report().await.unwrap();
        for (count, unit) in [
            (PODS - seen.fewest_endpoints["web"], "endpoints lost"),
            (seen.pods_created, "pods started"),
            (scene.pods().await.len() - PODS, "pods left over"),
        ] {
            figures.note(&format!("{way}, {PODS} pods"), count as f64, unit, None);
        }
    }
}
