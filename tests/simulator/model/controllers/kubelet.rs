//! The scheduler and the nodes, as far as a pod's status shows them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::super::STUCK;
use super::super::store::timestamp;
use super::{Caller, Conditions, Edit, Object, Read, Server};

const KUBELET: Caller = Caller::named("kubelet");
const UNTIL_RUNNING: Duration = Duration::from_millis(300);

async fn start(server: Arc<Server>, pod: Object, until_ready: Duration) {
    let stuck = &pod["metadata"]["annotations"][STUCK];
    for (wait, is_ready, is_skipped) in
        [(UNTIL_RUNNING, "False", stuck == "pending"), (until_ready, "True", stuck.is_string())]
    {
        if is_skipped {
            return;
        }
        tokio::time::sleep(wait).await;
        let condition = json!({"type": "Ready", "status": is_ready, "lastTransitionTime": timestamp()});
        let report = |live: &mut Value| {
            live["metadata"]["uid"] = pod.uid().into();
            live["status"] = json!({"phase": "Running", "podIP": "192.0.2.1", "conditions": [condition]});
        };
        server.update(KUBELET, ("pods", pod.name(), Edit::Status), report).await.ok();
    }
}

async fn stop(server: Arc<Server>, pod: Object, grace: Duration) {
    tokio::time::sleep(grace).await;
    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
    server.delete(KUBELET, "pods", pod.name(), &options).await.ok();
}

pub(super) async fn run(server: Arc<Server>, conditions: Arc<Mutex<Conditions>>) {
    for version in 0.. {
        let change = server.change_after(version).await;
        let (conditions, pod) = (conditions.lock().unwrap(), change.object);
        match change.old {
            _ if change.resource != "pods" || change.is_deletion => {}
            None => drop(tokio::task::spawn_local(start(server.clone(), pod, conditions.start))),
            Some(old) if pod.is_deleting() && !old.is_deleting() => {
                drop(tokio::task::spawn_local(stop(server.clone(), pod, conditions.stop)))
            }
            Some(_) => {}
        }
    }
}
