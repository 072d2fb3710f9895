//! Rewrites somebody else's selector so that it follows pods through a label change.

use std::collections::BTreeSet;

use super::{Cohort, Form, Operator, Requirement, Selector};

#[derive(Debug, PartialEq)]
pub struct Translation {
    /// Holds before and after the change.
    pub interim: Selector,
    /// The interim selector lost a term, so it needs the bridge label to stay exact.
    pub widened: bool,
    pub last: Selector,
}

/// A changed value takes the new one. A term that has no successor gives way to `fallback`.
pub fn translate<'a>(
    selector: &Selector,
    form: Form,
    cohorts: impl IntoIterator<Item = &'a Cohort>,
    fallback: &Selector,
) -> Translation {
    let selected: Vec<_> = cohorts.into_iter().filter(|m| selector.matches(&m.before)).collect();
    let mut result = Translation { interim: selector.clone(), widened: false, last: selector.clone() };
    let mut gave_way = false;
    for key in selector.keys().collect::<BTreeSet<_>>() {
        let after = || selected.iter().flat_map(|m| &m.after).map(|labels| labels.get(key));
        if after().all(|value| selector.admits(key, value)) {
            continue;
        }
        result.interim = result.interim.without(key);
        result.last = result.last.without(key);
        let old: BTreeSet<_> = selected.iter().filter_map(|m| m.before.get(key)).collect();
        let new: BTreeSet<_> = after().collect::<Option<_>>().unwrap_or_default();
        let listed = selector.match_expressions.iter().find(|r| &r.key == key && r.operator == Operator::In);
        let one_of = |values: BTreeSet<&String>| Requirement {
            key: key.clone(),
            operator: Operator::In,
            values: values.into_iter().cloned().collect(),
        };
        if let Some(listed) = listed.filter(|_| !new.is_empty()) {
            // The other listed values select other pods, which the bridge label would shut out.
            let listed: BTreeSet<_> = listed.values.iter().collect();
            result.interim.match_expressions.push(one_of(&listed | &new));
            result.last.match_expressions.push(one_of(&(&listed - &old) | &new));
            continue;
        }
        result.widened = true;
        let pinned = selector.match_labels.contains_key(key);
        match (new.first(), new.len()) {
            (Some(value), 1) if pinned => {
                result.last.match_labels.insert(key.clone(), (*value).clone());
            }
            (Some(_), _) if pinned && form == Form::Full => result.last.match_expressions.push(one_of(new)),
            _ => gave_way = true,
        }
    }
    if gave_way {
        result.last = match form {
            Form::Full => result.last.completed_by(fallback),
            Form::Map => result.last.completed_by(&fallback.match_labels.clone().into()),
        };
    }
    result
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::labels::parse;
    use crate::testing::{any_labels, any_selector, seeded};

    #[test]
    fn follows_each_kind_of_change() {
        use Form::{Full, Map};
        for (text, form, before, after, interim, last) in [
            ("app=web,t=ui", Map, "app=web,t=ui", "app=site,t=ui", "t=ui", "app=site,t=ui"),
            ("app=web,t=ui", Map, "app=web,t=ui", "name=web,t=ui", "t=ui", "name=web,t=ui"),
            ("app=web", Map, "app=web", "app=web,name=web", "app=web", "app=web"),
            ("app in (api,web)", Full, "app=web", "app=site", "app in (api,site,web)", "app in (api,site)"),
            ("app", Full, "app=web", "name=web", "", "name=web"),
            ("app=web,!name", Full, "app=web", "app=web,name=web", "app=web", "app=web,name=web"),
            ("s=1", Full, "s=1", "s=1a;s=1b", "", "s in (1a,1b)"),
            ("s=1", Map, "s=1,name=web", "s=1a,name=web;s=1b,name=web", "", "name=web"),
        ] {
            let moves = [Cohort::relabelled(parse(before), after.split(';').map(parse).collect())];
            let result = translate(&text.parse().unwrap(), form, &moves, &Selector::label("name", "web"));
            assert_eq!((result.interim.to_string(), result.last.to_string()), (interim.into(), last.into()));
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_selected_pod_stays_selected_at_every_stage(
            selector in any_selector(), before in any_labels(),
            after in prop::collection::vec(any_labels(), 1..3),
        ) {
            let failing: Vec<_> = selector.keys().filter(|k| !selector.admits(k, before.get(*k))).collect();
            let selector = failing.into_iter().fold(selector.clone(), |s, key| s.without(key));
            let fallback = crate::labels::common(&after).into();
            let moves = [Cohort::relabelled(before.clone(), after.clone())];
            let result = translate(&selector, Form::Full, &moves, &fallback);
            prop_assert!(result.interim.matches(&before));
            for labels in &after {
                prop_assert!(result.interim.matches(labels) && result.last.matches(labels));
            }
        }
    }
}
