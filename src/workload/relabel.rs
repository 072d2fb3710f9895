//! Carries a pod template over to a target. Every template goes through this one function, so
//! templates that were equal stay equal and Kubernetes sees no reason to roll.

use serde_json::json;

use super::{POD_SPEC, pod_spec};
use crate::labels::{self, Change, Cohort, Form, Labels, Selector, translate};
use crate::object::{Object, TEMPLATE_LABELS};

/// The label changes of all targets of one migration.
pub struct Relabeller<'a> {
    pub namespace: &'a str,
    pub changes: Vec<Change>,
    /// Pointers into the pod spec, to the scheduling terms that are to stay as they are.
    pub kept_terms: &'a [String],
}

impl Relabeller<'_> {
    pub fn moved(&self, before: Labels) -> Cohort {
        let after = self.changes.iter().map(|change| change.apply(&before)).collect();
        Cohort::relabelled(before, after)
    }

    /// What stands in for a removed key: the terms that all the new selectors share, or failing
    /// that the labels that all the new pods share.
    pub fn fallback(&self) -> Selector {
        let shared = labels::common(self.changes.iter().map(|c| &c.selector.match_labels));
        let first = self.changes.first().map(|c| c.selector.match_expressions.clone());
        Selector {
            match_labels: if shared.is_empty() {
                labels::common(self.changes.iter().map(|c| &c.new))
            } else {
                shared
            },
            match_expressions: first.unwrap_or_default(),
        }
    }

    /// Gives the object's template a target's labels, and makes the selectors inside the pod spec
    /// that chose the workload's own pods follow them.
    pub fn relabel(&self, object: &mut Object, change: &Change) {
        let before = object.template_labels();
        object.set(TEMPLATE_LABELS, json!(change.apply(&before)));
        let moves = [self.moved(before)];
        let spec = object.at(POD_SPEC).clone();
        let terms = pod_spec::terms(&spec, self.namespace).into_iter();
        for term in terms.filter(|term| !self.kept_terms.contains(&term.pointer)) {
            let field = |name| format!("{POD_SPEC}{}/{name}", term.pointer);
            let mut selector = term.selector.clone();
            if moves.iter().any(|m| m.leaves(&selector)) {
                selector = translate(&selector, Form::Full, &moves, &self.fallback()).last;
            }
            for list in pod_spec::KEY_LISTS {
                let (old, mut new) = (term.keys(&spec, list), Vec::new());
                for key in old.iter().map(|key| change.renamed(key).unwrap_or(key)) {
                    if !new.contains(key) {
                        new.push(key.clone());
                    }
                }
                if new != old {
                    object.set(&field(list), json!(new));
                }
                // Kubernetes refuses a pod with a key in both, and fills in the same term itself.
                if list == "matchLabelKeys" && (new != old || selector != term.selector) {
                    selector = selector.only(|key| !new.contains(key));
                }
            }
            if selector != term.selector {
                object.set(&field("labelSelector"), json!(selector));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::labels::parse;
    use crate::object::Kind;

    #[test]
    fn rewrites_only_terms_on_the_own_pods_and_keeps_unknown_fields() {
        let deployment = |own: &str| {
            let term = |app: &str| json!({"labelSelector": {"matchLabels": {"app": app}}});
            let elsewhere =
                json!({"namespaces": ["other"], "labelSelector": {"matchLabels": {"app": "web"}}});
            let template = json!({"metadata": {"labels": {"app": own}}, "spec": {
                "fieldFromTheFuture": {"x": 1},
                "topologySpreadConstraints": [term(own)],
                "affinity": {"podAntiAffinity": {
                    "requiredDuringSchedulingIgnoredDuringExecution": [term(own), term("db"), elsewhere],
                    "preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm": term(own)}],
                }},
            }});
            Object::new(Kind::Deployment, json!({"spec": {"template": template}}))
        };
        let change =
            Change { old: parse("app=web"), new: parse("app=site"), selector: parse("app=site").into() };
        let mut relabelled = deployment("web");
        Relabeller { namespace: "shop", changes: vec![change.clone()], kept_terms: &[] }
            .relabel(&mut relabelled, &change);
        assert_eq!(relabelled, deployment("site"));
    }

    #[test]
    fn a_listed_key_follows_its_value_and_stays_out_of_the_selector() {
        for (old, new, before, after) in [
            ("app=web,track=a", "app=web,lane=a", ("app=web", "track"), ("app=web", "lane")),
            ("app=web,track=a", "app=web,track=b", ("app=web", "track"), ("app=web", "track")),
            ("app=web,track=a", "app=web", ("app=web", "track"), ("app=web", "track")),
            ("app=web,track=a", "app=web,x=a,y=a", ("app=web", "track"), ("app=web", "track")),
            ("app=web,track=a", "name=web,track=a", ("app=web", "track"), ("name=web", "track")),
        ] {
            let deployment = |labels, (selector, key)| {
                let term =
                    json!({"labelSelector": {"matchLabels": parse(selector)}, "matchLabelKeys": [key]});
                let template = json!({"metadata": {"labels": parse(labels)}, "spec": {"topologySpreadConstraints": [term]}});
                Object::new(Kind::Deployment, json!({"spec": {"template": template}}))
            };
            let change = Change { old: parse(old), new: parse(new), selector: parse(new).into() };
            let mut relabelled = deployment(old, before);
            Relabeller { namespace: "shop", changes: vec![change.clone()], kept_terms: &[] }
                .relabel(&mut relabelled, &change);
            assert_eq!(relabelled, deployment(new, after), "{old} -> {new}");
        }
    }
}
