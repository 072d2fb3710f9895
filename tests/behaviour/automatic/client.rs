//! The ways in which people deploy.

use sandbox::Binaries;
use serde_json::{Value, json};
use stage::Scene;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Client {
    Kubectl,
    KubectlServerSide,
    Helm3,
    Helm4,
}

pub const CLIENTS: [Client; 4] = [Client::Kubectl, Client::KubectlServerSide, Client::Helm3, Client::Helm4];

impl Client {
    pub async fn helm(self, scene: &Scene, arguments: &[&str], input: &str) -> Result<String, String> {
        let program = if self == Client::Helm3 { Binaries::helm3().await.unwrap() } else { "helm".into() };
        scene.attempt(program, arguments, input).await
    }

    pub async fn try_deploy(
        self,
        scene: &Scene,
        objects: &[Value],
        helm_flags: &[&str],
    ) -> Result<String, String> {
        match self {
            Client::Kubectl => scene.kubectl_with("apply", objects).await,
            Client::KubectlServerSide => scene.kubectl_with("apply --server-side", objects).await,
            Client::Helm3 | Client::Helm4 => {
                let chart = stage::repository("tests/fixtures/chart");
                let upgrade = ["upgrade", "--install", "demo", chart.to_str().unwrap(), "--values", "-"];
                self.helm(scene, &[&upgrade, helm_flags].concat(), &json!({"objects": objects}).to_string())
                    .await
            }
        }
    }

    /// Returns once the workloads are up and nothing of a migration is left.
    pub async fn deploy(self, scene: &Scene, objects: &[Value]) {
        let result = self.try_deploy(scene, objects, &["--wait"]).await;
        result.unwrap_or_else(|error| panic!("{}: {error}", scene.namespace));
        scene.until_up(objects).await;
        scene.until_no_traces().await;
    }

    /// Helm rolls back by itself; kubectl applies the earlier manifests.
    pub async fn go_back(self, scene: &Scene, objects: &[Value]) {
        if matches!(self, Client::Kubectl | Client::KubectlServerSide) {
            return self.deploy(scene, objects).await;
        }
        let result = self.helm(scene, &["rollback", "demo", "--wait"], "").await;
        result.unwrap_or_else(|error| panic!("{}: {error}", scene.namespace));
        scene.until_no_traces().await;
    }
}
