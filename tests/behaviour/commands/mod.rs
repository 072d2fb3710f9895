//! With no operator: a command runs the migration itself, with its user's rights.

mod bare;
mod beside_an_operator;
mod interrupted;

use std::sync::Arc;

use sandbox::{Fault, Process, Relay};
use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Scene, Stage};
use tokio::sync::OnceCell;

use crate::cli::{Ran, acting_as, reselect, reselect_with};
use crate::{BINARY, run, test_name};

pub async fn bare_stage() -> &'static Arc<Stage> {
    static STAGE: OnceCell<Arc<Stage>> = OnceCell::const_new();
    STAGE.get_or_init(|| Stage::bare(BINARY)).await
}

/// Someone who has one ClusterRole in the scene's namespace, and no other right.
pub struct User {
    flag: String,
    pub relay: Relay,
}

impl User {
    pub async fn of(scene: &Scene, role: &str) -> Self {
        let (flag, relay) = acting_as(scene, role).await;
        Self { flag, relay }
    }

    pub async fn with_token(scene: &Scene, token: &str) -> Self {
        let relay = scene.stage.relay(token).await.unwrap();
        Self { flag: format!("--kubeconfig={}", relay.kubeconfig().display()), relay }
    }

    pub async fn runs(&self, scene: &Scene, line: &str) -> Ran {
        reselect(scene, &format!("{line} {}", self.flag)).await
    }

    async fn sends(&self, scene: &Scene, line: &str, objects: &[Value]) -> Ran {
        let manifests = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        reselect_with(scene, &format!("{line} -f - {}", self.flag), &manifests).await
    }

    pub fn starts(&self, scene: &Scene, line: &str) -> Process {
        let arguments = line.split(' ').chain([self.flag.as_str(), "--namespace", &scene.namespace]);
        Process::spawn(BINARY, arguments, &[], scene.stage.dir().join(format!("{}.log", scene.namespace)))
            .unwrap()
    }

    /// Returns the process once it has deleted the workload and is cut off.
    pub async fn gets_as_far_as_the_hold(&self, scene: &Scene, line: &str) -> Process {
        self.relay
            .inject_when(|write| write.body.contains(r#""propagationPolicy":"Orphan""#), Fault::CutOffAfter);
        let process = self.starts(scene, line);
        scene.eventually("the hold", async || self.relay.has_fired().then_some(())).await;
        process
    }
}

/// What waiting for it to lapse would come to.
pub async fn end_the_lease(scene: &Scene, migration: &str) {
    let patch = json!({"metadata": {"annotations": {"reselect.io/runner": null}}});
    scene.patch("ConfigMap", &format!("reselect.{migration}"), patch).await;
}

fn web() -> [Value; 2] {
    [service("web", "app=web"), deployment("web", 2, "app=web")]
}

/// On a cluster with nothing installed, for a user with the role `edit`.
fn story(play: impl AsyncFnOnce(Scene, User)) {
    run(async {
        let scene = bare_stage().await.namespace(&test_name()).await;
        let user = User::of(&scene, "edit").await;
        play(scene, user).await
    });
}
