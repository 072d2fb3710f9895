//! The migration that lets an update of a workload pass.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use crate::api::{PodLabels, Spec, StatefulSetChange, Strategy, StrategyType, TargetSpec, WorkloadKind};
use crate::labels::{Change, Selector};
use crate::object::Object;
use crate::workload::{POD_SPEC, Relabeller, TEMPLATE, is_equivalent, pod_spec};

/// A workload as it is, and as its manifest would make it.
#[derive(Clone, Copy)]
pub struct Update<'a> {
    pub old: &'a Object,
    pub new: &'a Object,
}

impl Update<'_> {
    /// Whether Kubernetes would refuse it for an immutable field.
    pub fn must_recreate(self) -> bool {
        self.new.selector() != self.old.selector()
            || StatefulSetChange::between(self.old, self.new) != Ok(None)
    }

    pub fn whole_change(self) -> Change {
        Change {
            old: self.old.template_labels(),
            new: self.new.template_labels(),
            selector: self.new.selector(),
        }
    }

    fn relabelled(self, kept_terms: &[String]) -> Object {
        let (whole, mut relabelled) = (self.whole_change(), self.old.clone());
        Relabeller { namespace: self.old.namespace(), changes: vec![whole.clone()], kept_terms }
            .relabel(&mut relabelled, &whole);
        relabelled
    }

    /// The scheduling terms that a migration would rewrite and the manifest would put back, restarting every pod.
    fn kept_terms(self) -> Vec<String> {
        let relabelled = self.relabelled(&[]);
        let terms = pod_spec::terms(self.old.at(POD_SPEC), self.old.namespace()).into_iter();
        let is_kept = |pointer: &String| {
            let [old, new, ours] =
                [self.old, self.new, &relabelled].map(|w| w.at(&format!("{POD_SPEC}{pointer}")));
            old != ours && is_equivalent(old, new)
        };
        terms.map(|term| term.pointer).filter(is_kept).collect()
    }

    /// The workload with all its new labels, and nothing else of the update.
    pub fn migrated(self) -> Object {
        self.relabelled(&self.kept_terms())
    }

    /// Whether it changes more in the template than a migration would.
    pub fn replaces_pods(self) -> bool {
        !is_equivalent(self.migrated().at(TEMPLATE), self.new.at(TEMPLATE))
    }

    /// The labels that the running pods get: all the new ones, unless the update replaces the pods anyway. Then
    /// only those that these selectors or the workload's own need. A version describes the next pods, not these.
    pub fn label_change(self, needs: &[Selector]) -> Change {
        let whole = self.whole_change();
        if !self.replaces_pods() {
            return whole;
        }
        let own = [self.old.selector(), self.new.selector()];
        let selectors = needs.iter().filter(|need| need.matches(&whole.new)).chain(&own);
        let needed: BTreeSet<_> = selectors.flat_map(|selector| selector.keys()).collect();
        let kept = whole.old.iter().filter(|(key, _)| !needed.contains(key));
        let labels = kept.chain(whole.new.iter().filter(|(key, _)| needed.contains(key)));
        Change { new: labels.map(|(key, value)| (key.clone(), value.clone())).collect(), ..whole.clone() }
    }

    /// `base` with all that follows from the update. It is in place, as the manifests' Services wait for no roll.
    pub fn spec(self, base: &Spec, change: &Change) -> Spec {
        let (old, new, mut spec) = (self.old, self.new, base.clone());
        spec.workload_ref.kind = WorkloadKind::deserialize(json!(old.kind)).unwrap_or_default();
        spec.workload_ref.name = old.name().into();
        spec.strategy = Some(Strategy { kind: Some(StrategyType::InPlace), rolling_update: None });
        spec.stateful_set = StatefulSetChange::between(old, new).ok().flatten();
        let target = TargetSpec { name: new.name().into(), match_labels: Default::default(), weight: 1 };
        spec.targets = Vec::from_iter((new.name() != old.name()).then_some(target));
        let only_relabels =
            change.selector == old.selector() && spec.stateful_set.is_none() && spec.targets.is_empty();
        spec.selector = (!only_relabels).then(|| change.selector.clone());
        let mut labels =
            PodLabels { set: change.set(), remove: change.removed(), keep_terms: self.kept_terms() };
        labels.set.retain(|key, _| !change.selector.match_labels.contains_key(key));
        spec.pod_labels = (labels != PodLabels::default()).then_some(labels);
        spec
    }
}
