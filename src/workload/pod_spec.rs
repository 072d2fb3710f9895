//! The places in a pod spec that depend on labels and can't change in a running pod.

use serde::Deserialize;
use serde_json::Value;

use crate::labels::Selector;
use crate::object::folded;
use crate::object::json::{at, items};

/// A scheduling rule that selects pods of the pod's own namespace.
pub struct Term {
    /// From the pod spec to the term.
    pub pointer: String,
    pub selector: Selector,
    pub what: &'static str,
}

/// The fields of a term that name keys, for which Kubernetes fills in the pod's own values.
pub const KEY_LISTS: [&str; 2] = ["matchLabelKeys", "mismatchLabelKeys"];

impl Term {
    pub fn keys(&self, spec: &Value, list: &str) -> Vec<String> {
        let keys = items(spec, &format!("{}/{list}", self.pointer)).iter();
        keys.filter_map(|key| key.as_str().map(String::from)).collect()
    }
}

pub const REQUIRED_ANTI_AFFINITY: &str = "required pod anti-affinity";

pub fn terms(spec: &Value, namespace: &str) -> Vec<Term> {
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
    let lists = [
        (format!("/affinity/podAffinity/{REQUIRED}"), "", "required pod affinity"),
        (format!("/affinity/podAffinity/{PREFERRED}"), "/podAffinityTerm", "preferred pod affinity"),
        (format!("/affinity/podAntiAffinity/{REQUIRED}"), "", REQUIRED_ANTI_AFFINITY),
        (format!("/affinity/podAntiAffinity/{PREFERRED}"), "/podAffinityTerm", "preferred pod anti-affinity"),
        ("/topologySpreadConstraints".into(), "", "topology spread constraint"),
    ];
    let mut terms = Vec::new();
    for (list, inner, what) in lists {
        for (index, item) in items(spec, &list).iter().enumerate() {
            let term = at(item, inner);
            let named = items(term, "/namespaces");
            let local = named.is_empty() || named.iter().any(|n| n == namespace);
            if let Some(selector) = Selector::read(&term["labelSelector"]).filter(|_| local) {
                terms.push(Term { pointer: format!("{list}/{index}{inner}"), selector, what });
            }
        }
    }
    terms
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    env: Vec<Variable>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Variable {
    name: String,
    value_from: Value,
}

/// Environment variables read from a label: the variable's name and the label's key.
pub fn label_variables(spec: &Value) -> Vec<(String, String)> {
    let lists = ["initContainers", "containers"].map(|list| folded::encode(&spec[list]));
    let containers = lists.iter().flat_map(|list| serde_json::from_str::<Vec<Container>>(list)).flatten();
    let read = |Variable { name, value_from }| {
        let path = at(&value_from, "/fieldRef/fieldPath").as_str()?;
        Some((name, path.strip_prefix("metadata.labels['")?.strip_suffix("']")?.into()))
    };
    containers.flat_map(|container| container.env).filter_map(read).collect()
}
