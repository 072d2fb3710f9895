//! `sandbox BINARY`: a cluster and the operator, for kubectl, until Ctrl-C.

use stage::Stage;

#[tokio::main]
async fn main() {
    let binary = stage::binary_argument();
    eprintln!("Starting a control plane; the first run downloads it.");
    let stage = Stage::start(&binary).await;
    let operator = stage.webhook_operator("sandbox", &["--leader-election-namespace=reselect-system"]).await;
    println!(
        "
The cluster is up. Its nodes are simulated, so pods get ready but run nothing. In another terminal:

  export KUBECONFIG='{}'
  export PATH='{}':'{}':\"$PATH\"
  kubectl apply -f examples/web.yaml
  kubectl apply -f examples/rolling-update.yaml
  kubectl get selmig --watch

The operator logs to {}. Ctrl-C removes the cluster.",
        stage.kubeconfig().display(),
        binary.parent().unwrap().display(),
        stage.binaries().dir().display(),
        operator.log_path.display(),
    );
    tokio::signal::ctrl_c().await.unwrap();
}
