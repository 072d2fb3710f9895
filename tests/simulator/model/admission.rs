//! Calls the webhook, for the requests that the chart's configuration names.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tower::ServiceExt;

use super::{Caller, NAMESPACE, Read, Refusal, Resource, Server, WEBHOOKS};

const PIN: &str = "reselect.io/pin";
pub const UNANSWERED: &str = "failed calling webhook";

/// The chart's policy, which keeps a migration from being removed by force in its hand-over.
pub(super) fn keep_finalizer(caller: Caller, old: &Value, new: &Value) -> Result<(), Refusal> {
    let status = &old["status"];
    let is_stalled = |condition: &Value| condition["type"] == "Stalled" && condition["status"] == "True";
    let is_handing_over = (status["handOverTime"].is_string()
        || status["step"].as_str().is_some_and(|step| step.starts_with("Hold")))
        && status["completionTime"].is_null()
        && !status["conditions"].items().iter().any(is_stalled);
    let strips = old.has_finalizer("reselect.io/finish") && !new.has_finalizer("reselect.io/finish");
    match is_handing_over && strips && caller.manager != "reselect" {
        true => Err(Refusal::new(403, "this migration is in its hand-over")),
        false => Ok(()),
    }
}

impl Server {
    /// The seconds that the webhook has, if it is called.
    fn patience(&self, resource: Resource, old: Option<&Value>, new: &Value) -> Option<u64> {
        let configuration = self.store().get("mutatingwebhookconfigurations", WEBHOOKS)?;
        let is_workload = ["deployments", "statefulsets", "daemonsets"].contains(&resource);
        if old.is_none() && (is_workload || resource == "pods") && configuration["webhooks"].items().len() > 1
        {
            return Some(10);
        }
        if !self.is_automatic || new["metadata"]["annotations"]["reselect.io/automatic"] == "disabled" {
            return None;
        }
        let Some(old) = old else {
            return if is_workload {
                Some(2)
            } else {
                new["metadata"]["annotations"][PIN].as_str().map(|_| 5)
            };
        };
        let differs = |field: &str| old["spec"][field] != new["spec"][field];
        let is_pinned = old["metadata"]["annotations"][PIN].is_string();
        let is_called = match resource {
            _ if is_workload => {
                let keeps_finalizers = old["metadata"]["finalizers"] == new["metadata"]["finalizers"];
                differs("selector")
                    || new.uid().is_empty() && new.version() != old.version()
                    || old.has_finalizer("reselect.io/hold") && (differs("template") || keeps_finalizers)
            }
            "services" => {
                differs("selector")
                    || is_pinned
                    || old["spec"]["selector"].to_string().contains("reselect.io/hold-")
            }
            "poddisruptionbudgets" => differs("selector") || is_pinned,
            "networkpolicies" => old["spec"] != new["spec"] || is_pinned,
            _ => false,
        };
        is_called.then_some(30)
    }

    /// The one entry that refuses a request if it gets no answer.
    pub(super) fn brake(&self, caller: Caller, old: &Value, new: &Value) -> Result<(), Refusal> {
        let [old_pods, new_pods] = [old, new].map(|workload| &workload["spec"]["template"]);
        let only_replaces_pods =
            ["Deployment", "StatefulSet", "DaemonSet"].iter().any(|kind| new["kind"] == *kind)
                && old_pods != new_pods
                && old_pods.labels() == new_pods.labels();
        let serves =
            ["readyReplicas", "numberReady"].iter().any(|field| old["status"][field].as_u64() > Some(0));
        let is_down = self.is_automatic && self.webhook.borrow().is_none();
        let is_listed = |hook: &Value| {
            let expression = hook["matchConditions"].items().last().unwrap()["expression"].as_str().unwrap();
            let list: Value = expression.split_once(".exists(").unwrap().0.parse().unwrap();
            list.items().iter().any(|terms| {
                terms.as_object().unwrap().iter().all(|(key, value)| new_pods.labels()[key] == *value)
            })
        };
        let has_brake = || {
            let configuration = self.get("mutatingwebhookconfigurations", WEBHOOKS).unwrap();
            configuration["webhooks"]
                .items()
                .iter()
                .any(|hook| hook["failurePolicy"] == "Fail" && is_listed(hook))
        };
        match is_down && only_replaces_pods && serves && caller.manager != "reselect" && has_brake() {
            true => Err(Refusal::new(500, UNANSWERED)),
            false => Ok(()),
        }
    }

    /// The chart's policy, which gives a new pod the labels that the records of the pins have for it.
    pub(super) fn apply_pod_policy(&self, pod: &mut Value) {
        if !self.has_pod_policy || pod["kind"] != "Pod" {
            return;
        }
        let (labels, owner) = (pod.labels().clone(), &pod["metadata"]["ownerReferences"][0]);
        let [kind, name] = ["kind", "name"].map(|field| owner[field].as_str().unwrap_or_default());
        let hash = format!("-{}", labels["pod-template-hash"].as_str().unwrap_or_default());
        let workload =
            format!("{}/{}", kind.replace("ReplicaSet", "Deployment"), name.trim_end_matches(&hash));
        let holds = |term: &str| {
            let words = Vec::from_iter(term.trim_start_matches('!').split('='));
            let value = labels[words[0]].as_str();
            term.starts_with('!')
                != value.is_some_and(|value| words.len() == 1 || words[1..].contains(&value))
        };
        let has_it = |selector: &str| selector == workload || selector.split(',').all(holds);
        for record in self.list("controllerrevisions") {
            for (key, text) in record["metadata"]["annotations"].as_object().into_iter().flatten() {
                if key.starts_with("reselect.io/hold-") && text.as_str().unwrap().split(' ').any(has_it) {
                    pod["metadata"]["labels"][key] = "true".into();
                }
            }
        }
    }

    /// With no answer, the request passes as it is.
    pub(super) async fn admit(
        &self,
        caller: Caller,
        resource: Resource,
        old: Option<&Value>,
        new: &mut Value,
    ) -> Result<(), Refusal> {
        let Some(seconds) = self.patience(resource, old, new).filter(|_| caller.manager != "reselect") else {
            return Ok(());
        };
        let group = new["apiVersion"].as_str().unwrap().split_once('/').map_or("", |(group, _)| group);
        let review = json!({"request": {
            "uid": "1", "kind": {"group": group, "kind": new["kind"]}, "namespace": NAMESPACE, "name": new.name(),
            "userInfo": {"username": caller.manager}, "object": new, "oldObject": old, "dryRun": caller.is_dry_run,
            "options": {"fieldManager": caller.manager},
        }});
        let request = http::Request::post("/")
            .header("content-type", "application/json")
            .body(review.to_string())
            .unwrap();
        let mut webhook = self.webhook.subscribe();
        let router = webhook.borrow_and_update().clone();
        let answer = async {
            axum::body::to_bytes(router?.oneshot(request).await.ok()?.into_body(), usize::MAX).await.ok()
        };
        let answer = tokio::select! {
            biased;
            _ = webhook.changed() => None,
            () = tokio::time::sleep(Duration::from_secs(seconds)) => None,
            answer = answer => answer,
        };
        let Some(answer) = answer else {
            self.note_unanswered(resource);
            return Ok(());
        };
        let response = serde_json::from_slice::<Value>(&answer).unwrap()["response"].take();
        if response["allowed"] != true {
            let status = &response["status"];
            let refusal = Refusal::new(
                status["code"].count() as u16,
                format!("denied: {}", status["message"].as_str().unwrap()),
            );
            return Err(Refusal { retry_after: status["details"]["retryAfterSeconds"].as_u64(), ..refusal });
        }
        if let Some(patch) = response["patch"].as_str() {
            let patch: json_patch::Patch =
                serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
            json_patch::patch(new, &patch).unwrap();
        }
        Ok(())
    }
}
