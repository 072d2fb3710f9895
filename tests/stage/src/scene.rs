use std::collections::BTreeSet;
use std::process::{Output, Stdio};
use std::sync::Arc;

use sandbox::{Fault, Relay, Witness, eventually};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::{Operator, Stage};

/// One namespace.
pub struct Scene {
    pub stage: Arc<Stage>,
    pub namespace: String,
    pub operator: Option<Operator>,
}

fn count(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

/// Whether all its pods are up to date and available.
pub fn is_settled(workload: &Value) -> bool {
    let status = &workload["status"];
    let (wanted, counts) = match workload["kind"].as_str() {
        Some("DaemonSet") => {
            (4, &["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"][..])
        }
        Some("ReplicaSet") => (count(&workload["spec"]["replicas"]), &["replicas", "availableReplicas"][..]),
        _ => {
            (count(&workload["spec"]["replicas"]), &["replicas", "updatedReplicas", "availableReplicas"][..])
        }
    };
    status["observedGeneration"] == workload["metadata"]["generation"]
        && counts.iter().all(|field| count(&status[field]) == wanted)
}

pub fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|c| c["type"] == "Ready" && c["status"] == "True")
}

impl Scene {
    pub fn operator(&mut self) -> &mut Operator {
        self.operator.as_mut().unwrap()
    }

    pub fn relay(&self) -> &Relay {
        &self.operator.as_ref().unwrap().relay
    }

    /// A server-side apply, as the field manager `user`.
    pub async fn apply(&self, object: &Value) -> Value {
        self.stage.apply(&self.namespace, "user", object).await.unwrap()
    }

    /// Applies the objects, and returns once the workloads are up and the Services list their pods.
    pub async fn given(&self, objects: &[Value]) {
        for object in objects {
            self.apply(object).await;
        }
        self.until_up(objects).await;
    }

    pub async fn until_up(&self, objects: &[Value]) {
        for object in objects {
            let (kind, name) =
                (object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
            match kind {
                "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => self.settled(kind, name).await,
                "Pod" => self.until(kind, name, "to be ready", is_ready).await,
                _ => continue,
            };
        }
        self.endpoints_settled().await;
    }

    /// Waits until each Service's ready endpoints are the ready pods that it selects.
    pub async fn endpoints_settled(&self) {
        self.eventually("the endpoints to match the pods", async || {
            let (pods, slices) = (self.pods().await, self.list("EndpointSlice").await);
            let agrees = |service: &Value| {
                let Some(selector) = service["spec"]["selector"].as_object() else { return true };
                let selected = pods.iter().filter(|pod| {
                    is_ready(pod) && selector.iter().all(|(k, v)| pod["metadata"]["labels"][k] == *v)
                });
                let own: Vec<_> = slices
                    .iter()
                    .filter(|s| {
                        s["metadata"]["labels"]["kubernetes.io/service-name"] == service["metadata"]["name"]
                    })
                    .collect();
                let listed = own
                    .iter()
                    .flat_map(|s| s["endpoints"].as_array())
                    .flatten()
                    .filter(|e| e["conditions"]["ready"] == true);
                !own.is_empty() && listed.count() == selected.count()
            };
            self.list("Service")
                .await
                .iter()
                .filter(|s| s["spec"]["publishNotReadyAddresses"] != true)
                .all(agrees)
                .then_some(())
        })
        .await;
    }

    pub async fn find(&self, kind: &str, name: &str) -> Option<Value> {
        self.stage.get(&self.namespace, kind, name).await.unwrap()
    }

    pub async fn get(&self, kind: &str, name: &str) -> Value {
        self.find(kind, name).await.unwrap_or_else(|| panic!("{}: no {kind} {name}", self.namespace))
    }

    pub async fn list(&self, kind: &str) -> Vec<Value> {
        self.stage.list(&self.namespace, kind).await.unwrap()
    }

    /// The SelectorMigrations, where the cluster has that kind.
    pub async fn migrations(&self) -> Vec<Value> {
        let definition =
            self.stage.get("", "CustomResourceDefinition", "selectormigrations.reselect.io").await;
        if definition.unwrap().is_some() { self.list("SelectorMigration").await } else { Vec::new() }
    }

    pub async fn names(&self, kind: &str) -> Vec<String> {
        self.list(kind).await.iter().map(|o| o["metadata"]["name"].as_str().unwrap().into()).collect()
    }

    pub async fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.stage.patch(&self.namespace, kind, name, &patch).await.unwrap()
    }

    pub async fn delete(&self, kind: &str, name: &str) {
        self.stage.delete(&self.namespace, kind, name).await.unwrap();
    }

    /// The pods that are not terminating.
    pub async fn pods(&self) -> Vec<Value> {
        self.list("Pod")
            .await
            .into_iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .collect()
    }

    /// Of the pods, in the order of their names.
    pub async fn images(&self) -> Vec<Value> {
        self.pods().await.iter().map(|pod| pod["spec"]["containers"][0]["image"].clone()).collect()
    }

    /// The `pod-template-hash` of the first pod, as `key=value`.
    pub async fn hash_label(&self) -> String {
        let labels = &self.pods().await[0]["metadata"]["labels"];
        format!("pod-template-hash={}", labels["pod-template-hash"].as_str().unwrap_or_default())
    }

    pub async fn pod_uids(&self) -> BTreeSet<String> {
        self.pods().await.iter().map(|pod| pod["metadata"]["uid"].as_str().unwrap().into()).collect()
    }

    pub async fn witness(&self) -> Witness {
        Witness::start(&self.stage, &self.namespace).await.unwrap()
    }

    /// On failure, says where the migrations stand.
    pub async fn eventually<T>(&self, what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
        match eventually(what, async || Ok(check().await)).await {
            Ok(found) => found,
            Err(error) => {
                let migrations = self.migrations().await;
                let states: Vec<_> =
                    migrations.iter().take(5).map(|m| m["status"]["conditions"][0].to_string()).collect();
                panic!("{}: {error:#}\nmigrations: {states:#?}", self.namespace)
            }
        }
    }

    /// Waits on a migration with the time limit on each new step, because on the whole it would test the
    /// machine's speed. A migration that is stuck or goes in circles still runs out of time.
    pub async fn step_by_step<T>(
        &self,
        name: &str,
        what: &str,
        mut check: impl AsyncFnMut(Value) -> Option<T>,
    ) -> T {
        let mut steps = BTreeSet::new();
        loop {
            let found_or_new_step = async || {
                let migration = self.find("SelectorMigration", name).await?;
                let is_new = steps.insert(migration["status"]["step"].to_string());
                let found = check(migration).await;
                (found.is_some() || is_new).then_some(found)
            };
            if let Some(found) = self.eventually(what, found_or_new_step).await {
                return found;
            }
        }
    }

    pub async fn until(&self, kind: &str, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.eventually(&format!("{kind} {name} {what}"), async || self.find(kind, name).await.filter(&holds))
            .await
    }

    pub async fn gone(&self, kind: &str, name: &str) {
        self.eventually(&format!("{kind} {name} to go"), async || {
            self.find(kind, name).await.is_none().then_some(())
        })
        .await;
    }

    pub async fn settled(&self, kind: &str, name: &str) -> Value {
        self.until(kind, name, "to settle", is_settled).await
    }

    /// Once a change made now has been acted on, a lagging watch has caught up with all before it.
    pub async fn caught_up(&self, kind: &str, name: &str) {
        self.patch(kind, name, json!({"spec": {"minReadySeconds": 1}})).await;
        self.settled(kind, name).await;
    }

    /// Waits for the migration to show this phase for its present spec.
    pub async fn phase(&self, name: &str, phase: &str) -> Value {
        let current = |m: &Value| m["status"]["observedGeneration"] == m["metadata"]["generation"];
        let reached = |m: &Value| {
            m["status"]["phase"] == phase && current(m) || m["status"]["completionTime"].is_string()
        };
        let what = format!("SelectorMigration {name} to be {phase}");
        let migration = self.step_by_step(name, &what, async |m| Some(m).filter(reached)).await;
        assert_eq!(
            migration["status"]["phase"], phase,
            "{}: {}",
            self.namespace, migration["status"]["conditions"][0]
        );
        migration
    }

    /// Waits for the `Stalled` condition with this reason, and returns its message.
    pub async fn stalled(&self, name: &str, reason: &str) -> String {
        let condition = |m: &Value| {
            let mut conditions = m["status"]["conditions"].as_array()?.iter();
            conditions
                .find(|c| c["type"] == "Stalled" && c["status"] == "True" && c["reason"] == reason)
                .cloned()
        };
        let what = format!("to stall with {reason}");
        let migration = self
            .until("SelectorMigration", name, &what, |m| {
                condition(m).is_some() || m["status"]["completionTime"].is_string()
            })
            .await;
        let found =
            condition(&migration).unwrap_or_else(|| panic!("{}: ended without {reason}", self.namespace));
        found["message"].as_str().unwrap().into()
    }

    pub async fn set_mode(&self, name: &str, mode: &str) {
        self.patch("SelectorMigration", name, json!({"spec": {"mode": mode}})).await;
    }

    /// Applies a migration, and cuts the operator off as it enters this step. A restart goes on.
    pub async fn migrate_until(&self, migration: &Value, step: &str) {
        let entering = format!(r#""step":"{step}""#);
        self.relay().inject_when(move |write| write.body.contains(&entering), Fault::CutOffAfter);
        self.apply(migration).await;
        self.eventually(&format!("the step {step}"), async || self.relay().has_fired().then_some(())).await;
    }

    /// The same, just after the source has been deleted.
    pub async fn migrate_until_held(&self, migration: &Value) {
        self.relay()
            .inject_when(|write| write.body.contains(r#""propagationPolicy":"Orphan""#), Fault::CutOffAfter);
        self.apply(migration).await;
        self.eventually("the hold", async || self.relay().has_fired().then_some(())).await;
    }

    /// The same, between the release of the source's name and the successor's creation.
    pub async fn migrate_until_name_is_free(&self, migration: &Value, kind: &str, name: &str) {
        let path = format!("/{}s/{name}", kind.to_lowercase());
        self.relay().inject_when(
            move |write| write.path.ends_with(&path) && write.body.contains(r#""finalizers":[]"#),
            Fault::CutOffAfter,
        );
        self.apply(migration).await;
        self.gone(kind, name).await;
    }

    /// Applies a migration and sees it through.
    pub async fn migrate(&self, migration: &Value) -> Value {
        self.apply(migration).await;
        self.completed(migration["metadata"]["name"].as_str().unwrap()).await
    }

    /// Waits for the end, and checks that nothing of ours is left at that very moment.
    pub async fn completed(&self, name: &str) -> Value {
        let migration = self.phase(name, "Complete").await;
        self.assert_no_traces().await;
        migration
    }

    /// Runs kubectl or Helm by name, or any program by path, in this namespace.
    pub async fn run(&self, program: impl AsRef<std::path::Path>, arguments: &[&str], input: &str) -> Output {
        let mut command = self.stage.command(program);
        command.args(arguments).args(["--namespace", &self.namespace]);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let (_, output) =
            tokio::join!(async move { stdin.write_all(input.as_bytes()).await }, child.wait_with_output());
        output.unwrap()
    }

    /// Standard output, or standard error if it fails.
    pub async fn attempt(
        &self,
        program: impl AsRef<std::path::Path>,
        arguments: &[&str],
        input: &str,
    ) -> Result<String, String> {
        let output = self.run(program, arguments, input).await;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// What a line of shell prints at the top of the repository, where kubectl, Helm and reselect use this namespace.
    pub async fn shell(&self, line: &str) -> String {
        let script = r#"kubectl() { "$KUBECTL" -n "$NAMESPACE" "$@"; }
            helm() { "$HELM" -n "$NAMESPACE" "$@"; }
            reselect() { "$RESELECT" -n "$NAMESPACE" "$@"; }
            eval "$1" 2>&1"#;
        let (mut bash, tool) = (self.stage.command("/bin/bash"), |name| self.stage.binaries().path(name));
        bash.args(["-c", script, "bash", line]).env("NAMESPACE", &self.namespace);
        bash.env("PATH", format!("{}:/usr/bin:/bin", self.stage.binaries().dir().display())).envs([
            ("KUBECTL", tool("kubectl")),
            ("HELM", tool("helm")),
            ("RESELECT", self.stage.binary.clone()),
        ]);
        String::from_utf8_lossy(&bash.current_dir(crate::repository("")).output().await.unwrap().stdout)
            .into()
    }

    pub async fn kubectl(&self, line: &str) -> String {
        let result = self.attempt("kubectl", &line.split(' ').collect::<Vec<_>>(), "").await;
        result.unwrap_or_else(|error| panic!("{}: kubectl {line}: {error}", self.namespace))
    }

    /// `kubectl <line> -f -` with these objects.
    pub async fn kubectl_with(&self, line: &str, objects: &[Value]) -> Result<String, String> {
        let input: Vec<_> = objects.iter().map(Value::to_string).collect();
        self.attempt("kubectl", &line.split(' ').chain(["-f", "-"]).collect::<Vec<_>>(), &input.join("\n"))
            .await
    }
}
