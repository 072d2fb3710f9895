//! The selector to move to, and the command that gets there.

use std::collections::BTreeSet;

use serde_json::json;

use super::index::Index;
use super::inventory::{Maker, Selecting, Subject};
use crate::api::keys;
use crate::labels::{self, Cohort, Form, Labels, Operator, Requirement, Selector, Stage, exact, volatility};
use crate::release::shell_word;

/// For a workload whose pods have no lasting label of their own.
const OWN_KEYS: [&str; 2] = ["app.kubernetes.io/component", "workload"];
/// Other releases have these too, whether or not one is in sight.
const SHARED_KEYS: [&str; 3] = ["heritage", "app.kubernetes.io/managed-by", "app.kubernetes.io/part-of"];

/// Each of these labels that lasts, as a selector.
fn lasting_terms(labels: &Labels) -> impl Iterator<Item = Selector> {
    let is_unfit = |key: &str| {
        key.contains("-hash")
            || key.contains("pod-")
            || key.starts_with(keys::PREFIX)
            || SHARED_KEYS.contains(&key)
    };
    let lasting =
        labels.iter().filter(move |(key, value)| volatility(key, value).is_none() && !is_unfit(key));
    lasting.map(|(key, value)| Selector::label(key, value))
}

/// The widest that has all of `base`, these pods and no others.
fn narrowed(index: &Index, base: &Selector, own: &[&Maker], form: Form) -> Option<Selector> {
    let shared = labels::common(own.iter().map(|maker| &maker.cohort.before));
    let mut terms = Vec::from_iter(lasting_terms(&shared));
    terms.sort_by_cached_key(|term| index.selected_by(term).take(own.len() + 100).count());
    let first = Some(base).filter(|base| !base.is_empty()).or(terms.first())?.clone();
    let mark = Selector::label(keys::PIN, "own");
    let marked = Vec::from_iter(
        own.iter().map(|one| Cohort::of("", labels::with(&one.cohort.before, keys::PIN, "own"))),
    );
    let others = index.selected_by(&first).filter(|maker| !own.iter().any(|own| std::ptr::eq(*own, *maker)));
    let cohorts = marked.iter().chain(others.map(|maker| &maker.cohort));
    exact(cohorts, &mark, (form, Stage::Before), [first.clone()].into_iter().chain(terms))
}

fn command(program: &str, subject: &Subject, rest: &str) -> String {
    let object = shell_word(&format!("{}/{}", subject.kind.to_lowercase(), subject.name));
    let namespace = if subject.namespace.is_empty() {
        String::new()
    } else {
        format!(" -n {}", shell_word(&subject.namespace))
    };
    format!("{program} {object}{namespace}{rest}")
}

/// `workloads` are the templates of the namespace's workloads.
pub fn of_a_workload(workloads: &Index, workload: &Maker, base: &Selector) -> (Selector, String) {
    let selector = narrowed(workloads, base, &[workload], Form::Full).unwrap_or_else(|| {
        let key = OWN_KEYS
            .into_iter()
            .find(|key| !workload.cohort.before.contains_key(*key))
            .unwrap_or(OWN_KEYS[1]);
        let name = String::from_iter(workload.subject.name.chars().take(63));
        Selector::label(key, name.trim_end_matches(['-', '.'])).completed_by(base)
    });
    let flags = format!(" --selector {} --strategy InPlace", shell_word(&selector.to_string()));
    (selector, command("reselect migrate", &workload.subject, &flags))
}

pub fn replacing(site: &Selecting, selector: Selector) -> (Selector, String) {
    let value = if site.form == Form::Map { json!(selector.match_labels) } else { json!(selector) };
    let patch = json!([{"op": "replace", "path": site.pointer, "value": value}]);
    (
        selector,
        command(
            "kubectl patch",
            &site.subject,
            &format!(" --type json -p {}", shell_word(&patch.to_string())),
        ),
    )
}

/// With no lasting selector for exactly its pods, there is none to offer.
pub fn of_a_dependent(
    pods: &Index,
    site: &Selecting,
    base: &Selector,
    own: &[&Maker],
) -> Option<(Selector, String)> {
    own.first()?;
    narrowed(pods, base, own, site.form).map(|selector| replacing(site, selector))
}

/// The budget's selector less the pods that have another. `None` if no one label tells them apart.
pub fn without_pods(pods: &Index, site: &Selecting, covered: &[&Maker]) -> Option<(Selector, String)> {
    let is_covered = |maker: &Maker| covered.iter().any(|one| std::ptr::eq(*one, maker));
    let keys = lasting_terms(&covered.first()?.cohort.before).flat_map(|term| term.match_labels.into_keys());
    let mut candidates = keys.filter_map(|key| {
        let values = covered.iter().map(|maker| maker.cohort.before.get(&key).cloned());
        let mut rest = site.selector.clone();
        rest.match_expressions.push(Requirement::new(
            &key,
            Operator::NotIn,
            values.collect::<Option<BTreeSet<_>>>()?,
        ));
        Some(rest)
    });
    let is_exact = |rest: &Selector| {
        pods.selected_by(&site.selector).all(|maker| rest.matches(&maker.cohort.before) != is_covered(maker))
    };
    candidates.find(is_exact).map(|rest| replacing(site, rest))
}

pub fn deletion(subject: &Subject) -> String {
    command("kubectl delete", subject, "")
}
