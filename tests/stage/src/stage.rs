use std::net::{SocketAddr, TcpListener};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sandbox::{Cluster, eventually};
use serde_json::json;

use crate::manifests::deployment;
use crate::{Operator, Scene, repository};

pub struct Stage {
    cluster: Cluster,
    pub binary: PathBuf,
    /// Of the shipped service account.
    pub token: String,
}

impl Deref for Stage {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

/// A loopback address that nothing listens on. Having had a connection, the port lingers, and the
/// kernel gives it to nobody who doesn't ask for it by number.
pub fn free_address() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let _client = std::net::TcpStream::connect(address).unwrap();
    drop(listener.accept().unwrap());
    address
}

impl Stage {
    pub async fn start(binary: impl AsRef<Path>) -> Arc<Self> {
        Self::install(Cluster::start().await.unwrap(), binary).await
    }

    /// A cluster that has never heard of reselect.
    pub async fn bare(binary: impl AsRef<Path>) -> Arc<Self> {
        Arc::new(Self {
            cluster: Cluster::start().await.unwrap(),
            binary: binary.as_ref().into(),
            token: String::new(),
        })
    }

    pub async fn install(cluster: Cluster, binary: impl AsRef<Path>) -> Arc<Self> {
        let manifest = repository("config/install.yaml");
        cluster.kubectl(&["apply", "-f", manifest.to_str().unwrap()]).await.unwrap();
        let served =
            cluster.kubectl(&["get", "--raw", "/apis/admissionregistration.k8s.io/v1"]).await.unwrap();
        if served.contains("mutatingadmissionpolicies") {
            let policy = repository("config/pod-policy.yaml");
            cluster.kubectl(&["apply", "-f", policy.to_str().unwrap()]).await.unwrap();
        }
        cluster.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).await.unwrap();
        let token = cluster.service_account_token("reselect-system", "reselect").await.unwrap();
        Arc::new(Self { cluster, binary: binary.as_ref().into(), token })
    }

    /// A new namespace whose name starts with `name`, with no operator of its own.
    pub async fn namespace(self: &Arc<Self>, name: &str) -> Scene {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let stem: String =
            name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-").chars().take(55).collect();
        let namespace = format!("{stem}-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        self.create_namespace(&namespace).await.unwrap();
        Scene { stage: self.clone(), namespace, operator: None }
    }

    /// A new namespace with an operator that works there alone, so that a story may break it.
    pub async fn scene(self: &Arc<Self>, name: &str) -> Scene {
        let mut scene = self.namespace(name).await;
        scene.operator = Some(self.operator(&scene.namespace, &["--namespace", &scene.namespace]).await);
        scene
    }

    /// A new namespace that has opted in to automatic mode.
    pub async fn automatic(self: &Arc<Self>, name: &str) -> Scene {
        let scene = self.namespace(name).await;
        let label = json!({"metadata": {"labels": {"reselect.io/automatic": "enabled"}}});
        self.patch("", "Namespace", &scene.namespace, &label).await.unwrap();
        scene
    }

    /// `reselect run`, with its log in `logs/<name>.log` beside the binary.
    pub async fn operator(&self, name: &str, flags: &[&str]) -> Operator {
        Operator::start(&self.binary, self.relay(&self.token).await.unwrap(), name, flags)
    }

    /// An operator that serves the webhook. Returns once the API server calls it.
    pub async fn webhook_operator(self: &Arc<Self>, name: &str, flags: &[&str]) -> Operator {
        let address = free_address();
        let own = [format!("--webhook-listen={address}"), format!("--webhook-url=https://{address}/")];
        let operator = self.operator(name, &[&[own[0].as_str(), own[1].as_str()], flags].concat()).await;
        self.until_webhook_answers().await;
        operator
    }

    pub async fn until_webhook_answers(self: &Arc<Self>) {
        let scene = self.automatic("webhook-probe").await;
        scene.apply(&deployment("probe", 0, "app=a")).await;
        let changed = deployment("probe", 0, "app=b").to_string();
        let dry_run = [
            "apply",
            "--server-side",
            "--force-conflicts",
            "--dry-run=server",
            "-n",
            &scene.namespace,
            "-f",
            "-",
        ];
        eventually("the webhook to answer", async || Ok(self.kubectl_stdin(&dry_run, &changed).await.ok()))
            .await
            .unwrap();
    }
}
