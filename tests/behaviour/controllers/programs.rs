//! Starts the controllers beside a sandbox. The test plays Flux's source-controller.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::Router;
use sandbox::{Binaries, Process};
use serde_json::json;
use stage::{Operator, Stage, free_address, repository};
use tokio::net::TcpListener;
use tokio::sync::OnceCell;

use crate::BINARY;

/// Longer than any test waits, so that none passes because a pin has run out of time.
const PIN_LASTS: &str = "--service-hold-seconds=600";

pub struct Controllers {
    pub stage: Arc<Stage>,
    /// Serves the files of the sandbox's folder.
    pub artifacts: SocketAddr,
    _operator: Operator,
    _processes: Vec<Process>,
}

/// Argo CD's controller can't be told where to listen.
fn assert_only_loopback() {
    let table = std::fs::read_to_string("/proc/net/route").unwrap();
    assert_eq!(table.lines().count().max(1), 1, "use `make test-gitops`, which leaves the machine's network");
}

async fn serve(folder: PathBuf) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let file = async move |uri: http::Uri| std::fs::read(folder.join(&uri.path()[1..])).unwrap();
    tokio::spawn(axum::serve(listener, Router::new().fallback(file)).into_future());
    address
}

async fn configure(stage: &Stage, programs: &Path) {
    stage.kubectl(&["apply", "--server-side", "-f", programs.join("crds").to_str().unwrap()]).await.unwrap();
    stage.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).await.unwrap();
    for namespace in ["argocd", "flux-system"] {
        stage.create_namespace(namespace).await.unwrap();
    }
    let health = std::fs::read_to_string(repository("config/argocd/health.lua")).unwrap();
    let named = |name| json!({"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}});
    let anything = json!({"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]});
    for object in [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": named("argocd-cm"),
            "data": {"resource.customizations.health.reselect.io_SelectorMigration": health}}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": named("argocd-secret"),
            "stringData": {"server.secretkey": "for the test"}}),
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": named("default"), "spec": anything}),
    ] {
        stage.create("argocd", &object).await.unwrap();
    }
}

async fn spawn(stage: &Stage, programs: &Path) -> Vec<Process> {
    let [redis, repo_server] = [(); 2].map(|()| free_address().port());
    let (helm, home) = (Binaries::helm3().await.unwrap(), stage.dir().to_str().unwrap());
    let path = format!("{}:{}:/usr/bin:/bin", programs.display(), helm.parent().unwrap().display());
    let flux = "--metrics-addr=0 --health-addr=127.0.0.1:0 --concurrent=16";
    let argo = format!("--redis=127.0.0.1:{redis} --metrics-port=0");
    let lines = [
        ("redis-server", format!("--bind 127.0.0.1 --port {redis} --dir {home}")),
        (
            "argocd-repo-server",
            format!(
                "{argo} --address=127.0.0.1 --metrics-address=127.0.0.1 --port={repo_server} --disable-tls"
            ),
        ),
        (
            "argocd-application-controller",
            format!(
                "{argo} --repo-server=127.0.0.1:{repo_server} --repo-server-plaintext --namespace=argocd"
            ),
        ),
        ("kustomize-controller", format!("{flux} --requeue-dependency=1s")),
        ("helm-controller", flux.into()),
    ];
    let start = |(name, flags): (&str, String)| {
        let settings = [
            ("ARGOCD_BINARY_NAME", name),
            ("ARGOCD_FAKE_IN_CLUSTER", "true"),
            ("ARGOCD_GPG_ENABLED", "false"),
            ("KUBECONFIG", stage.kubeconfig().to_str().unwrap()),
            ("PATH", &path),
            ("HOME", home),
            ("TMPDIR", home),
        ];
        let log = Path::new(BINARY).with_file_name(format!("logs/{name}.log"));
        std::fs::write(&log, "").unwrap();
        let program = programs.join(if name.starts_with("argocd") { "argocd" } else { name });
        Process::spawn(program, flags.split(' '), &settings, log).unwrap()
    };
    lines.map(start).into()
}

impl Controllers {
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<Controllers> = OnceCell::const_new();
        let start = async || {
            assert_only_loopback();
            let programs = std::env::var("RESELECT_GITOPS")
                .expect("set RESELECT_GITOPS; see docs/internals/development.md");
            let (stage, programs) = (Stage::start(BINARY).await, std::fs::canonicalize(programs).unwrap());
            configure(&stage, &programs).await;
            let operator = stage.webhook_operator("controllers", &[PIN_LASTS]).await;
            stage.namespace("guard").await.until_guard_is_installed().await;
            let (processes, artifacts) = (spawn(&stage, &programs).await, serve(stage.dir().into()).await);
            Self { stage, artifacts, _operator: operator, _processes: processes }
        };
        SHARED.get_or_init(|| Box::pin(start())).await
    }
}
