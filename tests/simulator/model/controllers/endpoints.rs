use serde_json::{Value, json};

use super::super::has_all;
use super::{Edit, Object, Pass, Read, reference};

/// One slice for each Service that has a selector.
pub(super) async fn sync(pass: &Pass<'_>, service: &Object) -> Option<()> {
    let selector = Some(&service["spec"]["selector"]).filter(|selector| selector.is_object())?;
    let mut pods = pass.cached("pods");
    pods.retain(|pod| has_all(selector, pod.labels()) && pod["status"]["podIP"].is_string());
    let endpoints: Value = (pods.iter())
        .map(|pod| {
            let is_ready = pod.is_ready() || service["spec"]["publishNotReadyAddresses"] == true;
            json!({"targetRef": {"uid": pod.uid()}, "conditions": {"ready": is_ready}})
        })
        .collect();
    let mut labels = service.labels().clone();
    labels["kubernetes.io/service-name"] = service.name().into();
    labels["endpointslice.kubernetes.io/managed-by"] = "endpointslice-controller.k8s.io".into();
    let name = format!("{}-{}", service.name(), service.uid());
    match pass.manager.server.get("endpointslices", &name) {
        Some(slice) if slice["endpoints"] == endpoints && *slice.labels() == labels => None,
        Some(slice) => {
            let fill = |slice: &mut Value| {
                (slice["metadata"]["labels"], slice["endpoints"]) = (labels.clone(), endpoints.clone())
            };
            pass.replace(&slice, Edit::Object, fill).await.map(drop)
        }
        None => {
            let metadata = json!({"name": name, "labels": labels, "ownerReferences": [reference(service)]});
            let slice = json!({"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata, "endpoints": endpoints});
            pass.create(slice).await.ok().map(drop)
        }
    }
}
