use std::path::{Path, PathBuf};

use sandbox::{Process, Relay};

/// A running `reselect run`. All its requests pass through the relay.
pub struct Operator {
    pub process: Process,
    pub relay: Relay,
    /// What the next restart runs.
    pub binary: PathBuf,
    arguments: Vec<String>,
    pub log_path: PathBuf,
}

/// What the `Dockerfile` sets, on which the operator's memory depends.
pub fn image_environment<'a>() -> Vec<(&'a str, &'a str)> {
    let line = include_str!("../../../Dockerfile").lines().find_map(|line| line.strip_prefix("ENV "));
    Vec::from_iter(line.unwrap().split(' ').map(|setting| setting.split_once('=').unwrap()))
}

fn spawn(binary: &Path, arguments: &[String], relay: &Relay, log: &Path) -> Process {
    let mut settings = image_environment();
    settings.push(("KUBECONFIG", relay.kubeconfig().to_str().unwrap()));
    // The sandbox has no network plugin to wait for. A flag overrides this, and earlier releases ignore it.
    settings.push(("RESELECT_NETWORK_DELAY_SECONDS", "0"));
    Process::spawn(binary, arguments, &settings, log).unwrap()
}

impl Operator {
    pub fn start(binary: &Path, relay: Relay, name: &str, flags: &[&str]) -> Self {
        let logs = binary.with_file_name("logs");
        std::fs::create_dir_all(&logs).unwrap();
        let log_path = logs.join(format!("{name}.log"));
        std::fs::write(&log_path, "").unwrap();
        let arguments: Vec<_> = ["run"].iter().chain(flags).map(|flag| flag.to_string()).collect();
        Self {
            process: spawn(binary, &arguments, &relay, &log_path),
            relay,
            binary: binary.into(),
            arguments,
            log_path,
        }
    }

    pub async fn kill(&mut self) {
        self.process.kill().await.unwrap();
    }

    /// SIGKILL, then a new process that knows nothing of the old one.
    pub async fn restart(&mut self) {
        self.kill().await;
        self.relay.restore();
        self.process = spawn(&self.binary, &self.arguments, &self.relay, &self.log_path);
    }
}
