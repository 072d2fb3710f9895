//! What is wrong in one namespace.

use std::collections::{HashMap, HashSet};

use super::index::Index;
use super::inventory::{Inventory, Maker, Selecting};
use super::ownership::{Node, explain_orphan};
use super::{Finding, Rule, Severity, cures};
use crate::api::keys;
use crate::labels::{Selector, Volatile};
use crate::object::Kind;
use crate::object::json::field;

struct Audit<'a> {
    inventory: &'a Inventory,
    /// Templates and pods.
    pods: Index<'a>,
    workloads: Index<'a>,
}

impl Finding {
    fn cured_by(self, cure: impl Into<Option<(Selector, String)>>) -> Self {
        let (selector, command) =
            cure.into().map(|(selector, command)| (selector.to_string(), command)).unzip();
        Self { selector, command, ..self }
    }
}

fn without(selector: &Selector, terms: &[Volatile]) -> Selector {
    selector.as_labels().only(|key| terms.iter().all(|term| term.key != *key))
}

fn listed(terms: &[Volatile]) -> String {
    Vec::from_iter(terms.iter().map(ToString::to_string)).join(", and ")
}

impl<'a> Audit<'a> {
    /// Whether the workload selects by this term on purpose: it is named after the value, or runs beside another
    /// that differs from it in that label alone.
    fn is_deliberate(&self, workload: &Maker, term: &Volatile) -> bool {
        let Some(own) = workload.selector.as_ref().map(Selector::as_labels) else { return false };
        let rest = own.without(&term.key);
        let is_a_twin = |other: &Maker| {
            let theirs = other.selector.as_ref().map(Selector::as_labels).unwrap_or_default();
            theirs.match_labels.get(&term.key).is_some_and(|value| *value != term.value)
                && theirs.without(&term.key) == rest
        };
        term.is_in_the_name(&workload.subject.name)
            || own.match_labels.contains_key(&term.key)
                && !rest.is_empty()
                && self.workloads.selected_by(&rest).any(is_a_twin)
    }

    fn changing_terms(&self, workload: &Maker) -> Vec<Volatile> {
        let mut terms = workload.selector.as_ref().map(Volatile::terms_of).unwrap_or_default();
        terms.retain(|term| !self.is_deliberate(workload, term));
        terms
    }

    /// One finding for both faults, as one migration cures them.
    fn workload(&self, workload: &Maker, selector: &Selector) -> Vec<Finding> {
        let (subject, terms) = (&workload.subject, self.changing_terms(workload));
        let cure = || cures::of_a_workload(&self.workloads, workload, &without(selector, &terms));
        let changing = (!terms.is_empty()).then(|| {
            let message = format!(
                "Its selector has {}. A selector can't change, so that upgrade will be refused, after the Services in it have left these pods.",
                listed(&terms)
            );
            Some(subject.finding(Severity::High, Rule::ChangingLabel, message)?.cured_by(cure()))
        });
        let other = self.workloads.selected_by(selector).find(|other| !std::ptr::eq(*other, workload));
        let overlap = other.filter(|_| !selector.is_empty()).map(|other| {
            let message = format!(
                "Its selector also has the pods of {}. An autoscaler or `kubectl logs` takes those for its own, and if they ever lose their owner it may adopt and stop them.",
                other.subject
            );
            Some(subject.finding(Severity::Medium, Rule::OverlappingSelectors, message)?.cured_by(cure()))
        });
        changing.into_iter().chain(overlap).flatten().collect()
    }

    fn changing_dependent(&self, site: &Selecting) -> Option<Finding> {
        let mut terms = Volatile::terms_of(&site.selector);
        terms.retain(|term| {
            !self.workloads.selected_by(&site.selector).any(|one| self.is_deliberate(one, term))
        });
        terms.first()?;
        let (severity, effect) = match (site.kind, site.is_peer) {
            (Kind::Service, _) => (
                Severity::High,
                "it will drop the running pods at once, and have none until a new one is ready",
            ),
            (Kind::NetworkPolicy, false) => (Severity::High, "the running pods will no longer be under it"),
            (Kind::NetworkPolicy, true) => (Severity::High, "the running pods will lose this access"),
            _ => (Severity::Medium, "the running pods will have no budget, and a drain may evict them all"),
        };
        let message =
            format!("Its {} has {}. In that upgrade {effect}.", field(&site.pointer), listed(&terms));
        let own = Vec::from_iter(self.pods.selected_by(&site.selector).filter(|_| !site.reaches_further));
        let base = without(&site.selector, &terms);
        // Pods of another version are the same application's, which is the point of the cure.
        let is_the_same = |maker: &&Maker| {
            let kin = own.iter().filter_map(|own| own.selector.as_ref());
            site.selector.matches(&maker.cohort.before)
                || maker.selector.is_none() && kin.clone().any(|s| s.matches(&maker.cohort.before))
        };
        let own = if base.is_empty() {
            own.clone()
        } else {
            self.pods.selected_by(&base).filter(is_the_same).filter(|_| !own.is_empty()).collect()
        };
        let cure = cures::of_a_dependent(&self.pods, site, &base, &own);
        Some(site.subject.finding(severity, Rule::ChangingLabel, message)?.cured_by(cure))
    }

    /// A peer may be waiting for pods of another release.
    fn empty_dependent(&self, site: &Selecting) -> Option<Finding> {
        let Inventory { is_rendered, may_lack_makers, .. } = *self.inventory;
        let has_pods = |selector: &Selector| self.pods.selected_by(selector).next().is_some();
        if site.is_peer || site.selector.is_empty() || may_lack_makers || has_pods(&site.selector) {
            return None;
        }
        // A pod may get the other labels as it runs, as the leader of a database does.
        let known = site.selector.only(|key| self.pods.has_key(key));
        if is_rendered && !known.is_empty() && has_pods(&known) {
            return None;
        }
        let (severity, effect) = match site.kind {
            Kind::Service => (Severity::High, "every call to it fails"),
            Kind::NetworkPolicy => (Severity::Medium, "it isolates nothing"),
            _ => (Severity::Medium, "it protects nothing from a drain"),
        };
        let message = format!("No pod or template has the labels {}, so {effect}.", site.selector);
        let mut workloads =
            self.inventory.makers.iter().filter_map(|maker| Some((maker, maker.selector.as_ref()?)));
        // A policy may allow more than its namesake should get, and a narrower selector may be waiting for its pods.
        let is_meant = |(workload, selector): &(&Maker, &Selector)| {
            workload.subject.name == site.subject.name
                && site.kind != Kind::NetworkPolicy
                && !selector.matches(&site.selector.match_labels)
        };
        let Some((workload, selector)) = workloads.find(is_meant) else {
            let message = format!("{message} Correct the selector, or silence this if such pods come later.");
            return site.subject.finding(severity, Rule::SelectsNothing, message);
        };
        let (message, base) = (
            format!("{message} It may be meant for {}.", workload.subject),
            without(selector, &self.changing_terms(workload)),
        );
        let own = Vec::from_iter(
            self.pods.selected_by(&base).filter(|one| one.selector.is_none() || std::ptr::eq(*one, workload)),
        );
        Some(
            site.subject
                .finding(severity, Rule::SelectsNothing, message)?
                .cured_by(cures::of_a_dependent(&self.pods, site, &base, &own)),
        )
    }

    /// The budget that has fewer pods keeps them, and the finding is on the other.
    fn double_budgets(&self) -> Vec<Finding> {
        let budgets = self.inventory.selecting.iter().filter(|site| site.kind == Kind::PodDisruptionBudget);
        let mut budgets =
            Vec::from_iter(budgets.map(|site| (self.pods.selected_by(&site.selector).count(), site)));
        budgets.sort_by_key(|(count, _)| *count);
        let mut first = HashMap::new();
        let finding = |(count, site): (usize, &'a Selecting)| {
            let keepers = self
                .pods
                .selected_by(&site.selector)
                .map(|maker| (maker, *first.entry(std::ptr::from_ref(maker)).or_insert(site)));
            let (covered, others): (Vec<_>, Vec<_>) =
                keepers.filter(|(_, keeper)| !std::ptr::eq(*keeper, site)).unzip();
            let message = format!(
                "The pods of {} are under both it and {}. Kubernetes refuses to evict such a pod, so the next drain of its node will hang.",
                covered.first()?.subject,
                others.first()?.subject
            );
            let finding = site.subject.finding(Severity::High, Rule::TwoBudgets, message)?;
            Some(match covered.len() == count {
                true => Finding { command: Some(cures::deletion(&site.subject)), ..finding },
                false => finding.cured_by(cures::without_pods(&self.pods, site, &covered)),
            })
        };
        budgets.into_iter().filter_map(finding).collect()
    }

    /// A pod that was made by hand, and that no workload selects, is nobody's orphan.
    fn orphans(&self) -> Vec<Finding> {
        let workloads = self.inventory.makers.iter().filter(|_| !self.inventory.loose.is_empty());
        let nodes = Vec::from_iter(workloads.filter_map(|maker| {
            let kind = Kind::named("apps", &maker.subject.kind)?;
            Some(Node::unowned(kind, &maker.subject.name, Default::default(), Some(maker.selector.clone()?)))
        }));
        let finding = |(subject, kind, labels): &(
            std::sync::Arc<super::inventory::Subject>,
            Kind,
            crate::labels::Labels,
        )| {
            let has_hash =
                [keys::POD_TEMPLATE_HASH, keys::REVISION_HASH].iter().any(|key| labels.contains_key(*key));
            let is_selected =
                || nodes.iter().filter_map(|node| node.selector.as_ref()).any(|s| s.matches(labels));
            (has_hash || *kind == Kind::ReplicaSet || is_selected()).then_some(())?;
            let why = explain_orphan(&Node::unowned(*kind, &subject.name, labels.clone(), None), &nodes);
            let message = format!(
                "It has no controller, so no upgrade will replace it, while a Service may go on calling it: {why}."
            );
            Some(Finding {
                command: Some(cures::deletion(subject)),
                ..subject.finding(Severity::Low, Rule::Orphan, message)?
            })
        };
        self.inventory.loose.iter().filter_map(finding).collect()
    }
}

fn of_namespace(mut inventory: Inventory) -> Vec<Finding> {
    let mut found = std::mem::take(&mut inventory.invalid);
    let workloads = || inventory.makers.iter().filter_map(|maker| Some((maker, maker.selector.as_ref()?)));
    let audit = Audit {
        inventory: &inventory,
        pods: Index::new(&inventory.makers),
        workloads: Index::new(workloads().map(|(maker, _)| maker)),
    };
    found.extend(workloads().flat_map(|(workload, selector)| audit.workload(workload, selector)));
    for site in &inventory.selecting {
        found.extend(audit.changing_dependent(site).into_iter().chain(audit.empty_dependent(site)));
    }
    found.extend(audit.double_budgets().into_iter().chain(audit.orphans()));
    let mut seen = HashSet::new();
    found.retain(|one| seen.insert((one.kind.clone(), one.name.clone(), one.message.clone())));
    found
}

/// The worst first.
pub fn findings(namespaces: impl IntoIterator<Item = Inventory>) -> Vec<Finding> {
    let mut all = Vec::from_iter(namespaces.into_iter().flat_map(of_namespace));
    all.sort_by(|a, b| (a.severity, &a.namespace, a.rule).cmp(&(b.severity, &b.namespace, b.rule)));
    all
}
