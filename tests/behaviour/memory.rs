//! An operator that is killed for its memory strands every hand-over in the cluster.

use futures::future::join_all;
use serde_json::{Value, json};
use stage::manifests::*;

use crate::story;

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
