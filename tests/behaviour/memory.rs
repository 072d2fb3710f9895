//! Peak memory. An operator that is killed for it strands every hand-over in the cluster.

use std::time::Duration;
use std::{fs, thread};

use futures::future::join_all;
use sandbox::Process;
use serde_json::{Value, json};
use stage::manifests::*;

use crate::{BINARY, story};

/// About 500 KB, in the shape that takes the most memory: many small maps.
fn heavy(name: &str, revision: usize) -> Value {
    let env =
        Value::from_iter((0..12_000).map(|n| json!({"name": format!("SETTING_{n}"), "value": "value"})));
    let container = container(&format!("app:{revision}")).with(json!({"env": env}));
    let replicas = usize::from(revision == 10);
    deployment(name, replicas, &format!("app={name}")).with_pod_spec(json!({"containers": [container]}))
}

#[test]
#[ignore = "`make faults` runs it, in an optimised build"]
fn large_templates_with_long_histories_fit_in_the_charts_limit() {
    story(async |mut scene| {
        let names = ["a", "b"];
        for revision in 0..=10 {
            let deployments = names.map(|name| heavy(name, revision));
            scene.kubectl_with(if revision == 0 { "create" } else { "replace" }, &deployments).await.unwrap();
            scene.until_up(&deployments).await;
        }
        let pods = scene.pod_uids().await;
        join_all(names.map(async |name| scene.apply(&in_place(name, &format!("name={name}"))).await)).await;
        join_all(names.map(|name| scene.phase(name, "Complete"))).await;
        assert_eq!((scene.pod_uids().await, scene.names("ReplicaSet").await.len()), (pods, 22));
        let peak = scene.operator().process.memory("VmHWM").unwrap();
        println!("{peak:.0} MiB");
        assert!(peak < 200.0, "{peak} MiB");
    });
}

/// So many of 200 Deployments, which together are just under the limits on maps and on bytes.
fn at_the_limits(count: usize, key: &str) -> String {
    let env = Value::from_iter((0..720).map(|n| json!({"name": format!("S{n}"), "value": "x".repeat(400)})));
    let pod = json!({"containers": [container("app:1").with(json!({"env": env}))]});
    let one = |n| deployment(&format!("w{n}"), 1, &format!("{key}=w{n}")).with_pod_spec(pod.clone());
    (0..count).map(|n| format!("---\n{}\n", one(n))).collect()
}

#[test]
#[ignore = "`make faults` runs it, in an optimised build"]
fn a_plan_with_no_cluster_stays_under_512_mib_at_the_limits_on_input() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name).display().to_string();
    for (old, new) in [(1, 199), (100, 100), (199, 1)] {
        fs::write(path("old"), at_the_limits(old, "app")).unwrap();
        fs::write(path("new"), at_the_limits(new, "name")).unwrap();
        let arguments = ["plan", "--from", &path("old"), "-f", &path("new")];
        let (plan, mut peak) = (Process::spawn(BINARY, arguments, &[], path("log")).unwrap(), 0.0);
        while let Ok(so_far) = plan.memory("VmHWM") {
            peak = so_far;
            thread::sleep(Duration::from_millis(5));
        }
        println!("{old} and {new} Deployments: {peak:.0} MiB");
        assert!(plan.log().contains("Safe"), "{}", plan.log());
        assert!((64.0..512.0).contains(&peak), "{peak} MiB");
    }
}
