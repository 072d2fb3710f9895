//! Peak memory. An operator that is killed for it strands every hand-over in the cluster.

use std::time::Duration;
use std::{fs, thread};

use futures::future::join_all;
use sandbox::Process;
use serde_json::{Value, json};
use stage::manifests::*;

use crate::{BINARY, story};

/// In the shape that takes the most memory: many small maps.
fn heavy(kind: &str, name: &str, variables: usize, revision: usize) -> Value {
    let env = Value::from_iter((0..variables).map(|n| json!({"name": format!("S{n}"), "value": "value"})));
    let container = container(&format!("app:{revision}")).with(json!({"env": env}));
    let replicas = usize::from(revision == HISTORY);
    workload(kind, name, replicas, &format!("app={name}")).with_pod_spec(json!({"containers": [container]}))
}

const HISTORY: usize = 10;

/// Two such workloads migrate at once, each with a full history, which is of this kind.
fn assert_fits_in_the_charts_limit(kind: &str, history: &'static str, variables: usize) {
    story(async |mut scene| {
        let names = ["a", "b"];
        for revision in 0..=HISTORY {
            let workloads = names.map(|name| heavy(kind, name, variables, revision));
            scene.kubectl_with(if revision == 0 { "create" } else { "replace" }, &workloads).await.unwrap();
            scene.until_up(&workloads).await;
        }
        let pods = scene.pod_uids().await;
        let migration =
            |name| in_place(name, &format!("name={name}")).with_spec(json!({"workloadRef": {"kind": kind}}));
        join_all(names.map(async |name| scene.apply(&migration(name)).await)).await;
        // They take turns, so the time limit is on each step of either.
        let mut seen = Vec::new();
        while seen != [json!("Migrated"), json!("Migrated")] {
            let has_moved = async || {
                let all = scene.migrations().await.into_iter();
                Some(Vec::from_iter(all.map(|one| one["status"]["conditions"][0]["reason"].clone())))
                    .filter(|now| *now != seen)
            };
            seen = scene.eventually("the next step", has_moved).await;
        }
        assert_eq!((scene.pod_uids().await, scene.names(history).await.len()), (pods, 2 * (HISTORY + 1)));
        let peak = scene.operator().process.memory("VmHWM").unwrap();
        println!("{kind} with {variables} variables: {peak:.0} MiB");
        assert!(peak < 200.0, "{peak} MiB");
    });
}

#[test]
#[ignore = "`make faults` runs it, in an optimised build"]
fn large_templates_with_their_field_managers_fit_in_the_charts_limit() {
    assert_fits_in_the_charts_limit("Deployment", "ReplicaSet", 15_000);
}

#[test]
#[ignore = "`make faults` runs it, in an optimised build"]
fn deployments_as_large_as_etcd_takes_fit_in_the_charts_limit() {
    assert_fits_in_the_charts_limit("Deployment", "ReplicaSet", 85_000);
}

#[test]
#[ignore = "`make faults` runs it, in an optimised build"]
fn stateful_sets_as_large_as_their_revisions_can_be_fit_in_the_charts_limit() {
    assert_fits_in_the_charts_limit("StatefulSet", "ControllerRevision", 40_000);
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
    for (old, new, answer) in
        [(1, 199, "Safe"), (100, 100, "Safe"), (199, 1, "Safe"), (199, 199, "over the limit")]
    {
        fs::write(path("old"), at_the_limits(old, "app")).unwrap();
        fs::write(path("new"), at_the_limits(new, "name")).unwrap();
        let arguments = ["plan", "--from", &path("old"), "-f", &path("new")];
        let (plan, mut peak) = (Process::spawn(BINARY, arguments, &[], path("log")).unwrap(), 0.0);
        while let Ok(so_far) = plan.memory("VmHWM") {
            peak = so_far;
            thread::sleep(Duration::from_millis(5));
        }
        println!("{old} and {new} Deployments: {peak:.0} MiB");
        assert!((64.0..512.0).contains(&peak), "{peak} MiB");
        assert!(plan.log().contains(answer), "{}", plan.log());
    }
}
