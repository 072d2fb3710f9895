//! Four simulated nodes: a scheduler and a kubelet that run no containers.

mod gate;
mod lifecycle;
mod placement;
mod writes;

use std::{pin::pin, time::Duration};

use anyhow::Result;
use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    runtime::watcher::{self, Event, watcher},
};
use serde_json::json;
use tokio::{
    task::JoinSet,
    time::{MissedTickBehavior, interval, sleep},
};

use self::{gate::ReadinessGate, lifecycle::Fleet};

const NODE_COUNT: usize = 4;
const MOST_WRITES_IN_FLIGHT: usize = 16;
/// How often delays, retries and the readiness gate are looked at when nothing else happens.
const TICK: Duration = Duration::from_millis(20);

pub(crate) struct Nodes {
    pub gate: ReadinessGate,
    _simulation: JoinSet<()>,
}

impl Nodes {
    pub async fn start(client: Client) -> Result<Self> {
        let gate = ReadinessGate::default();
        let mut fleet = Fleet::new(gate.clone());
        let api = Api::all(client.clone());
        for index in 0..NODE_COUNT {
            let created = api.create(&Default::default(), &node(index)?).await?;
            fleet.nodes.insert(created.name_any(), created.labels().clone());
        }
        let mut simulation = JoinSet::new();
        simulation.spawn(simulate(client, fleet));
        Ok(Self { gate, _simulation: simulation })
    }
}

fn node(index: usize) -> Result<Node> {
    let name = format!("node-{index}");
    let capacity = json!({"cpu": "1000", "memory": "4Ti", "pods": "10000"});
    Ok(serde_json::from_value(json!({
        "metadata": {
            "name": name,
            "labels": {
                "kubernetes.io/hostname": name,
                "kubernetes.io/os": "linux",
                "topology.kubernetes.io/zone": if index.is_multiple_of(2) { "zone-a" } else { "zone-b" },
            },
        },
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}],
        },
    }))?)
}

async fn simulate(client: Client, mut fleet: Fleet) {
    let config = watcher::Config::default;
    let mut pods = pin!(patient(watcher(Api::<Pod>::all(client.clone()), config())).ready_chunks(256));
    let mut nodes = pin!(patient(watcher(Api::<Node>::all(client.clone()), config())));
    let mut in_flight = JoinSet::new();
    let mut tick = interval(TICK);
    tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some(events) = pods.next() => events.into_iter().for_each(|event| fleet.observe(event)),
            Some(event) = nodes.next() => match event {
                Event::Apply(node) | Event::InitApply(node) => {
                    fleet.nodes.insert(node.name_any(), node.labels().clone());
                }
                Event::Delete(node) => {
                    fleet.nodes.remove(&node.name_any());
                }
                Event::Init | Event::InitDone => {}
            },
            Some(Ok((write, succeeded))) = in_flight.join_next() => fleet.finish(&write, succeeded),
            _ = tick.tick() => {}
        }
        for write in fleet.next_writes(MOST_WRITES_IN_FLIGHT - in_flight.len()) {
            let client = client.clone();
            in_flight.spawn(async move {
                let succeeded = write.send(client).await.is_ok();
                (write, succeeded)
            });
        }
    }
}

/// Rides out an API server restart, retrying sooner than the stock backoff would.
fn patient<T>(events: impl Stream<Item = watcher::Result<T>>) -> impl Stream<Item = T> {
    events.filter_map(|event| async {
        if event.is_err() {
            sleep(Duration::from_millis(100)).await;
        }
        event.ok()
    })
}
