//! How the cost grows.

use std::time::Duration;

use sandbox::Process;
use serde_json::json;
use stage::free_address;
use stage::manifests::*;

use crate::figures::Figures;
use crate::rig::{Cost, Rig, timed};

pub fn compare_to_a_tenth(figures: &mut Figures, work: &str, whole: &Cost, tenth: &Cost) {
    let work = format!("{work}, against a tenth");
    figures.compare(&work, whole.seconds, tenth.seconds, 12.0);
    figures.note(&work, whole.requests / tenth.requests, "times the requests", 12.0);
    figures.note(&work, whole.peak_mib, "MiB", 64.0);
}

/// Each workload has a finding, and so has its Service.
pub async fn audit(rig: Rig, figures: &mut Figures) {
    let pair = |n| {
        let (name, labels) = (format!("web-{n}"), format!("app=web-{n},helm.sh/chart=web-1.2.3"));
        let headless = service(&name, &labels).with_spec(json!({"clusterIP": "None"}));
        [headless, deployment(&name, 0, &labels)]
    };
    let (mut render, own) = (String::new(), Vec::from_iter((0..100).flat_map(pair)));
    for _ in 0..50 {
        let scene = rig.stage.namespace("audit").await;
        scene.kubectl_with("create", &own).await.unwrap();
        let placed =
            |one: &serde_json::Value| one.clone().with(json!({"metadata": {"namespace": scene.namespace}}));
        render.extend(own.iter().map(|one| format!("---\n{}\n", placed(one))));
    }
    let (file, log) = (rig.stage.dir().join("render.yaml"), rig.stage.dir().join("audit.txt"));
    std::fs::write(&file, render).unwrap();
    let cluster = format!("--kubeconfig={}", rig.stage.kubeconfig().display());
    for (source, flags) in [("a cluster", ["-A", &cluster]), ("a render", ["-f", file.to_str().unwrap()])] {
        let (work, mut peak) = (format!("audit of {source}, 5000 workloads"), 0.0);
        let seconds = timed(async {
            let audit = Process::spawn(&rig.stage.binary, ["audit"].iter().chain(&flags), &[], &log).unwrap();
            while let Ok(so_far) = audit.memory("VmHWM") {
                peak = so_far;
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            assert!(audit.log().contains("10000 findings in"), "{:?}", audit.log().lines().last());
        });
        figures.note(&work, seconds.await, "s", 10.0);
        figures.note(&work, peak, "MiB", 200.0);
    }
}

pub async fn many_pods(rig: Rig, figures: &mut Figures) {
    let cost = async |pods| {
        let scene = rig.stage.namespace("pods").await;
        scene.given(&[service("web", "app=web"), deployment("web", pods, "app=web")]).await;
        rig.migrate(&scene, in_place("web", "app=site")).await
    };
    let tenth = cost(200).await;
    compare_to_a_tenth(
        figures,
        "InPlace, value changed behind a Service, 2000 pods",
        &cost(2000).await,
        &tenth,
    );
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

pub async fn many_migrations(rig: Rig, figures: &mut Figures) {
    let tenth = migrations_at_once(&rig, 1, 20).await;
    compare_to_a_tenth(
        figures,
        "200 migrations at once in 10 namespaces",
        &migrations_at_once(&rig, 10, 20).await,
        &tenth,
    );
    compare_to_a_tenth(
        figures,
        "200 migrations at once in one namespace",
        &migrations_at_once(&rig, 1, 200).await,
        &tenth,
    );
}

pub async fn idle(rig: Rig, figures: &mut Figures) {
    let mut observe = async |title| {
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
        let requests = rig.requests().await.split_off(earlier);
        let others = requests.iter().filter(|r| r.verb != "watch" && r.resource != "leases").count();
        let work = format!("Idle, {title}");
        figures.note(&work, operator.memory("VmRSS").unwrap(), "MiB", 16.0);
        figures.note(&work, others as f64, "requests in 20 s, but for watches and the lease", 0.0);
    };
    observe("empty cluster").await;
    let scene = rig.stage.namespace("unrelated").await;
    for n in 0..5 {
        scene.given(&[deployment(&format!("other-{n}"), 1000, &format!("app=other-{n}"))]).await;
    }
    observe("beside 5000 pods").await;
}

pub async fn bystanders(rig: Rig, figures: &mut Figures) {
    let scene = rig.stage.namespace("bystanders").await;
    for (round, more) in [0, 1, 2, 2].into_iter().enumerate() {
        for name in (0..more).map(|n| format!("other-{round}-{n}")) {
            scene.given(&[deployment(&name, 1000, &format!("app={name}"))]).await;
        }
        let (others, name) = (scene.pods().await.len(), format!("web-{round}"));
        scene.given(&[deployment(&name, 2, &format!("app={name}"))]).await;
        let cost = rig.migrate(&scene, in_place(&name, &format!("app=site-{round}"))).await;
        figures.note(&format!("InPlace, 2 pods, beside {others} others"), cost.peak_mib, "MiB", 32.0);
    }
}

/// Under the stock rate limit. The pods are made before that applies, and each size has a cluster of its own.
pub async fn webhook(first: Rig, figures: &mut Figures) {
    let mut first = Some(first);
    for (kind, sizes) in [("Deployment", [1000, 3000]), ("StatefulSet", [100, 300])] {
        for pods in sizes {
            let rig = match first.take() {
                Some(rig) => rig,
                None => Rig::start().await,
            };
            if !fits_the_webhook(rig, kind, pods, figures).await {
                break;
            }
        }
    }
}

async fn fits_the_webhook(rig: Rig, kind: &str, pods: usize, figures: &mut Figures) -> bool {
    let _operator = rig.webhook_operator().await;
    let scene = rig.stage.automatic("webhook").await;
    let version = |selector| {
        let at_once =
            if kind == "StatefulSet" { json!({"podManagementPolicy": "Parallel"}) } else { json!({}) };
        [service("web", selector), workload(kind, "web", pods, selector).with_spec(at_once)]
    };
    scene.given(&version("app=web")).await;
    rig.stage.limit_controller_manager().await.unwrap();
    let work = format!("Automatic, {kind} of {pods} pods");
    for (object, unit) in version("app=site").into_iter().zip(["s for the Service", "s for the workload"]) {
        let mut is_refused = false;
        // Our own client would retry after a timeout, and so pass for one that fitted.
        let apply = "apply --server-side --field-manager=user";
        let seconds = timed(async { is_refused = scene.kubectl_with(apply, &[object]).await.is_err() }).await;
        figures.note(&work, seconds, if is_refused { "s until it was refused" } else { unit }, None);
        if is_refused {
            return false;
        }
    }
    true
}
