//! Decides each pod's next step: bind, run, get ready, and in the end remove.
//!
//! Progress is remembered here instead of read back from the pod. A stale watch event then can't
//! repeat a step, and a status that a test sets on a settled pod is left alone.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, runtime::watcher::Event};

use super::{
    gate::ReadinessGate,
    placement::{self, NodeLabels},
    writes::{Step, Write},
};

const READY_AFTER: Duration = Duration::from_millis(200);
const READY_AFTER_ANNOTATION: &str = "sandbox.test/ready-after-ms";
const RETRY_AFTER: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Unbound,
    Bound,
    Running,
    /// Through the readiness gate, so a retry takes no second pass.
    Cleared,
    Settled,
}

struct Tracked {
    pod: Pod,
    arrival: u32,
    stage: Stage,
    /// Set as soon as it is chosen, so that the next choice takes it into account.
    node: Option<String>,
    busy: bool,
    not_before: Instant,
}

pub struct Fleet {
    pub nodes: NodeLabels,
    gate: ReadinessGate,
    pods: HashMap<String, Tracked>,
    /// The uids of pods with steps left, by arrival.
    unsettled: BTreeMap<u32, String>,
    arrivals: u32,
    /// The uids that a fresh list has not shown yet.
    unlisted: HashSet<String>,
}

impl Fleet {
    pub fn new(gate: ReadinessGate) -> Self {
        Self {
            nodes: NodeLabels::new(),
            gate,
            pods: HashMap::new(),
            unsettled: BTreeMap::new(),
            arrivals: 0,
            unlisted: HashSet::new(),
        }
    }

    pub fn observe(&mut self, event: Event<Pod>) {
        match event {
            Event::Init => self.unlisted = self.pods.keys().cloned().collect(),
            Event::InitApply(pod) | Event::Apply(pod) => self.track(pod),
            Event::Delete(pod) => self.forget(&pod.uid().unwrap_or_default()),
            Event::InitDone => {
                for uid in std::mem::take(&mut self.unlisted) {
                    self.forget(&uid);
                }
            }
        }
    }

    fn track(&mut self, mut pod: Pod) {
        pod.metadata.managed_fields = None;
        let uid = pod.uid().unwrap_or_default();
        self.unlisted.remove(&uid);
        let tracked = self.pods.entry(uid.clone()).or_insert_with(|| {
            self.arrivals += 1;
            Tracked {
                pod: Pod::default(),
                arrival: self.arrivals,
                stage: Stage::Unbound,
                node: None,
                busy: false,
                not_before: Instant::now(),
            }
        });
        if let Some(node) = pod.spec.as_ref().and_then(|spec| spec.node_name.clone()) {
            tracked.node = Some(node);
            if tracked.stage == Stage::Unbound {
                tracked.stage = Stage::Bound;
            }
        }
        if is_terminating(&pod) {
            tracked.not_before = Instant::now();
        }
        if tracked.stage != Stage::Settled || is_terminating(&pod) {
            self.unsettled.insert(tracked.arrival, uid);
        }
        tracked.pod = pod;
    }

    fn forget(&mut self, uid: &str) {
        if let Some(tracked) = self.pods.remove(uid) {
            self.unsettled.remove(&tracked.arrival);
        }
    }

    /// Up to `limit` writes, each of which must be reported to [`Self::finish`].
    pub fn next_writes(&mut self, limit: usize) -> Vec<Write> {
        let now = Instant::now();
        let mut writes = Vec::new();
        for uid in self.unsettled.values() {
            if writes.len() == limit {
                break;
            }
            let tracked = &self.pods[uid];
            if tracked.busy || tracked.not_before > now {
                continue;
            }
            let Some(step) = self.next_step(tracked) else {
                continue;
            };
            let tracked = self.pods.get_mut(uid).expect("an unsettled pod is tracked");
            tracked.busy = true;
            match &step {
                Step::Bind(node) => tracked.node = Some(node.clone()),
                Step::Ready => tracked.stage = Stage::Cleared,
                Step::Run(_) | Step::Remove => {}
            }
            writes.push(Write::new(&tracked.pod, step));
        }
        writes
    }

    fn next_step(&self, tracked: &Tracked) -> Option<Step> {
        let pod = &tracked.pod;
        if is_terminating(pod) {
            // With no grace left, only finalizers hold the pod, and they are not a node's business.
            return (pod.metadata.deletion_grace_period_seconds != Some(0)).then_some(Step::Remove);
        }
        match tracked.stage {
            Stage::Unbound => tracked.node.clone().or_else(|| self.place(pod)).map(Step::Bind),
            Stage::Bound => Some(Step::Run(address(tracked.arrival))),
            Stage::Running => self.gate.try_pass(pod.metadata.namespace.as_deref()?).then_some(Step::Ready),
            Stage::Cleared => Some(Step::Ready),
            Stage::Settled => None,
        }
    }

    fn place(&self, pod: &Pod) -> Option<String> {
        let placed = self.pods.values().filter_map(|other| Some((&other.pod, other.node.as_deref()?)));
        placement::choose(pod, &self.nodes, placed)
    }

    pub fn finish(&mut self, write: &Write, succeeded: bool) {
        let Some(tracked) = self.pods.get_mut(&write.uid) else {
            return;
        };
        tracked.busy = false;
        if !succeeded {
            tracked.not_before = Instant::now() + RETRY_AFTER;
            return;
        }
        let terminating = is_terminating(&tracked.pod);
        tracked.stage = match write.step {
            Step::Bind(_) => Stage::Bound,
            Step::Run(_) if !terminating && !is_never_ready(&tracked.pod) => {
                tracked.not_before = Instant::now() + ready_after(&tracked.pod);
                Stage::Running
            }
            Step::Run(_) | Step::Ready | Step::Remove => Stage::Settled,
        };
        if tracked.stage == Stage::Settled && (!terminating || write.step == Step::Remove) {
            self.unsettled.remove(&tracked.arrival);
        }
    }
}

/// From a range set aside for benchmarks: endpoints may not be loopback, and nothing dials these.
fn address(arrival: u32) -> Ipv4Addr {
    let [.., high, low] = arrival.to_be_bytes();
    Ipv4Addr::new(198, 18, high, low)
}

fn is_terminating(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
}

fn is_never_ready(pod: &Pod) -> bool {
    let image = pod.spec.as_ref().and_then(|spec| spec.containers.first()?.image.as_ref());
    image.is_some_and(|image| image.contains("never-ready"))
}

fn ready_after(pod: &Pod) -> Duration {
    let millis = pod.annotations().get(READY_AFTER_ANNOTATION).and_then(|text| text.parse().ok());
    millis.map_or(READY_AFTER, Duration::from_millis)
}
