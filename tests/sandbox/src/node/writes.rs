//! The node's requests. None can touch labels or owners, and each names the pod's uid, so it can't
//! land on a successor of the same name.

use std::net::Ipv4Addr;

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::{
    Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
    core::Request,
};
use serde_json::{Value, json};

const FIELD_MANAGER: &str = "kubelet";

#[derive(PartialEq)]
pub enum Step {
    Bind(String),
    Run(Ipv4Addr),
    Ready,
    Remove,
}

pub struct Write {
    pub uid: String,
    pub step: Step,
    namespace: String,
    name: String,
    /// The name and image of each container.
    containers: Vec<(String, Option<String>)>,
}

impl Write {
    pub fn new(pod: &Pod, step: Step) -> Self {
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        Self {
            uid: pod.uid().unwrap_or_default(),
            step,
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            containers: containers.map(|each| (each.name.clone(), each.image.clone())).collect(),
        }
    }

    pub async fn send(&self, client: Client) -> anyhow::Result<()> {
        let Self { uid, name, namespace, .. } = self;
        let pods = Request::new(format!("/api/v1/namespaces/{namespace}/pods"));
        let patch_status = |status: Value| {
            let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
            let patch = Patch::Strategic(json!({"metadata": {"uid": uid}, "status": status}));
            pods.patch_subresource("status", name, &params, &patch)
        };
        let request = match &self.step {
            Step::Bind(node) => {
                let binding = json!({
                    "apiVersion": "v1",
                    "kind": "Binding",
                    "metadata": {"name": name, "uid": uid},
                    "target": {"kind": "Node", "name": node},
                });
                let body = serde_json::to_vec(&binding)?;
                pods.create_subresource("binding", name, &PostParams::default(), body)
            }
            Step::Run(address) => {
                let mut status = self.readiness(false);
                status["phase"] = json!("Running");
                status["startTime"] = json!(Time(Timestamp::now()));
                status["podIP"] = json!(address);
                status["podIPs"] = json!([{"ip": address}]);
                patch_status(status)
            }
            Step::Ready => patch_status(self.readiness(true)),
            Step::Remove => {
                let only_this = Preconditions { uid: Some(uid.clone()), resource_version: None };
                pods.delete(name, &DeleteParams::default().grace_period(0).preconditions(only_this))
            }
        };
        client.request_text(request?).await?;
        Ok(())
    }

    fn readiness(&self, ready: bool) -> Value {
        let now = Time(Timestamp::now());
        let status = if ready { "True" } else { "False" };
        let conditions = ["ContainersReady", "Ready"]
            .map(|kind| json!({"type": kind, "status": status, "lastTransitionTime": now}));
        let containers = self.containers.iter().map(|(name, image)| {
            json!({
                "name": name,
                "image": image,
                "imageID": "",
                "ready": ready,
                "started": true,
                "restartCount": 0,
                "state": {"running": {}},
            })
        });
        json!({"conditions": conditions, "containerStatuses": containers.collect::<Vec<_>>()})
    }
}
