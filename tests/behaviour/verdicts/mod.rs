//! Upgrades that do more than relabel, or have a mistake in them. Each is planned with a cluster and without.

mod blocked;
mod carried;
mod shards;
mod surroundings;

use std::io::Write;

use serde_json::Value;
use stage::{Scene, repository};
use tempfile::NamedTempFile;

use crate::automatic::client::Client;
use crate::cli::{Ran, reselect};
use crate::{assert_mentions, run, shared_scene, test_name};

const HELMS: [Client; 2] = [Client::Helm3, Client::Helm4];

/// The text of `before.yaml` and `after.yaml`.
pub fn fixture(name: &str) -> [String; 2] {
    let path = |version| repository(&format!("tests/fixtures/upgrades/{name}/{version}.yaml"));
    ["before", "after"].map(|version| std::fs::read_to_string(path(version)).unwrap())
}

fn as_yaml<const N: usize>(versions: [&[Value]; N]) -> [String; N] {
    let document = |object| serde_saphyr::to_string(object).unwrap();
    versions.map(|objects| Vec::from_iter(objects.iter().map(document)).join("---\n"))
}

pub fn objects(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}

fn file(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::with_suffix(".yaml").unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

/// An upgrade whose first version is installed.
pub struct Upgrade {
    pub scene: Scene,
    client: Client,
    pub before: Vec<Value>,
    pub after: Vec<Value>,
    files: [NamedTempFile; 2],
}

impl Upgrade {
    pub async fn on(scene: Scene, client: Client, texts: [String; 2]) -> Self {
        let [before, after] = texts.each_ref().map(|text| objects(text));
        client.send(&scene, &[], &before).await.unwrap();
        scene.until_up(&before).await;
        Self { scene, client, before, after, files: texts.map(|text| file(&text)) }
    }

    fn path(&self, version: usize) -> std::path::Display<'_> {
        self.files[version].path().display()
    }

    pub async fn reselect(&self, line: &str) -> Ran {
        reselect(&self.scene, &format!("{line} -f {}", self.path(1))).await
    }

    /// With the cluster, and from the old manifests alone.
    pub async fn plans(&self, flags: &str) -> [Ran; 2] {
        let online = format!("plan {flags}");
        let offline = format!("plan --from {} --kubeconfig=/no/cluster {flags}", self.path(0));
        [self.reselect(online.trim_end()).await, self.reselect(offline.trim_end()).await]
    }

    pub async fn assert_plans(&self, flags: &str, code: i32, parts: &[&str]) {
        self.plans(flags).await.iter().for_each(|plan| assert_mentions(&plan.exits(code).out, parts));
    }

    /// Both plans have this one blocker, and `migrate -f` moves nothing.
    async fn assert_blocked(&self, parts: &[&str]) {
        self.assert_plans("", 1, &[parts, &["Not safe: 1 blocker."]].concat()).await;
        assert_mentions(&self.reselect("migrate").await.exits(1).out, parts);
        assert_eq!(self.scene.names("SelectorMigration").await, [""; 0]);
    }

    pub async fn send(&self) -> Result<String, String> {
        self.client.send(&self.scene, &self.before, &self.after).await
    }

    pub async fn finish(&self) {
        self.send().await.unwrap_or_else(|error| panic!("{}: {error}", self.scene.namespace));
        self.scene.assert_as_written(&self.after).await;
    }
}

/// With each of the clients, side by side.
fn upgrade(clients: &[Client], texts: [String; 2], play: impl AsyncFn(Upgrade)) {
    let name = test_name();
    run(futures::future::join_all(clients.iter().map(async |client| {
        let scene = shared_scene(&format!("{client:?}-{name}")).await;
        play(Upgrade::on(scene, *client, texts.clone()).await).await;
    })));
}
