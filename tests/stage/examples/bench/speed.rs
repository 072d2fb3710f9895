//! Against the least that the same result can cost.

use futures::{StreamExt, stream};
use kube::api::{Patch, PatchParams};
use kube::config::Kubeconfig;
use kube::core::Request;
use serde_json::json;
use stage::Scene;
use stage::manifests::*;

use crate::figures::Figures;
use crate::rig::{Rig, timed};

pub async fn rolling(rig: Rig, figures: &mut Figures) {
    let scene = rig.stage.namespace("rolling").await;
    let slow = json!({"metadata": {"annotations": {"sandbox.test/ready-after-ms": "5000"}}});
    let web = deployment("web", 100, "app=web")
        .with_spec(json!({"template": slow, "strategy": {"rollingUpdate": {"maxSurge": "25%"}}}));
    scene.given(&[service("web", "app=web"), web]).await;
    let restart = timed(async {
        scene.kubectl("rollout restart deploy/web").await;
        scene.settled("Deployment", "web").await;
    })
    .await;
    let ours = rig.migrate(&scene, migration("web", "app=site")).await;
    figures.compare("RollingUpdate, 100 pods, against rollout restart", ours.seconds, restart, 1.1);
}

async fn patch_each_pod(rig: &Rig, scene: &Scene) -> f64 {
    let client = kube::Client::try_from(Kubeconfig::read_from(&rig.kubeconfig).unwrap()).unwrap();
    let pods = Request::new(format!("/api/v1/namespaces/{}/pods", scene.namespace));
    let label = Patch::Strategic(json!({"metadata": {"labels": {"baseline": "yes"}}}));
    let patch = async |name: String| {
        drop(client.request_text(pods.patch(&name, &PatchParams::default(), &label).unwrap()).await.unwrap())
    };
    timed(stream::iter(scene.names("Pod").await).for_each_concurrent(16, patch)).await
}

pub async fn in_place(rig: Rig, figures: &mut Figures) {
    let runs = [
        ("label added", None, false, "app=web,tier=ui", 1.0),
        ("value changed behind a Service", Some(service("web", "app=web")), false, "app=site", 5.0),
        ("the same with the bridge label", Some(service("web", "app=web")), true, "app=site", 4.0),
    ];
    for (title, service, shares_hash, selector, target) in runs {
        let scene = rig.stage.namespace("in-place").await;
        scene.given(&Vec::from_iter(service.into_iter().chain([deployment("web", 500, "app=web")]))).await;
        let floor = patch_each_pod(&rig, &scene).await;
        if shares_hash {
            scene.given(&[pod("debugged", &scene.hash_label().await)]).await;
        }
        let ours = rig.migrate(&scene, stage::manifests::in_place("web", selector)).await;
        let work = format!("InPlace, {title}, 500 pods, against one patch a pod");
        figures.compare(&work, ours.seconds, floor, target);
        figures.note(&work, ours.requests, "requests", None);
        figures.note(&work, ours.peak_mib, "MiB", None);
    }
}

pub async fn check(rig: Rig, figures: &mut Figures) {
    let scene = rig.stage.namespace("check").await;
    let version = |image| {
        (0..1000).map(move |n| deployment(&format!("web-{n}"), 0, &format!("app=web-{n}")).with_image(image))
    };
    scene.given(&Vec::from_iter(version("app:1"))).await;
    let input: Vec<_> = version("app:2").map(|object| object.to_string()).collect();
    let seconds = async |program: &std::path::Path, arguments: &[&str], code| {
        timed(async {
            assert_eq!(scene.run(program, arguments, &input.join("\n")).await.status.code(), Some(code))
        })
        .await
    };
    let diff =
        seconds("kubectl".as_ref(), &["diff", "--server-side", "--field-manager=user", "-f", "-"], 1).await;
    let ours = seconds(&rig.stage.binary, &["check", "-f", "-"], 0).await;
    figures.compare("check, 1000 changed objects, against kubectl diff --server-side", ours, diff, 1.0);
}
