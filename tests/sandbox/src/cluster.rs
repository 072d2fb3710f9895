//! A whole sandbox: control plane, simulated nodes, and the handles a test pulls.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use kube::Client;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{
    AuditEntry, Binaries, Process, Relay,
    audit::AuditLog,
    control_plane::{ControlPlane, Purpose, come_up, controllers_work},
    eventually::poll,
    node::Nodes,
    objects::Objects,
};

/// Requests a second for each controller, and in a burst.
const STOCK_LIMIT: [u32; 2] = [20, 30];
const LIFTED_LIMIT: [u32; 2] = [1000, 2000];

/// A private cluster. Dropping it ends its processes and removes its files.
///
/// The nodes and relays are tasks on the runtime that started it, so blocking that runtime's only
/// thread stalls the cluster. Methods that take a namespace ignore it for cluster-scoped kinds.
pub struct Cluster {
    // Fields drop in this order: clients before servers, and the directory last.
    nodes: Nodes,
    controller_manager: Mutex<Option<Process>>,
    controller_relay: Relay,
    api_server: Mutex<Process>,
    _etcd: Process,
    objects: Objects,
    client: Client,
    audit: AuditLog,
    kubeconfig: PathBuf,
    plane: ControlPlane,
}

impl Cluster {
    /// Returns once the controllers have been seen to work.
    pub async fn start() -> Result<Self> {
        Self::start_with(Purpose::Plain).await
    }

    /// For [`Cluster::audit`]. The log slows each request down.
    pub async fn start_audited() -> Result<Self> {
        Self::start_with(Purpose::Audit).await
    }

    /// For [`Cluster::restart_api_server`]. Without the watch cache, a watch reads etcd's full
    /// history, so a witness can resume across the restart with no gap.
    pub async fn start_restartable() -> Result<Self> {
        Self::start_with(Purpose::Restart).await
    }

    /// Kubernetes serves MutatingAdmissionPolicies by itself only from 1.36.
    pub async fn start_with_mutating_policies() -> Result<Self> {
        Self::start_with(Purpose::MutatingPolicies).await
    }

    async fn start_with(purpose: Purpose) -> Result<Self> {
        let plane = ControlPlane::prepare(Binaries::locate().await?, purpose)?;
        let etcd = plane.start_etcd().await?;
        let api_server = plane.start_api_server().await?;
        let token = &plane.credentials.admin_token;
        let kubeconfig = plane.credentials.kubeconfig(&plane.api_url(), token);
        let cluster = Self {
            nodes: Nodes::start(plane.admin.clone()).await?,
            controller_manager: Mutex::default(),
            controller_relay: Relay::start(&plane, token).await?.unrecorded(),
            kubeconfig: plane.scratch.write("admin.kubeconfig", kubeconfig)?,
            api_server: Mutex::new(api_server),
            _etcd: etcd,
            objects: Objects::new(plane.credentials.client_for_short_requests(&plane.api_url())?),
            client: plane.credentials.client_with_no_pool(&plane.api_url())?,
            audit: AuditLog::in_dir(plane.scratch.path()),
            plane,
        };
        cluster.start_controller_manager().await?;
        Ok(cluster)
    }

    /// The administrator's client.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A kubeconfig that acts with this bearer token and passes no relay.
    pub fn kubeconfig_for(&self, token: &str) -> Result<PathBuf> {
        static COUNT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        let name = format!("direct-{}.kubeconfig", COUNT.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
        self.plane.scratch.write(&name, self.plane.credentials.kubeconfig(&self.plane.api_url(), token))
    }

    /// Holds the logs, and is free for a test's own files.
    pub fn dir(&self) -> &Path {
        self.plane.scratch.path()
    }

    pub fn binaries(&self) -> &Binaries {
        &self.plane.binaries
    }

    pub async fn service_account_token(&self, namespace: &str, name: &str) -> Result<String> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let body = json!({"spec": {"expirationSeconds": 24 * 60 * 60}});
        let request = http::Request::post(path)
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(serde_json::to_vec(&body)?)?;
        let answer: Value = self.client.request(request).await?;
        Ok(answer["status"]["token"].as_str().context("the answer has no token")?.into())
    }

    /// A new relay whose kubeconfig acts with this bearer token.
    pub async fn relay(&self, token: &str) -> Result<Relay> {
        Relay::start(&self.plane, token).await
    }

    /// Makes the controller manager see each change to `resource_plural` this much later.
    /// Zero turns the delay off and releases what was held.
    pub fn delay_watch(&self, resource_plural: &str, delay: Duration) {
        self.controller_relay.delay_watch(resource_plural, delay);
    }

    /// Kills the API server and returns when its successor, on the same port, is ready.
    pub async fn restart_api_server(&self) -> Result<()> {
        let mut api_server = self.api_server.lock().await;
        api_server.kill().await?;
        *api_server = self.plane.start_api_server().await?;
        Ok(())
    }

    pub async fn stop_controller_manager(&self) -> Result<()> {
        if let Some(mut process) = self.controller_manager.lock().await.take() {
            process.kill().await?;
        }
        Ok(())
    }

    /// Returns once the controllers have been seen to work. Does nothing if it is running.
    pub async fn start_controller_manager(&self) -> Result<()> {
        self.run_controller_manager(LIFTED_LIMIT).await
    }

    /// Restarts it with the rate limit that a real cluster has.
    pub async fn limit_controller_manager(&self) -> Result<()> {
        self.stop_controller_manager().await?;
        self.run_controller_manager(STOCK_LIMIT).await
    }

    async fn run_controller_manager(&self, limit: [u32; 2]) -> Result<()> {
        let mut running = self.controller_manager.lock().await;
        if running.is_none() {
            let process = self.plane.spawn_controller_manager(self.controller_relay.kubeconfig(), limit)?;
            // Unboxed, each caller's frame would have copies of it, and a test's stack would overflow.
            let working = Box::pin(controllers_work(&self.objects));
            *running = Some(come_up("the controllers to work", process, working).await?);
        }
        Ok(())
    }

    /// Every request that a service account has made, in order of arrival.
    pub async fn audit(&self) -> Result<Vec<AuditEntry>> {
        anyhow::ensure!(self.plane.purpose == Purpose::Audit, "only start_audited keeps an audit log");
        self.audit.entries().await
    }

    /// While held, the namespace's pods that are not yet Ready stay unready.
    pub fn hold_readiness(&self, namespace: &str, held: bool) {
        self.nodes.gate.hold(namespace, held);
    }

    /// Lets `count` more pods of a held namespace become Ready, oldest first.
    pub fn allow_ready(&self, namespace: &str, count: usize) {
        self.nodes.gate.allow(namespace, count);
    }

    /// Waits for the default ServiceAccount, without which no pod is admitted.
    pub async fn create_namespace(&self, name: &str) -> Result<()> {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        self.create("", &namespace).await?;
        let what = format!("the default ServiceAccount of {name}");
        poll(&what, || self.get(name, "ServiceAccount", "default")).await?;
        Ok(())
    }

    pub async fn create(&self, namespace: &str, object: &Value) -> Result<Value> {
        self.objects.create(namespace, object).await
    }

    /// A PUT.
    pub async fn replace(&self, namespace: &str, object: &Value) -> Result<Value> {
        self.objects.replace(namespace, object).await
    }

    /// A server-side apply that doesn't force conflicts.
    pub async fn apply(&self, namespace: &str, manager: &str, object: &Value) -> Result<Value> {
        self.objects.apply(namespace, manager, object).await
    }

    pub async fn get(&self, namespace: &str, kind: &str, name: &str) -> Result<Option<Value>> {
        self.objects.get(namespace, kind, name).await
    }

    /// Each item carries its `kind` and `apiVersion`.
    pub async fn list(&self, namespace: &str, kind: &str) -> Result<Vec<Value>> {
        self.objects.list(namespace, kind).await
    }

    /// A JSON merge patch.
    pub async fn patch(&self, namespace: &str, kind: &str, name: &str, patch: &Value) -> Result<Value> {
        self.objects.patch(namespace, kind, name, patch).await
    }

    /// Deletes with background propagation. An object that is already gone is no error.
    pub async fn delete(&self, namespace: &str, kind: &str, name: &str) -> Result<()> {
        self.objects.delete(namespace, kind, name).await
    }
}
