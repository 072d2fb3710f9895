//! Says what a label change means for the parts of a pod spec that a running pod can't change.

use std::collections::BTreeMap;

use serde_json::json;

use crate::engine::Progress;
use crate::labels::{Form, translate};
use crate::migration::context::Context;
use crate::workload::pod_spec::{self, REQUIRED_ANTI_AFFINITY};

/// Completes "which ...", if the key changes.
fn effect_on_listed(cx: &Context, key: &str) -> Option<String> {
    let mut changes = cx.snapshot.targets.iter().map(|target| &target.change);
    let change = changes.find(|change| change.old.get(key) != change.new.get(key))?;
    let running = "pods that run now keep the old value in the term until they are replaced";
    Some(match (change.renamed(key), change.old.get(key), change.new.get(key)) {
        (Some(heir), ..) => format!("becomes {heir} in the template; {running}"),
        (None, _, None) => "is removed, so Kubernetes will skip it and the term will cover more pods".into(),
        (None, None, _) => "is added, so the term will cover fewer pods".into(),
        (None, ..) => format!("gets another value; {running}"),
    })
}

pub fn warnings(cx: &Context) -> Progress<Vec<String>> {
    let (snapshot, relabeller) = (cx.snapshot, cx.snapshot.relabeller(0));
    let spec = snapshot.source.at("/spec/template/spec");
    let moved = relabeller.moved(snapshot.source.template_labels());
    let mut warnings = Vec::new();

    for term in pod_spec::terms(spec, relabeller.namespace) {
        let (what, selector) = (term.what, &term.selector);
        if snapshot.kept_terms.contains(&term.pointer) {
            warnings.push(format!(
                "the {what} on {selector} stays as the manifest has it, though it names labels that these pods lose"
            ));
            continue;
        }
        for list in pod_spec::KEY_LISTS {
            let keys = term.keys(spec, list);
            let effects = keys.iter().filter_map(|key| Some((key, effect_on_listed(cx, key)?)));
            warnings.extend(
                effects.map(|(key, effect)| format!("{list} of the {what} names {key}, which {effect}")),
            );
        }
        if moved.leaves(selector) {
            let last =
                translate(selector, Form::Full, std::slice::from_ref(&moved), &relabeller.fallback()).last;
            let meanwhile = match snapshot.is_rolling() {
                true => "during the roll it does not hold between old and new pods",
                false => {
                    "running pods keep the old term, which no longer matches them, and stay where they are"
                }
            };
            warnings.push(format!(
                "the {what} on {selector} becomes {last} in the template, and stops covering other workloads' pods with the old labels; {meanwhile}"
            ));
        } else if moved.joins(selector) {
            warnings.push(format!("the {what} on {selector} will begin to match this workload's own pods"));
        } else if what == REQUIRED_ANTI_AFFINITY && snapshot.is_rolling() && selector.matches(&moved.before) {
            warnings.push(format!(
                "the {what} on {selector} keeps new pods apart from old ones; without a spare node the roll stalls, which InPlace avoids"
            ));
        }
    }

    for (variable, key) in pod_spec::label_variables(spec).into_iter().filter(|_| !snapshot.is_rolling()) {
        if moved.after.iter().any(|labels| labels.get(&key) != moved.before.get(&key)) {
            warnings.push(format!("the environment variable {variable} reads the label {key}; a running container keeps the old value until it restarts"));
        }
    }

    if moved.after.iter().any(|labels| *labels != moved.before) {
        let own = cx.source_pods()?;
        let mut affected = BTreeMap::new();
        for pod in cx.view.pods_with_affinity()?.iter().filter(|pod| pod.is_live) {
            let terms = pod_spec::terms(&json!({"affinity": pod.affinity}), &pod.namespace);
            for term in
                terms.iter().filter(|t| moved.leaves(&t.selector) && own.iter().all(|o| o.uid != pod.uid))
            {
                affected.entry((term.what, term.selector.to_string())).or_insert(&pod.name);
            }
        }
        warnings.extend(affected.into_iter().map(|((what, selector), pod)| {
            format!("the {what} on {selector} of Pod {pod} will stop matching these pods; change it in that pod's own workload")
        }));
    }
    Ok(warnings)
}
