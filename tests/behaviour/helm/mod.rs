//! `reselect helm`, with the real Helm 3 and 4.

mod failures;
mod hook;
pub mod jobs;
mod rollbacks;
mod upgrades;

use std::path::PathBuf;

use sandbox::Binaries;
use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Scene, repository};
use tempfile::TempDir;

use crate::automatic::client::Client;
use crate::cli::Ran;
use crate::{BINARY, run, shared_scene, test_name};

/// A workload with one dependent of each kind.
fn shop(selector: &str) -> Vec<Value> {
    let budget = disruption_budget("web", selector, 1);
    vec![network_policy("web", selector), budget, service("web", selector), deployment("web", 2, selector)]
}

/// The release `demo`, and a shell in which `helm` is this version and `reselect` the built binary.
struct Desk {
    scene: Scene,
    client: Client,
    folder: TempDir,
}

impl Desk {
    async fn new(scene: Scene, client: Client) -> Self {
        let (folder, tools) = (TempDir::new().unwrap(), scene.stage.binaries());
        let helm =
            if client == Client::Helm3 { Binaries::helm3().await.unwrap() } else { tools.path("helm") };
        std::fs::create_dir(folder.path().join("bin")).unwrap();
        for (target, link) in [
            (helm, "bin/helm"),
            (tools.path("kubectl"), "bin/kubectl"),
            (PathBuf::from(BINARY), "bin/reselect"),
            (repository("tests/fixtures/chart"), "chart"),
        ] {
            std::os::unix::fs::symlink(target, folder.path().join(link)).unwrap();
        }
        Self { scene, client, folder }
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    /// Values with which `./chart` has these objects.
    fn write_values(&self, path: &str, objects: &[Value]) {
        self.write(path, &json!({"objects": objects}).to_string());
    }

    /// A chart in a folder of this name, with one template.
    fn write_chart(&self, name: &str, template: &str) {
        self.write(&format!("{name}/Chart.yaml"), "{apiVersion: v2, name: demo, version: 1.0.0}");
        self.write(&format!("{name}/templates/all.yaml"), template);
    }

    /// `$NS` is the namespace.
    async fn shell(&self, line: &str) -> Ran {
        let mut bash = self.scene.stage.command("/bin/bash");
        bash.args(["-o", "pipefail", "-c", line]).current_dir(&self.folder).env("NS", &self.scene.namespace);
        bash.env("PATH", format!("{}/bin:/usr/bin:/bin", self.folder.path().display()));
        bash.env("HELM_DATA_HOME", self.folder.path().join("data"));
        let output = bash.output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    /// Runs a command that takes a release, a chart and values.
    async fn send(&self, command: &str, objects: &[Value]) -> Ran {
        self.write_values("values.json", objects);
        self.shell(&format!("{command} demo ./chart -n $NS -f values.json")).await
    }

    async fn install(&self, objects: &[Value]) {
        self.send("reselect helm upgrade --install", objects).await.exits(0);
        self.scene.until_up(objects).await;
    }

    /// Of each revision, the oldest first.
    async fn statuses(&self) -> String {
        let history = self.shell("helm history demo -n $NS -o json").await.exits(0).json();
        Vec::from_iter(history.as_array().unwrap().iter().map(|entry| entry["status"].as_str().unwrap()))
            .join(" ")
    }

    async fn assert_nothing_has_moved(&self) {
        assert_eq!(self.scene.names("SelectorMigration").await, [""; 0]);
        assert_eq!(self.statuses().await, "deployed");
    }
}

fn with_each(clients: &[Client], play: impl AsyncFn(Desk)) {
    let name = test_name();
    run(futures::future::join_all(clients.iter().map(async |client| {
        play(Desk::new(shared_scene(&format!("{client:?}-{name}")).await, *client).await).await;
    })));
}

fn with_both(play: impl AsyncFn(Desk)) {
    with_each(&[Client::Helm3, Client::Helm4], play);
}

fn with_helm_4(play: impl AsyncFn(Desk)) {
    with_each(&[Client::Helm4], play);
}
