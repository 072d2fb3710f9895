//! What is so in a cluster, in the terms of the laws. It matches selectors with the tests' own code.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use stage::selects;

use super::manifests::workload_of;
use super::model::{Change, Objects, Read, Resource, STUCK, has_all};

const PORTS: [i64; 2] = [80, 22];

/// The texts name dependents and workloads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    /// A Service, budget or policy has a pod of the workload.
    Selects(String, String),
    /// The workload has a pod that it lacks.
    Misses(String, String),
    /// A pod of the first workload can call one of the second on this port.
    Reaches(String, String, i64),
    IsCutOff(String, String, i64),
    HasNoEndpoint(String),
}

impl Fact {
    pub fn opposite(&self) -> Option<Self> {
        Some(match self.clone() {
            Fact::Selects(dependent, workload) => Fact::Misses(dependent, workload),
            Fact::Misses(dependent, workload) => Fact::Selects(dependent, workload),
            Fact::Reaches(from, to, port) => Fact::IsCutOff(from, to, port),
            Fact::IsCutOff(from, to, port) => Fact::Reaches(from, to, port),
            Fact::HasNoEndpoint(_) => return None,
        })
    }
}

/// For pods given as their workload and labels.
pub fn of_selectors(dependents: &[&Value], pods: &[(&str, &Value)]) -> BTreeSet<Fact> {
    let mut facts = BTreeSet::new();
    let policies = Vec::from_iter(dependents.iter().filter(|dependent| dependent["kind"] == "NetworkPolicy"));
    for (workload, labels) in pods {
        for dependent in dependents {
            let has_it = match dependent["kind"].as_str() {
                Some("Service") => has_all(&dependent["spec"]["selector"], labels),
                Some("NetworkPolicy") => selects(&dependent["spec"]["podSelector"], labels),
                _ => selects(&dependent["spec"]["selector"], labels),
            };
            facts.insert((if has_it { Fact::Selects } else { Fact::Misses })(
                dependent.name().into(),
                workload.to_string(),
            ));
        }
        let own =
            Vec::from_iter(policies.iter().filter(|policy| selects(&policy["spec"]["podSelector"], labels)));
        for ((caller, theirs), port) in
            pods.iter().filter(|_| !policies.is_empty()).flat_map(|pod| PORTS.map(|port| (pod, port)))
        {
            let lets = |rule: &Value| {
                rule["ports"].items().iter().any(|one| one["port"] == port)
                    && rule["from"].items().iter().any(|peer| selects(&peer["podSelector"], theirs))
            };
            let is_open =
                own.is_empty() || own.iter().flat_map(|policy| policy["spec"]["ingress"].items()).any(lets);
            facts.insert((if is_open { Fact::Reaches } else { Fact::IsCutOff })(
                caller.to_string(),
                workload.to_string(),
                port,
            ));
        }
    }
    facts
}

/// What the manifests would make so.
pub fn of_manifests(manifests: &[Value]) -> BTreeSet<Fact> {
    let (workloads, dependents): (Vec<_>, Vec<_>) =
        manifests.iter().partition(|one| one["spec"]["template"].is_object());
    let templates = workloads.iter().map(|workload| &workload["spec"]["template"]);
    of_selectors(
        &dependents,
        &Vec::from_iter(templates.map(|template| (workload_of(template), template.labels()))),
    )
}

/// A cluster, rebuilt change by change.
#[derive(Default)]
pub struct State(BTreeMap<Resource, Objects>);

pub fn ready_endpoints(slice: &Value) -> impl Iterator<Item = &str> {
    let ready = slice["endpoints"].items().iter().filter(|endpoint| endpoint["conditions"]["ready"] == true);
    ready.filter_map(|endpoint| endpoint["targetRef"]["uid"].as_str())
}

pub fn service_of(slice: &Value) -> &str {
    slice.labels()["kubernetes.io/service-name"].as_str().unwrap()
}

/// Until a pod has an address, nobody can call it and it can call nobody.
fn runs(pod: &Value) -> bool {
    pod["status"]["podIP"].is_string()
        && !pod.is_deleting()
        && pod["metadata"]["annotations"][STUCK].is_null()
}

impl State {
    /// Returns whether a fact may have changed.
    pub fn take_in(&mut self, change: &Change) -> bool {
        change.apply_to(self.0.entry(change.resource).or_default());
        let is_the_same =
            |old: &Value| old.labels() == change.object.labels() && runs(old) == runs(&change.object);
        match change.resource {
            "pods" => !change.old.as_deref().is_some_and(is_the_same),
            "services" | "endpointslices" | "poddisruptionbudgets" | "networkpolicies" => {
                !change.object.name().starts_with("reselect-")
            }
            _ => false,
        }
    }

    pub fn all(&self, resource: Resource) -> impl Iterator<Item = &Value> {
        self.0.get(resource).into_iter().flat_map(Objects::values).map(|object| &**object)
    }

    pub fn everything(&self) -> impl Iterator<Item = &Value> {
        self.0.values().flat_map(Objects::values).map(|object| &**object)
    }

    pub fn facts(&self) -> BTreeSet<Fact> {
        let dependents = ["services", "poddisruptionbudgets", "networkpolicies"]
            .into_iter()
            .flat_map(|resource| self.all(resource));
        let dependents =
            Vec::from_iter(dependents.filter(|dependent| !dependent.name().starts_with("reselect-")));
        let pods = self.all("pods").filter(|pod| runs(pod));
        let mut facts =
            of_selectors(&dependents, &Vec::from_iter(pods.map(|pod| (workload_of(pod), pod.labels()))));
        for service in dependents.iter().filter(|dependent| dependent["kind"] == "Service") {
            let mut slices =
                self.all("endpointslices").filter(|slice| slice.controller() == Some(service.uid()));
            if slices.all(|slice| ready_endpoints(slice).next().is_none()) {
                facts.insert(Fact::HasNoEndpoint(service.name().into()));
            }
        }
        facts
    }
}
