//! The few fields of a pod that decisions need. Pods are many and never cloned, so the rest is
//! dropped while it is read.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use serde::Deserialize;
use serde_json::Value;

use crate::labels::Labels;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Wire")]
pub struct Pod {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub version: u64,
    pub generate_name: String,
    pub labels: Labels,
    pub owners: Vec<OwnerReference>,
    pub node: String,
    /// `spec.affinity`, if it refers to other pods.
    pub affinity: Option<Box<Value>>,
    pub has_address: bool,
    pub is_deleting: bool,
    /// For one that is deleted, the second by which it is to have stopped.
    pub grace_ends: Option<i64>,
    /// Neither terminating nor finished.
    pub is_live: bool,
    /// Live and ready.
    pub is_ready: bool,
    /// For a ready one, the seconds from its creation until it last became so.
    pub start_seconds: Option<i64>,
    /// Why a live one is not ready.
    pub trouble: Option<Box<Trouble>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    /// Completes "Pod web-1 ...".
    pub text: String,
    /// Whether a pod that is only starting would not have it.
    pub is_a_fault: bool,
}

impl Pod {
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owners.iter().find(|owner| super::is_controller(owner))
    }

    pub fn is_controlled_by(&self, uid: &str) -> bool {
        self.controller().is_some_and(|owner| owner.uid == uid)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: WireMetadata,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireMetadata {
    name: String,
    namespace: String,
    uid: String,
    resource_version: String,
    generate_name: String,
    labels: Labels,
    owner_references: Vec<OwnerReference>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    node_name: String,
    affinity: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    phase: String,
    #[serde(rename = "podIP")]
    address: String,
    conditions: Vec<WireCondition>,
    init_container_statuses: Vec<WireContainer>,
    container_statuses: Vec<WireContainer>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireCondition {
    last_transition_time: Option<Time>,
    r#type: String,
    status: String,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireContainer {
    name: String,
    ready: bool,
    state: WireState,
    last_state: WireState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireState {
    waiting: Option<WireCause>,
    terminated: Option<WireCause>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireCause {
    reason: String,
    message: String,
    exit_code: i64,
}

/// Enough for the scheduler's list of reasons.
const LONGEST_QUOTE: usize = 400;

fn quoted(message: &str) -> String {
    let start: String = message.trim_end_matches('.').chars().take(LONGEST_QUOTE).collect();
    if start.is_empty() { start } else { format!(": {start}") }
}

impl WireContainer {
    fn fault(&self) -> Option<String> {
        let name = &self.name;
        let exit = self
            .state
            .terminated
            .as_ref()
            .filter(|end| end.exit_code != 0)
            .or(self.last_state.terminated.as_ref());
        let exit = exit.map(|WireCause { reason, exit_code, .. }| {
            format!(", which last ended with {reason}, exit code {exit_code}")
        });
        let (reason, message) =
            self.state.waiting.as_ref().map_or(("", ""), |cause| (&cause.reason, &cause.message));
        match reason {
            "" | "ContainerCreating" | "PodInitializing" => {
                Some(format!("restarts its container {name}{}", exit?))
            }
            "CrashLoopBackOff" => Some(format!(
                "is in a crash loop ({reason}) with its container {name}{}",
                exit.unwrap_or_default()
            )),
            _ if reason.contains("Image") => {
                Some(format!("can't pull the image of its container {name} ({reason}){}", quoted(message)))
            }
            _ => Some(format!("can't start its container {name} ({reason}){}", quoted(message))),
        }
    }
}

impl WireStatus {
    fn trouble(&self, node: &str) -> Trouble {
        let unmet = |kind: &str| self.conditions.iter().find(|c| c.r#type == kind && c.status == "False");
        let mut unready =
            self.init_container_statuses.iter().chain(&self.container_statuses).filter(|c| !c.ready);
        let unscheduled = unmet("PodScheduled").map(|c| format!("is unschedulable{}", quoted(&c.message)));
        if let Some(text) = unscheduled.or_else(|| unready.clone().find_map(WireContainer::fault)) {
            return Trouble { text, is_a_fault: true };
        }
        let text = match unready.next() {
            _ if node.is_empty() => "is not scheduled yet".into(),
            Some(c) if c.state.waiting.is_some() => {
                format!("is still creating its container {}; its Events may say why", c.name)
            }
            Some(c) if unmet("Initialized").is_some() => {
                format!("is still running its init container {}", c.name)
            }
            Some(c) => {
                format!("runs, but its container {} has not passed its readiness or startup probe", c.name)
            }
            None => match quoted(unmet("Ready").map_or("", |c| &c.message)).as_str() {
                "" => {
                    format!("is not ready, and its node {node} has not said why; `kubectl describe pod` may")
                }
                why => format!("is not ready{why}"),
            },
        };
        Trouble { text, is_a_fault: false }
    }
}

impl From<Wire> for Pod {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let finished = matches!(status.phase.as_str(), "Succeeded" | "Failed");
        let is_live = !finished && metadata.deletion_timestamp.is_none();
        let readiness = status.conditions.iter().find(|c| c.r#type == "Ready" && c.status == "True");
        let (ready, ready_since) =
            (readiness.is_some(), readiness.and_then(|c| c.last_transition_time.as_ref()));
        let about_pods = |a: &Value| a.get("podAffinity").or(a.get("podAntiAffinity")).is_some();
        Self {
            trouble: (is_live && !ready).then(|| status.trouble(&spec.node_name).into()),
            start_seconds: ready_since
                .zip(metadata.creation_timestamp)
                .map(|(ready, created)| ready.0.as_second() - created.0.as_second()),
            name: metadata.name,
            namespace: metadata.namespace,
            uid: metadata.uid,
            version: metadata.resource_version.parse().unwrap_or_default(),
            generate_name: metadata.generate_name,
            labels: metadata.labels,
            owners: metadata.owner_references,
            node: spec.node_name,
            affinity: spec.affinity.filter(|affinity| about_pods(affinity)),
            has_address: !status.address.is_empty(),
            is_deleting: metadata.deletion_timestamp.is_some(),
            grace_ends: metadata.deletion_timestamp.map(|end| end.0.as_second()),
            is_live,
            is_ready: is_live && ready,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_that_is_not_ready_says_why() {
        let container = |state, last| json!({"containerStatuses": [{"name": "ok", "ready": true}, {"name": "app", "state": state, "lastState": last}]});
        let waiting = |reason: &str| json!({"waiting": {"reason": reason, "message": "no such thing"}});
        let killed = json!({"terminated": {"reason": "OOMKilled", "exitCode": 137}});
        let condition =
            |kind: &str| json!({"conditions": [{"type": kind, "status": "False", "message": "0/3 nodes."}]});
        let mut initialising = condition("Initialized");
        initialising["initContainerStatuses"] = json!([{"name": "schema", "state": {"running": {}}}]);
        for (status, says, is_a_fault) in [
            (condition("PodScheduled"), "is unschedulable: 0/3 nodes", true),
            (
                container(waiting("ImagePullBackOff"), json!({})),
                "pull the image of its container app (ImagePullBackOff): no such thing",
                true,
            ),
            (
                container(waiting("CrashLoopBackOff"), killed.clone()),
                "crash loop (CrashLoopBackOff) with its container app, which last ended with OOMKilled, exit code 137",
                true,
            ),
            (container(json!({"running": {}}), killed), "restarts its container app", true),
            (
                container(waiting("CreateContainerConfigError"), json!({})),
                "can't start its container app",
                true,
            ),
            (container(waiting("ContainerCreating"), json!({})), "still creating its container app", false),
            (
                container(json!({"running": {}}), json!({})),
                "container app has not passed its readiness or startup probe",
                false,
            ),
            (initialising, "init container schema", false),
            (condition("Ready"), "is not ready: 0/3 nodes", false),
        ] {
            let pod: Pod =
                serde_json::from_value(json!({"spec": {"nodeName": "a"}, "status": status})).unwrap();
            let trouble = pod.trouble.unwrap();
            assert!(trouble.text.contains(says) && trouble.is_a_fault == is_a_fault, "{trouble:?}");
        }
    }
}
