//! Evidence that the control plane works.

use anyhow::Result;
use kube::Client;
use serde_json::{Value, json};

use crate::{eventually::poll, objects::Objects};

const NAMESPACE: &str = "kube-system";
const NAME: &str = "sandbox-probe";

pub async fn api_server_is_ready(admin: &Client) -> Result<()> {
    // The system namespaces are created in the background, and /readyz doesn't wait for them.
    for path in ["/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default"] {
        poll(path, || async {
            let request = http::Request::get(path).body(Vec::new().into())?;
            let answer = admin.send(request).await;
            Ok(answer.is_ok_and(|answer| answer.status().is_success()).then_some(()))
        })
        .await?;
    }
    Ok(())
}

/// The controller manager has no signal for "caches synced", so this gives its controllers some
/// pod-less work, waits for the results, and lets the garbage collector clear it all away.
pub async fn controllers_work(objects: &Objects) -> Result<()> {
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}});
    let owner = objects.create(NAMESPACE, &owner).await?;
    let metadata = json!({
        "name": NAME,
        "ownerReferences": [
            {"apiVersion": "v1", "kind": "ConfigMap", "name": NAME, "uid": owner["metadata"]["uid"]},
        ],
    });
    for (api_version, kind, spec) in chores() {
        let chore = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
        objects.create(NAMESPACE, &chore).await?;
    }

    for (kind, evidence) in [
        ("Deployment", "/status/observedGeneration"),
        ("ReplicaSet", "/status/observedGeneration"),
        ("StatefulSet", "/status/observedGeneration"),
        ("DaemonSet", "/status/observedGeneration"),
        ("PodDisruptionBudget", "/status/observedGeneration"),
        ("ResourceQuota", "/status/used"),
        ("EndpointSlice", "/addressType"),
        ("Endpoints", "/metadata"),
    ] {
        poll(&format!("the {kind} controller"), || async {
            let found = probes(objects, kind).await?;
            Ok(found.iter().any(|probe| probe.pointer(evidence).is_some()).then_some(()))
        })
        .await?;
    }
    for (namespace, kind, name, evidence) in [
        ("default", "ServiceAccount", "default", "/metadata"),
        (NAMESPACE, "ServiceAccount", "default", "/metadata"),
        ("", "ClusterRole", "admin", "/rules/0"),
    ] {
        poll(&format!("{kind} {name}"), || async {
            let found = objects.get(namespace, kind, name).await?;
            Ok(found.and_then(|object| object.pointer(evidence).map(|_| ())))
        })
        .await?;
    }

    objects.delete(NAMESPACE, "ConfigMap", NAME).await?;
    let kinds = chores().map(|(_, kind, _)| kind);
    for kind in kinds.into_iter().chain(["ReplicaSet", "EndpointSlice"]) {
        poll(&format!("the garbage collector to remove a {kind}"), || async {
            Ok(probes(objects, kind).await?.is_empty().then_some(()))
        })
        .await?;
    }
    Ok(())
}

async fn probes(objects: &Objects, kind: &str) -> Result<Vec<Value>> {
    let mut found = objects.list(NAMESPACE, kind).await?;
    found.retain(|object| object["metadata"]["name"].as_str().is_some_and(|n| n.starts_with(NAME)));
    Ok(found)
}

fn chores() -> [(&'static str, &'static str, Value); 6] {
    let labels = json!({"sandbox.test/probe": "true"});
    let selector = json!({"matchLabels": labels});
    let template = json!({
        "metadata": {"labels": labels},
        "spec": {"nodeSelector": labels, "containers": [{"name": "probe", "image": "probe"}]},
    });
    let scaled_to_zero = json!({"replicas": 0, "selector": selector, "template": template});
    [
        ("apps/v1", "Deployment", scaled_to_zero.clone()),
        ("apps/v1", "StatefulSet", scaled_to_zero),
        ("apps/v1", "DaemonSet", json!({"selector": selector, "template": template})),
        ("policy/v1", "PodDisruptionBudget", json!({"selector": selector, "minAvailable": 0})),
        ("v1", "ResourceQuota", json!({"hard": {"replicationcontrollers": "1"}})),
        ("v1", "Service", json!({"clusterIP": "None", "selector": labels})),
    ]
}
