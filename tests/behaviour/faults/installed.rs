//! A release under the eyes of the witnesses.

use std::sync::Arc;

use sandbox::Witness;
use serde_json::Value;
use stage::{Promise, Release, Scene, Stage};

use crate::Seen;
use crate::automatic::client::Client;

pub const CONFLICT_WITH_US: &str = r#"conflict with "reselect""#;

/// The first version of a release, installed and watched.
pub struct Installed {
    pub scene: Scene,
    pub release: Release,
    pub client: Client,
    pub witness: Witness,
    promise: Promise,
}

impl Installed {
    pub async fn new(stage: &Arc<Stage>, name: &str, release: Release, client: Client) -> Self {
        Self::on(stage.automatic(&format!("{client:?}-{name}")).await, release, client).await
    }

    pub async fn on(scene: Scene, release: Release, client: Client) -> Self {
        client.send(&scene, &[], &release.before).await.unwrap();
        scene.until_up(&release.before).await;
        scene.given(&release.beside).await;
        let promise = Promise::watch(&scene, &release.before, &release.after)
            .await
            .keeping(&release.before, &release.beside);
        Self { witness: scene.witness().await, promise, scene, release, client }
    }

    pub async fn forward(&self) {
        let Release { before, after, .. } = &self.release;
        let sent = self.client.send(&self.scene, before, after).await;
        sent.unwrap_or_else(|error| panic!("{}: {error}", self.scene.namespace));
        self.scene.assert_as_written(after).await;
    }

    async fn try_back(&self) -> Result<(), String> {
        let Release { before, after, .. } = &self.release;
        self.client.send_back(&self.scene, after, before).await?;
        self.scene.assert_as_written(before).await;
        Ok(())
    }

    pub async fn back(&self) {
        self.try_back().await.unwrap_or_else(|error| panic!("{}: {error}", self.scene.namespace));
    }

    /// An apply that is not forced may come between our edit of a selector and the return of that field.
    pub async fn back_while_pins_end(&self) {
        if let Err(told) = self.try_back().await {
            assert!(told.contains(CONFLICT_WITH_US), "{}: {told}", self.scene.namespace);
            println!("sending again: {told}");
            self.back().await;
        }
    }

    /// Only a new image replaces pods, one extra at a time.
    pub async fn judge(&self, endpoints: &sandbox::Census) {
        self.promise.assert_kept(&self.scene).await;
        let seen = Seen::by(&self.witness, &self.scene).await;
        let images = |objects: &[Value]| {
            Vec::from_iter(
                objects
                    .iter()
                    .map(|o| o["spec"]["template"]["spec"]["containers"].clone())
                    .filter(|c| !c.is_null()),
            )
        };
        for (service, count) in &endpoints.endpoints {
            seen.endpoints_at_least(service, *count);
        }
        if images(&self.release.before) == images(&self.release.after) {
            assert_eq!(
                seen.replaced(0).report.most_endpoints,
                endpoints.endpoints,
                "{}",
                self.scene.namespace
            );
        }
    }
}
