//! A git repository, and the tool that applies it to one namespace.

use std::cell::Cell;
use std::path::PathBuf;

use serde_json::{Value, json};
use stage::{Scene, repository};

use super::programs::Controllers;
use super::{argo, flux};

/// Each with a merge patch for its recipe in `examples/gitops`.
#[derive(Clone)]
pub enum Tool {
    Argo(Value),
    Kustomization(Value),
    HelmRelease(Value),
}

#[derive(Debug, PartialEq)]
pub enum Sync {
    Passed,
    Failed(String),
    Running(String),
}

pub struct Application {
    pub controllers: &'static Controllers,
    pub scene: Scene,
    pub folder: PathBuf,
    tool: Tool,
    pub commits: Cell<usize>,
}

fn documents<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    objects.into_iter().map(|object| format!("---\n{}\n", serde_saphyr::to_string(object).unwrap())).collect()
}

impl Application {
    pub async fn of(controllers: &'static Controllers, scene: Scene, tool: Tool) -> Self {
        let folder = scene.stage.dir().join(&scene.namespace);
        std::fs::create_dir(&folder).unwrap();
        let application = Self { controllers, scene, folder, tool, commits: Cell::new(0) };
        application.shell("git init --quiet --initial-branch=main").await;
        application
    }

    pub fn name(&self) -> &str {
        &self.scene.namespace
    }

    /// With this application's name wherever the recipe says `shop`.
    pub fn recipe(&self, file: &str) -> Vec<Value> {
        let text = std::fs::read_to_string(repository(&format!("examples/gitops/{file}"))).unwrap();
        serde_saphyr::from_multiple(&text.replace("shop", self.name())).unwrap()
    }

    /// In the repository.
    pub async fn shell(&self, line: &str) -> String {
        let mut bash = self.scene.stage.command("/bin/bash");
        let output = bash.args(["-ec", line]).current_dir(&self.folder).output().await.unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.folder.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    pub async fn head(&self) -> String {
        self.shell("git rev-parse HEAD").await
    }

    /// From now on the application is a chart.
    pub fn add_template(&self, file: &str, text: &str) {
        self.write(&format!("{}/templates/{file}", self.name()), text);
    }

    /// Makes these objects all that the repository has, and tells the tool.
    pub async fn commit(&self, objects: &[Value]) {
        let (name, number) = (self.name(), self.commits.replace(self.commits.get() + 1) + 1);
        if matches!(self.tool, Tool::HelmRelease(_)) || self.folder.join(name).join("templates").exists() {
            let chart = json!({"apiVersion": "v2", "name": name, "version": format!("{number}.0.0")});
            self.write(&format!("{name}/Chart.yaml"), &documents([&chart]));
            self.add_template("all.yaml", &documents(objects));
        } else {
            let is_apart = |object: &&Value| {
                object["kind"] == "SelectorMigration" && matches!(self.tool, Tool::Kustomization(_))
            };
            let (migrations, rest): (Vec<_>, Vec<_>) = objects.iter().partition(is_apart);
            self.write(&format!("{name}/all.yaml"), &documents(rest));
            self.write(&format!("{name}-migrations/all.yaml"), &documents(migrations));
        }
        self.shell("git add . && git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m release").await;
        match &self.tool {
            Tool::Argo(patch) => argo::notify(self, patch).await,
            Tool::Kustomization(patch) => flux::notify_kustomizations(self, patch).await,
            Tool::HelmRelease(patch) => flux::notify_release(self, patch).await,
        }
    }

    async fn sync(&self) -> Sync {
        match &self.tool {
            Tool::Argo(_) => argo::sync(self).await,
            Tool::Kustomization(_) => flux::kustomization_sync(self).await,
            Tool::HelmRelease(_) => flux::release_sync(self).await,
        }
    }

    async fn until<T>(&self, what: &str, found: impl Fn(&Sync) -> Option<T>) -> T {
        let mut last = None;
        let seen = sandbox::eventually(what, async || Ok(found(last.insert(self.sync().await)))).await;
        seen.unwrap_or_else(|error| panic!("{}: {error:#}; at last {last:?}", self.name()))
    }

    /// Until the tool says that the last commit is applied and healthy.
    pub async fn until_synced(&self) {
        self.until("the commit to be applied", |sync| (*sync == Sync::Passed).then_some(())).await;
    }

    pub async fn until_failed(&self) -> String {
        let why = |sync: &Sync| if let Sync::Failed(why) = sync { Some(why.clone()) } else { None };
        self.until("the commit to fail", why).await
    }

    pub async fn deploy(&self, objects: &[Value]) {
        self.commit(objects).await;
        self.until_synced().await;
    }
}
