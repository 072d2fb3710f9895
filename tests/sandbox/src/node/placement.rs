//! Chooses a node for a pod. Only hard constraints count; resources and taints are ignored.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, Pod, PodAffinityTerm, PodSpec};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};

type Labels = BTreeMap<String, String>;
pub type NodeLabels = BTreeMap<String, Labels>;

/// The fitting node with the fewest pods of its namespace, given the pods already `placed` and their nodes.
pub fn choose<'a>(
    pod: &Pod,
    nodes: &NodeLabels,
    placed: impl Iterator<Item = (&'a Pod, &'a str)>,
) -> Option<String> {
    let spec = pod.spec.as_ref()?;
    if spec.scheduling_gates.as_ref().is_some_and(|gates| !gates.is_empty()) {
        return None;
    }
    let mut loads: BTreeMap<&str, usize> = nodes
        .iter()
        .filter(|(name, labels)| wants_node(spec, name, labels))
        .map(|(name, _)| (name.as_str(), 0))
        .collect();
    let ports: Vec<_> = host_ports(pod).collect();

    for (other, node) in placed.filter(|(other, _)| !has_finished(other)) {
        if loads.is_empty() {
            break;
        }
        if let Some(load) = loads.get_mut(node) {
            *load += usize::from(other.namespace() == pod.namespace());
        }
        if !ports.is_empty() && host_ports(other).any(|port| ports.contains(&port)) {
            loads.remove(node);
        }
        for (owner, target) in [(pod, other), (other, pod)] {
            for term in anti_affinity(owner).iter().filter(|term| repels(term, owner, target)) {
                let domain = |node: &str| nodes.get(node)?.get(&term.topology_key);
                if let Some(taken) = domain(node) {
                    loads.retain(|candidate, _| domain(candidate) != Some(taken));
                }
            }
        }
    }
    loads.into_iter().min_by_key(|&(_, load)| load).map(|(name, _)| name.into())
}

fn has_finished(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

fn wants_node(spec: &PodSpec, name: &str, labels: &Labels) -> bool {
    let required = spec.affinity.as_ref().and_then(|affinity| {
        affinity.node_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
    });
    let admits = |term: &NodeSelectorTerm| {
        // `metadata.name` is the only field that a term may name.
        term.match_fields.iter().flatten().all(|rule| meets(rule, Some(name)))
            && (term.match_expressions.iter().flatten())
                .all(|rule| meets(rule, labels.get(&rule.key).map(String::as_str)))
    };
    spec.node_selector.iter().flatten().all(|(key, value)| labels.get(key) == Some(value))
        && required.is_none_or(|required| required.node_selector_terms.iter().any(admits))
}

fn meets(rule: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let listed = rule.values.iter().flatten().any(|listed| Some(listed.as_str()) == value);
    match rule.operator.as_str() {
        "In" => listed,
        "NotIn" => !listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        _ => false,
    }
}

fn host_ports(pod: &Pod) -> impl Iterator<Item = (i32, Option<&str>)> {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    containers
        .flat_map(|container| container.ports.iter().flatten())
        .filter_map(|port| Some((port.host_port?, port.protocol.as_deref())))
}

fn anti_affinity(pod: &Pod) -> &[PodAffinityTerm] {
    let rules = pod.spec.as_ref().and_then(|spec| spec.affinity.as_ref()?.pod_anti_affinity.as_ref());
    rules
        .and_then(|rules| rules.required_during_scheduling_ignored_during_execution.as_deref())
        .unwrap_or_default()
}

/// Any `namespaceSelector` is taken to match every namespace.
fn repels(term: &PodAffinityTerm, owner: &Pod, target: &Pod) -> bool {
    let namespace = &target.metadata.namespace;
    let in_scope = term.namespace_selector.is_some()
        || match term.namespaces.as_deref() {
            None | Some([]) => *namespace == owner.metadata.namespace,
            Some(listed) => namespace.as_ref().is_some_and(|name| listed.contains(name)),
        };
    let selector = || Selector::try_from(term.label_selector.clone()?).ok();
    in_scope && selector().is_some_and(|selector| selector.matches(target.labels()))
}
