//! Other people's admission rules, and reselect's own guard.

use serde_json::{Value, json};

use crate::Scene;
use crate::manifests::{With, object, service};

const GROUP: &str = "admissionregistration.k8s.io/v1";

impl Scene {
    fn only_here(&self) -> Value {
        json!({"matchLabels": {"kubernetes.io/metadata.name": self.namespace}})
    }

    fn rule(operations: &[&str], kind: &Value) -> Value {
        let resource = kind.as_str().unwrap().to_lowercase() + "s";
        json!({"apiGroups": ["*"], "apiVersions": ["v1"], "operations": operations, "resources": [resource]})
    }

    fn policy_name(&self, kind: &str) -> String {
        format!("{}.{}", self.namespace, kind.to_lowercase())
    }

    /// A policy in this namespace that allows only such writes of the example's kind, and so refuses the example.
    pub async fn allow_only(&self, operations: &[&str], expression: &str, example: Value) {
        let name = self.policy_name(example["kind"].as_str().unwrap());
        let matching = json!({"resourceRules": [Self::rule(operations, &example["kind"])], "namespaceSelector": self.only_here()});
        let policy = json!({"matchConstraints": matching, "validations": [{"expression": expression, "message": "banned"}]});
        self.apply(&object(GROUP, "ValidatingAdmissionPolicy", &name, policy)).await;
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        self.apply(&object(GROUP, "ValidatingAdmissionPolicyBinding", &name, binding)).await;
        let refused =
            async || self.kubectl_with("create --dry-run=server", std::slice::from_ref(&example)).await.err();
        self.eventually("the policy to hold", refused).await;
    }

    /// Takes back [`Scene::allow_only`].
    pub async fn allow_all(&self, kind: &str) {
        self.delete("ValidatingAdmissionPolicyBinding", &self.policy_name(kind)).await;
    }

    /// Has this server change each object of the example's kind that is created here.
    pub async fn mutate_with(&self, client: Value, example: Value) {
        let hook = json!({
            "name": "mutator.example.com", "clientConfig": client, "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "rules": [Self::rule(&["CREATE"], &example["kind"])], "namespaceSelector": self.only_here(),
        });
        let configuration = object(GROUP, "MutatingWebhookConfiguration", &self.namespace, Value::Null);
        let created = async || {
            self.kubectl_with("create --dry-run=server -o jsonpath={.spec}", std::slice::from_ref(&example))
                .await
        };
        let before = created().await;
        self.apply(&configuration.with(json!({"spec": null, "webhooks": [hook]}))).await;
        self.eventually("the webhook to be called", async || (created().await != before).then_some(())).await;
    }

    /// The API server learns of a policy's parameter kind within 30 s of the installation.
    pub async fn until_guard_is_installed(&self) {
        let trial = self.stage.namespace("guard-trial").await;
        let mut uids = Vec::new();
        for name in ["moving", "moved"] {
            uids.push(trial.apply(&service(name, "app=site")).await["metadata"]["uid"].clone());
        }
        let [old, new] = ["web", "site"].map(|value| json!({"app": value}));
        trial.apply(&crate::manifests::migration("web", "app=site")).await;
        let guard = json!({"pods": "New", "dependents": [uids[0]], "oldLabels": old, "newLabels": [new], "otherKeys": []});
        let status = json!({"status": {"completionTime": "2026-01-01T00:00:00Z", "guard": guard}});
        trial.kubectl(&format!("patch selmig/web --subresource=status --type=merge -p {status}")).await;
        let retired = json!({"selector": "app=web", "labels": old, "expiryTime": "2999-01-01T00:00:00Z"});
        let lasting = json!({"kind": "Deployment", "workloads": ["site"], "migration": "site", "wayBack": "",
            "dependents": [uids[1]], "labels": [new], "reachable": [], "otherKeys": [], "retired": [retired]});
        let owner = trial.apply(&crate::manifests::deployment("site", 0, "app=site")).await;
        let lasting = object("reselect.io/v1", "SelectorGuard", "site", lasting);
        trial.apply(&lasting.with(crate::manifests::controlled_by(&owner))).await;
        for name in ["moving", "moved"] {
            let stale = [service(name, "app=web")];
            let refused = async || {
                trial
                    .kubectl_with("apply --server-side --force-conflicts --dry-run=server", &stale)
                    .await
                    .err()
            };
            trial.eventually("the guard to hold", refused).await;
        }
    }
}
