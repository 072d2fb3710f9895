//! One write goes wrong during an upgrade in automatic mode, and the client tries again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sandbox::{Fault, Relayed};
use serde_json::Value;
use stage::manifests::*;
use stage::{Operator, Promise, Scene, Stage};
use tokio::sync::Mutex;

use super::protocol::state;
use super::{FAULTS, campaign, draw, sample};
use crate::{BINARY, Seen, run};

async fn insist(scene: &Scene, object: &Value) {
    scene
        .eventually("the update to pass", async || {
            scene.stage.apply(&scene.namespace, "user", object).await.ok()
        })
        .await;
}

/// A Service and its workload; or each kind of dependent, over two workloads whose shared key changes.
fn release(is_shared: bool, version: usize) -> Vec<Value> {
    if !is_shared {
        let selector = ["app=web", "app=site"][version];
        return vec![service("web", selector), deployment("web", 2, selector)];
    }
    let group = ["app=web", "name=web"][version];
    let workloads = ["a", "b"].map(|name| deployment(name, 1, &format!("{group},part={name}")));
    [network_policy("web", group), disruption_budget("web", group, 1), service("web", group)]
        .into_iter()
        .chain(workloads)
        .collect()
}

/// Returns the writes that pinning the dependents took, all the writes, and the end state.
async fn upgrade(
    stage: &Arc<Stage>,
    operator: &mut Operator,
    is_shared: bool,
    write: usize,
    fault: Fault,
) -> (usize, usize, Value) {
    let scene = stage.automatic(&format!("automatic-{fault:?}{write}")).await;
    let [before, after] = [0, 1].map(|version| release(is_shared, version));
    let (workloads, dependents): (Vec<_>, Vec<_>) =
        after.iter().partition(|object| object["kind"] == "Deployment");
    scene.given(&before).await;
    let promise = Promise::watch(&scene, &before, &after).await;
    let (witness, earlier) = (scene.witness().await, operator.relay.writes().len());
    // The number of writes varies, so a run that ends sooner meets the fault as the pin's record goes.
    let (mut seen, is_pinned) = (0, Arc::new(AtomicBool::new(false)));
    let may_die = is_pinned.clone();
    let is_chosen = move |request: &Relayed| {
        seen += 1;
        // A webhook that dies before it has pinned the dependents fails open, as if it were not installed.
        let is_due = seen >= write && (fault != Fault::CutOffAfter || may_die.load(Ordering::Relaxed));
        is_due || request.method == "DELETE" && request.path.contains("/reselect-hold-")
    };
    operator.relay.inject_when(is_chosen, fault);
    for dependent in dependents {
        insist(&scene, dependent).await;
    }
    is_pinned.store(true, Ordering::Relaxed);
    let pinning = operator.relay.writes().len() - earlier;
    let client = async {
        for workload in workloads {
            insist(&scene, workload).await;
        }
        scene.assert_as_written(&after).await;
    };
    let killer = async {
        if fault == Fault::CutOffAfter {
            operator.relay.fired().await;
            operator.restart().await;
        }
        std::future::pending().await
    };
    tokio::select! { () = client => {}, never = killer => never }
    scene.eventually("the fault", async || operator.relay.has_fired().then_some(())).await;
    // A kill that came with the last write.
    operator.relay.disarm();
    operator.relay.restore();
    if fault == Fault::CutOffAfter {
        operator.restart().await;
        stage.until_webhook_answers().await;
    }
    let end = state(&scene).await;
    promise.assert_kept(&scene).await;
    Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
    (pinning, operator.relay.writes().len() - earlier, end)
}

/// A cluster has one webhook, so the runs follow one another.
async fn fail_each_write(title: &str, is_shared: bool, few: usize) {
    let stage = Stage::start(BINARY).await;
    let operator = Mutex::new(stage.webhook_operator(title, &[]).await);
    let (pinning, writes, end) =
        upgrade(&stage, &mut *operator.lock().await, is_shared, usize::MAX, Fault::LoseAnswer).await;
    let points = (1..=writes).flat_map(|write| FAULTS.map(|fault| (write, fault)));
    let points = points.filter(|(write, fault)| *fault != Fault::CutOffAfter || *write > pinning);
    let points =
        points.filter(|(write, fault)| !is_shared || FAULTS[draw((title, write), FAULTS.len())] == *fault);
    let play = async |write, fault| {
        assert_eq!(upgrade(&stage, &mut *operator.lock().await, is_shared, write, fault).await.2, end)
    };
    let runs = sample(title, few, points.collect()).into_iter();
    campaign(
        title,
        1,
        runs.map(|(write, fault)| (format!("{fault:?} at write {write}"), play(write, fault))),
    )
    .await;
}

#[test]
fn any_one_write_of_an_upgrade_may_fail_in_any_way() {
    run(fail_each_write("automatic", false, 1));
}

#[test]
fn any_one_write_may_fail_while_dependents_wait_for_two_workloads() {
    run(fail_each_write("automatic-shared", true, 1));
}
