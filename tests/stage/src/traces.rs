//! Looks for anything of reselect's in a namespace.

use futures::future::join_all;
use serde_json::Value;

use crate::Scene;

const KINDS: [&str; 11] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "ControllerRevision",
    "Pod",
    "Service",
    "EndpointSlice",
    "PodDisruptionBudget",
    "HorizontalPodAutoscaler",
    "NetworkPolicy",
];

/// Kinds that nobody applies, so that field ownership is of no account.
const GENERATED: [&str; 4] = ["ReplicaSet", "ControllerRevision", "Pod", "HorizontalPodAutoscaler"];

fn has_trace(mut object: Value) -> bool {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.remove("namespace");
    let owners = metadata.get("ownerReferences").map(Value::to_string).unwrap_or_default();
    let managers = metadata.remove("managedFields").unwrap_or_default().to_string();
    let kind = object["kind"].as_str().unwrap().to_string();
    // An autoscaler's conditions recall its freeze until its next look.
    object.as_object_mut().unwrap().remove("status");
    let leaving = kind == "Pod" && object["metadata"]["deletionTimestamp"].is_string();
    let owns_fields = !GENERATED.contains(&kind.as_str()) && managers.contains("\"reselect\"");
    let selectors = format!("{}{}", object["spec"]["selector"], object["spec"]["podSelector"]);
    let bridged = kind != "ReplicaSet" && selectors.contains("pod-template-hash");
    !leaving
        && (bridged
            || object.to_string().contains("reselect")
            || owns_fields
            || owners.contains("\"Namespace\""))
}

impl Scene {
    /// The objects that carry a label, annotation, finalizer, selector term, name or field of ours.
    pub async fn traces(&self) -> Vec<Value> {
        let mut found: Vec<_> = join_all(KINDS.map(|kind| self.list(kind)))
            .await
            .into_iter()
            .flatten()
            .filter(|o| has_trace(o.clone()))
            .collect();
        found.extend(self.migrations().await.into_iter().filter(|m| m["metadata"]["finalizers"].is_array()));
        let is_a_record = |map: &Value| map["metadata"]["name"].as_str().unwrap().starts_with("reselect-");
        found.extend(self.list("ConfigMap").await.into_iter().filter(is_a_record));
        found
    }

    /// For automatic mode, where a Service's pin ends on its own schedule.
    pub async fn until_no_traces(&self) {
        if sandbox::eventually("no traces", async || Ok(self.traces().await.is_empty().then_some(())))
            .await
            .is_err()
        {
            self.assert_no_traces().await;
        }
    }

    pub async fn assert_no_traces(&self) {
        let traces = self.traces().await;
        assert!(traces.is_empty(), "{}: left behind: {:#}", self.namespace, traces[0]);
    }
}
