//! Runs kubectl and Helm against a sandbox, apart from the user's own settings.

use std::{env, path::Path, process::Stdio};

use anyhow::{Context, Result, ensure};
use tokio::{io::AsyncWriteExt, process::Command};

use crate::Cluster;

impl Cluster {
    /// A sandbox program by name, or any program by absolute path, acting as the administrator.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(self.binaries().path(program));
        // HELM_KUBEAPISERVER and its kin outrank KUBECONFIG, and could name a real cluster.
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("HELM_") || text.starts_with("KUBE") {
                command.env_remove(&name);
            }
        }
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBERC", "off")
            .env("KUBECACHEDIR", self.dir().join("kubectl-cache"))
            .env("HELM_CACHE_HOME", self.dir().join("helm-cache"))
            .env("HELM_CONFIG_HOME", self.dir().join("helm-config"))
            .env("HELM_DATA_HOME", self.dir().join("helm-data"))
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    /// Returns standard output. The error holds standard error.
    pub async fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.kubectl_stdin(args, "").await
    }

    pub async fn kubectl_stdin(&self, args: &[&str], input: &str) -> Result<String> {
        let mut kubectl = self
            .command("kubectl")
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut stdin = kubectl.stdin.take().context("kubectl has no stdin")?;
        let feed = async move { stdin.write_all(input.as_bytes()).await };
        // If kubectl stops reading early, its own error says more than the broken pipe.
        let (_, output) = tokio::join!(feed, kubectl.wait_with_output());
        let output = output?;
        ensure!(
            output.status.success(),
            "kubectl {} failed: {}",
            args.join(" "),
            String::from_utf8_lossy(&output.stderr).trim_end(),
        );
        Ok(String::from_utf8(output.stdout)?)
    }
}
