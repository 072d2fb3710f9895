//! Which labels the running pods get when an ordinary update changes their workload's selector.

use std::collections::BTreeSet;

use crate::labels::{Change, Selector};
use crate::object::Object;
use crate::workload::{Relabeller, TEMPLATE, is_equivalent};

fn whole_change(old: &Object, new: &Object) -> Change {
    Change { old: old.template_labels(), new: new.template_labels(), selector: new.selector() }
}

/// Whether the update changes more in the template than a migration would.
pub fn replaces_pods(old: &Object, new: &Object) -> bool {
    let (whole, mut relabelled) = (whole_change(old, new), old.clone());
    Relabeller { namespace: old.namespace(), changes: vec![whole.clone()] }.relabel(&mut relabelled, &whole);
    !is_equivalent(relabelled.at(TEMPLATE), new.at(TEMPLATE))
}

/// All the new ones, unless the update replaces the pods anyway. Then a label that no selector names, such
/// as a version, describes the pods of that rollout and not these.
pub fn label_change(old: &Object, new: &Object, wishes: &[Selector]) -> Change {
    let whole = whole_change(old, new);
    if !replaces_pods(old, new) {
        return whole;
    }
    let own = [old.selector(), new.selector()];
    let selectors = wishes.iter().filter(|wish| wish.matches(&whole.new)).chain(&own);
    let needed: BTreeSet<_> = selectors.flat_map(|selector| selector.keys()).collect();
    let kept = whole.old.iter().filter(|(key, _)| !needed.contains(key));
    let labels = kept.chain(whole.new.iter().filter(|(key, _)| needed.contains(key)));
    Change { new: labels.map(|(key, value)| (key.clone(), value.clone())).collect(), ..whole.clone() }
}
