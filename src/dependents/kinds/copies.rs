//! Policies that name a Service and copy its selector, as Cilium's `toServices` does.

use serde_json::Value;

use super::installed;
use super::rule::DependentKind;
use crate::engine::{Progress, Query, View};
use crate::labels::Selector;
use crate::object::json::items;
use crate::object::{Kind, Object};

const COPYING: [&str; 2] = ["CiliumNetworkPolicy", "CiliumClusterwideNetworkPolicy"];

/// One that names no namespace is taken for any.
fn names(peer: &Value, service: &Object) -> bool {
    let (by_name, by_labels) = (&peer["k8sService"], &peer["k8sServiceSelector"]);
    let is_here =
        |peer: &Value| peer["namespace"].as_str().is_none_or(|n| n.is_empty() || n == service.namespace());
    let has_labels = Selector::read(&by_labels["selector"]).is_none_or(|s| s.matches(&service.labels()));
    is_here(by_name) && by_name["serviceName"] == service.name()
        || by_labels.is_object() && is_here(by_labels) && has_labels
}

fn copies(policy: &Object, service: &Object) -> bool {
    let specs = policy.items("/specs").iter().chain([policy.at("/spec")]);
    let rules = specs.flat_map(|spec| items(spec, "/egress").iter().chain(items(spec, "/egressDeny")));
    rules.flat_map(|rule| items(rule, "/toServices")).any(|peer| names(peer, service))
}

/// Whether a network plugin acts on its selector. Those see a label late, give no evidence, and may ignore a hash.
pub fn is_seen_by_the_network(view: &View, dependent: &Object) -> Progress<bool> {
    if dependent.kind != Kind::Service {
        return Ok(DependentKind::is_policy(dependent.kind));
    }
    let kinds = installed::kinds(view.directory()?).into_iter().map(|installed| installed.kind);
    for kind in kinds.filter(|kind| kind.group() == "cilium.io" && COPYING.contains(&kind.name())) {
        let policies = view.if_allowed(Query::OutlinesEverywhere(kind))?;
        if policies.is_none_or(|policies| policies.iter().any(|policy| copies(policy, dependent))) {
            return Ok(true);
        }
    }
    Ok(false)
}
