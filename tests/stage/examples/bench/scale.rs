//! How the cost grows.

use std::collections::BTreeSet;
use std::time::Duration;

use stage::free_address;
use stage::manifests::*;

use crate::rig::{Cost, Rig, compare, timed};

fn compare_to_a_tenth(work: &str, whole: &Cost, tenth: &Cost) {
    compare(&format!("{work}, against a tenth"), whole.seconds, tenth.seconds, "s", 12.0);
    compare("  and in requests", whole.requests, tenth.requests, "requests", 12.0);
    println!("  peak memory {:.1} MiB", whole.peak_mib);
}

pub async fn many_pods(rig: Rig) {
    let cost = async |pods| {
        let scene = rig.stage.namespace("pods").await;
        scene.given(&[service("web", "app=web"), deployment("web", pods, "app=web")]).await;
        rig.migrate(&scene, in_place("web", "app=site")).await
    };
    let tenth = cost(200).await;
    compare_to_a_tenth("InPlace, value changed behind a Service, 2000 pods", &cost(2000).await, &tenth);
}

async fn migrations_at_once(rig: &Rig, namespaces: usize, each: usize) -> Cost {
    let names: Vec<_> = (0..each).map(|n| format!("web-{n}")).collect();
    let pair =
        |name: &String| [service(name, &format!("app={name}")), deployment(name, 2, &format!("app={name}"))];
    let mut scenes = Vec::new();
    for _ in 0..namespaces {
        let scene = rig.stage.namespace("migrations").await;
        scene.given(&Vec::from_iter(names.iter().flat_map(pair))).await;
        scenes.push(scene);
    }
    let migrations = scenes
        .iter()
        .flat_map(|scene| names.iter().map(move |name| (scene, in_place(name, &format!("app=new-{name}")))));
    rig.migrate_all(&Vec::from_iter(migrations)).await
}

pub async fn many_migrations(rig: Rig) {
    let tenth = migrations_at_once(&rig, 1, 20).await;
    compare_to_a_tenth(
        "200 migrations at once in 10 namespaces",
        &migrations_at_once(&rig, 10, 20).await,
        &tenth,
    );
    compare_to_a_tenth(
        "200 migrations at once in one namespace",
        &migrations_at_once(&rig, 1, 200).await,
        &tenth,
    );
}

pub async fn idle(rig: Rig) {
    let observe = async |title| {
        let (admin, hook) = (free_address(), free_address());
        let operator = rig.operator(&[
            "--leader-election-namespace=reselect-system",
            &format!("--admin-listen={admin}"),
            &format!("--webhook-listen={hook}"),
            &format!("--webhook-url=https://{hook}/"),
        ]);
        // Long enough to take the lease over from the process before.
        tokio::time::sleep(Duration::from_secs(20)).await;
        let earlier = rig.requests().await.len();
        tokio::time::sleep(Duration::from_secs(20)).await;
        let requests: BTreeSet<_> =
            rig.requests().await[earlier..].iter().map(|r| format!("{} {}", r.verb, r.resource)).collect();
        println!(
            "Idle, {title}: {:.1} MiB; requests in 20 s: {requests:?}",
            operator.memory("VmRSS").unwrap()
        );
    };
    observe("empty cluster").await;
    let scene = rig.stage.namespace("unrelated").await;
    for n in 0..5 {
        scene.given(&[deployment(&format!("other-{n}"), 1000, &format!("app=other-{n}"))]).await;
    }
    observe("beside 5000 pods").await;
}

/// Each size has a cluster of its own, or the pods of the smaller ones would slow it down.
pub async fn webhook(first: Rig) {
    let mut fits = fits_the_webhook(first, 500).await;
    for pods in [1000, 2000, 3000, 4000, 5000] {
        fits = fits && fits_the_webhook(Rig::start().await, pods).await;
    }
}

async fn fits_the_webhook(rig: Rig, pods: usize) -> bool {
    let hook = free_address();
    let _operator =
        rig.operator(&[&format!("--webhook-listen={hook}"), &format!("--webhook-url=https://{hook}/")]);
    rig.stage.until_webhook_answers().await;
    let scene = rig.stage.automatic("webhook").await;
    scene.given(&[service("web", "app=web"), deployment("web", pods, "app=web")]).await;
    for object in [service("web", "app=site"), deployment("web", pods, "app=site")] {
        let (kind, mut refusal) = (object["kind"].clone(), None);
        // Our own client would retry after a timeout, and so pass for one that fitted.
        let apply = "apply --server-side --field-manager=user";
        let seconds = timed(async { refusal = scene.kubectl_with(apply, &[object]).await.err() }).await;
        println!("Automatic, {pods} pods, {kind}: {seconds:.1} s");
        if let Some(refusal) = refusal {
            println!("  refused: {refusal}");
            return false;
        }
    }
    true
}
