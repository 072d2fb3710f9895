//! The same change of a label's value, made in the usual ways and with reselect.

use serde_json::json;
use stage::manifests::*;

use crate::rig::Rig;

const PODS: usize = 20;

pub async fn workarounds(rig: Rig) {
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
        println!(
            "{way}, {PODS} pods: {} endpoints lost, {} pods started, {} pods left over",
            PODS - seen.fewest_endpoints["web"],
            seen.pods_created,
            scene.pods().await.len() - PODS
        );
    }
}
