//! What a drain could evict, counted as Kubernetes' disruption controller does. Each budget has `maxUnavailable: 1`.

use std::collections::BTreeMap;

use serde_json::Value;
use stage::selects;

use super::model::Read;

pub struct Drain<'a> {
    pub pods: Vec<&'a Value>,
    pub healthy: i64,
    pub allowed: i64,
}

/// The controller whose replicas count for this pod. `None` if there is none with a scale.
fn scaled<'a>(objects: &[&'a Value], controller: &str) -> Option<&'a Value> {
    let find = |uid: &str, kinds: &[&str]| {
        objects.iter().copied().find(|one| one.uid() == uid && kinds.iter().any(|kind| one["kind"] == *kind))
    };
    let own = find(controller, &["ReplicaSet", "StatefulSet"])?;
    Some(own.controller().and_then(|uid| find(uid, &["Deployment"])).unwrap_or(own))
}

pub fn drain<'a>(objects: &[&'a Value], budget: &Value) -> Drain<'a> {
    let is_under_it =
        |one: &&Value| one["kind"] == "Pod" && selects(&budget["spec"]["selector"], one.labels());
    let pods = Vec::from_iter(objects.iter().copied().filter(is_under_it));
    let healthy = pods.iter().filter(|pod| pod.is_ready()).count() as i64;
    let controllers = pods.iter().filter_map(|pod| pod.controller()).map(|uid| scaled(objects, uid));
    let scales: Option<BTreeMap<_, _>> =
        controllers.map(|found| found.map(|one| (one.uid(), one["spec"]["replicas"].count()))).collect();
    let expected = scales.map_or(0, |scales| scales.values().sum());
    Drain { pods, healthy, allowed: if expected > 0 { (healthy - (expected - 1)).max(0) } else { 0 } }
}
