//! Launches etcd, the API server and the controller manager.

mod credentials;
mod port;
mod probe;

use std::{
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::Result;
use kube::Client;
use serde_json::json;
use tokio::{net::TcpStream, time::sleep};

use self::port::Port;
pub(crate) use self::{credentials::Credentials, probe::controllers_work};
use crate::{Binaries, Process, audit, eventually::within_patience, scratch::Scratch};

/// The short names, which every supported Kubernetes version accepts.
const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,endpoint,endpointslice,\
    garbagecollector,ttl-after-finished,namespace,disruption,resourcequota,horizontalpodautoscaling,serviceaccount,\
    pvc-protection,clusterrole-aggregation";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Plain,
    Audit,
    Restart,
    MutatingPolicies,
}

/// What the three programs are started from. Relative paths in their flags are inside `scratch`.
pub(crate) struct ControlPlane {
    pub binaries: Binaries,
    pub credentials: Credentials,
    pub admin: Client,
    pub scratch: Scratch,
    etcd_port: Port,
    etcd_peer_port: Port,
    api_port: Port,
    pub purpose: Purpose,
}

impl ControlPlane {
    pub fn prepare(binaries: Binaries, purpose: Purpose) -> Result<Self> {
        let scratch = Scratch::new()?;
        let credentials = Credentials::generate(&scratch)?;
        scratch.write("audit-policy.json", audit::policy().to_string())?;
        // Services, pods and nodes have made-up addresses. Routing the API server's calls to them
        // through a socket that doesn't exist makes those calls fail without leaving the machine.
        let egress = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": {
                "proxyProtocol": "HTTPConnect",
                "transport": {"uds": {"udsName": "the-sandbox-has-no-cluster-network"}},
            }}],
        });
        scratch.write("egress.json", egress.to_string())?;
        let api_port = Port::reserve()?;
        Ok(Self {
            admin: credentials.admin_client(&api_port.url("https"))?,
            binaries,
            credentials,
            scratch,
            etcd_port: Port::reserve()?,
            etcd_peer_port: Port::reserve()?,
            api_port,
            purpose,
        })
    }

    pub fn api_url(&self) -> String {
        self.api_port.url("https")
    }

    pub async fn start_etcd(&self) -> Result<Process> {
        let (clients, peers) = (self.etcd_port.url("http"), self.etcd_peer_port.url("http"));
        let flags = [
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--logger=zap",
            // History is never compacted.
            "--quota-backend-bytes=8000000000",
            // Even a lone member sits out part of an election before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=100",
            &format!("--listen-client-urls={clients}"),
            &format!("--advertise-client-urls={clients}"),
            &format!("--listen-peer-urls={peers}"),
            &format!("--initial-advertise-peer-urls={peers}"),
            &format!("--initial-cluster=default={peers}"),
        ];
        let etcd = self.spawn_as("etcd", self.binaries.etcd()?, &flags)?;
        let address = (Ipv4Addr::LOCALHOST, self.etcd_port.number);
        let listening = async {
            while TcpStream::connect(address).await.is_err() {
                sleep(Duration::from_millis(10)).await;
            }
            Ok(())
        };
        come_up("etcd to listen", etcd, listening).await
    }

    pub async fn start_api_server(&self) -> Result<Process> {
        let audit_log = if self.purpose == Purpose::Audit { audit::LOG_NAME } else { "" };
        let flags = [
            &format!("--etcd-servers={}", self.etcd_port.url("http")),
            &format!("--secure-port={}", self.api_port.number),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--egress-selector-config-file=egress.json",
            "--service-cluster-ip-range=198.19.0.0/16",
            "--tls-cert-file=serving.crt",
            "--tls-private-key-file=serving.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://sandbox.test",
            "--service-account-key-file=service-accounts.pub",
            "--service-account-signing-key-file=service-accounts.key",
            // So that it never dials the cluster IP of a webhook's Service.
            "--enable-aggregator-routing",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            // No node lifecycle controller runs to lift the not-ready taint.
            "--disable-admission-plugins=TaintNodesByCondition",
            "--allow-privileged",
            "--audit-policy-file=audit-policy.json",
            &format!("--audit-log-path={audit_log}"),
            "--audit-log-maxsize=100000",
            &format!("--watch-cache={}", self.purpose != Purpose::Restart),
            "--etcd-compaction-interval=0",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
        ];
        let mut flags = Vec::from(flags);
        if self.purpose == Purpose::MutatingPolicies {
            flags.push("--feature-gates=MutatingAdmissionPolicy=true");
            flags.push("--runtime-config=admissionregistration.k8s.io/v1beta1=true");
        }
        let api_server = self.spawn("kube-apiserver", &flags)?;
        let ready = probe::api_server_is_ready(&self.admin);
        come_up("the API server to be ready", api_server, ready).await
    }

    /// The caller still has to wait for [`controllers_work`].
    pub fn spawn_controller_manager(&self, kubeconfig: &Path, [rate, burst]: [u32; 2]) -> Result<Process> {
        let flags = [
            &format!("--kubeconfig={}", kubeconfig.display()),
            &format!("--controllers={CONTROLLERS}"),
            "--secure-port=0",
            "--leader-elect=false",
            &format!("--kube-api-qps={rate}"),
            &format!("--kube-api-burst={burst}"),
            // Rewriting a large legacy Endpoints object for each pod is costly. Slices stay prompt.
            "--endpoint-updates-batch-period=250ms",
        ];
        self.spawn("kube-controller-manager", &flags)
    }

    fn spawn(&self, program: &str, flags: &[&str]) -> Result<Process> {
        self.spawn_as(program, self.binaries.path(program), flags)
    }

    fn spawn_as(&self, name: &str, program: PathBuf, flags: &[&str]) -> Result<Process> {
        let mut command = Command::new(program);
        // Garbage collection is a large share of a Go server's start-up.
        command.args(flags).env("GOGC", "300");
        self.scratch.spawn(command, &format!("{name}.log"))
    }
}

/// Waits for `ready`, but fails as soon as the process exits.
pub(crate) async fn come_up(
    what: &str,
    mut process: Process,
    ready: impl Future<Output = Result<()>>,
) -> Result<Process> {
    let exit = async {
        loop {
            process.ensure_running()?;
            sleep(Duration::from_millis(100)).await;
        }
    };
    within_patience(what, async {
        tokio::select! {
            outcome = ready => outcome,
            failure = exit => failure,
        }
    })
    .await?;
    Ok(process)
}
