//! The real Argo CD and Flux. `make test-gitops` runs these, with the programs in `RESELECT_GITOPS`.

mod argo;
mod automatic;
mod by_hand;
mod committed;
mod flux;
mod programs;
mod tool;

use futures::future::join_all;
use serde_json::Value;
use stage::Promise;

use self::programs::Controllers;
use self::tool::{Application, Tool};
use crate::{Seen, run, test_name};

#[derive(Clone, Copy, PartialEq)]
enum Namespace {
    Automatic,
    Plain,
}

impl Application {
    async fn new(name: &str, namespace: Namespace, tool: Tool) -> Self {
        let controllers = Controllers::shared().await;
        let name: String = name.rsplit("::").next().unwrap().chars().take(36).collect();
        let scene = match namespace {
            Namespace::Automatic => controllers.stage.automatic(&name).await,
            Namespace::Plain => controllers.stage.namespace(&name).await,
        };
        Self::of(controllers, scene, tool).await
    }

    /// Judges what happens on the way from one release, which is up, to another.
    async fn with_no_loss(&self, releases: [&[Value]; 2], change: impl AsyncFnOnce()) {
        self.with_no_loss_beside_jobs(0, releases, change).await;
    }

    /// Those Jobs' pods are the only ones to come and go.
    async fn with_no_loss_beside_jobs(
        &self,
        jobs: usize,
        [before, after]: [&[Value]; 2],
        change: impl AsyncFnOnce(),
    ) {
        let scene = &self.scene;
        scene.until_up(before).await;
        let (witness, promise) = (scene.witness().await, Promise::watch(scene, before, after).await);
        change().await;
        scene.assert_as_written(after).await;
        promise.assert_kept(scene).await;
        Seen::by(&witness, scene)
            .await
            .endpoints_at_least("web", 2)
            .endpoints_at_least("db", 2)
            .replaced(jobs);
    }
}

fn with_each(namespace: Namespace, tools: impl IntoIterator<Item = Tool>, play: impl AsyncFn(Application)) {
    let name = test_name();
    run(join_all(
        tools.into_iter().map(async |tool| play(Application::new(&name, namespace, tool).await).await),
    ));
}
