//! Automatic mode: an ordinary upgrade changes a selector.

mod brake;
pub mod client;
mod guards;
mod jaeger;
mod operations;
mod pins;
mod pod_hook;
mod races;
mod upgrades;
mod writes;

use std::sync::Arc;

use serde_json::Value;
use stage::manifests::{deployment, service};
use stage::{Operator, Scene, Stage};
use tokio::sync::OnceCell;

use crate::{BINARY, run, test_name};

/// Short, so that a story can see a pin outlast it.
pub const PIN_LASTS: &str = "--service-hold-seconds=20";

/// A cluster has one webhook, so these stories share an operator too.
pub async fn webhook_stage() -> &'static Arc<Stage> {
    static STAGE: OnceCell<(Arc<Stage>, Operator)> = OnceCell::const_new();
    let start = async || {
        let stage = Stage::start(BINARY).await;
        let operator = stage.webhook_operator("automatic", &[PIN_LASTS]).await;
        (stage, operator)
    };
    &STAGE.get_or_init(start).await.0
}

fn story(play: impl AsyncFnOnce(Scene)) {
    run(async { play(webhook_stage().await.automatic(&test_name()).await).await });
}

/// In Helm's order.
fn release(selector: &str) -> [Value; 2] {
    [service("web", selector), deployment("web", 2, selector)]
}

/// Passes once each pin has outlasted its time, and `reselect status` says why. Returns what it says.
pub async fn until_pins_stay(scene: &Scene) -> String {
    let stay = async || {
        let status = scene.attempt(BINARY, &["status"], "").await.unwrap();
        let is_waiting =
            status.contains("its pods to get these labels") || status.contains("the rest of the release");
        (!is_waiting).then_some(status)
    };
    scene.eventually("the pins to outlast their time", stay).await
}
