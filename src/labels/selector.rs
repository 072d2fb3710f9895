//! What a selector matches, and whether two can match the same pod.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Labels, is_key, is_value, schema};

/// A label selector, as Kubernetes writes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::selector_rules()))]
pub struct Selector {
    /// Labels that a pod must have.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    #[schemars(schema_with = "schema::labels")]
    pub match_labels: Labels,
    /// Further requirements, all of which must hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = schema::requirement_rules()))]
pub struct Requirement {
    /// The label's key.
    #[schemars(schema_with = "schema::label_key")]
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist.
    pub operator: Operator,
    /// The values for In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::label_values")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Requirement {
    pub fn new(key: &str, operator: Operator, values: impl IntoIterator<Item = String>) -> Self {
        Self { key: key.into(), operator, values: values.into_iter().collect() }
    }

    pub fn admits(&self, value: Option<&String>) -> bool {
        let listed = value.is_some_and(|v| self.values.contains(v));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

impl From<Labels> for Selector {
    fn from(match_labels: Labels) -> Self {
        Self { match_labels, match_expressions: Vec::new() }
    }
}

impl Selector {
    pub fn everything() -> Self {
        Self::default()
    }

    /// In place of a selector that doesn't exist.
    pub fn nothing() -> Self {
        Self { match_expressions: vec![Requirement::new("", Operator::In, [])], ..Self::default() }
    }

    pub fn label(key: &str, value: &str) -> Self {
        Labels::from([(key.into(), value.into())]).into()
    }

    pub fn having(key: &str) -> Self {
        Self { match_expressions: vec![Requirement::new(key, Operator::Exists, [])], ..Self::default() }
    }

    /// `None` for an absent selector, which selects nothing.
    pub fn read(json: &Value) -> Option<Self> {
        Self::deserialize(json).ok()
    }

    /// Reads what [`fmt::Display`] has written, which for a selector of everything is nothing.
    pub fn printed(text: &str) -> Option<Self> {
        if text.is_empty() { Some(Self::everything()) } else { text.parse().ok() }
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Why Kubernetes would refuse it.
    pub fn flaw(&self) -> Option<String> {
        let mut terms = self.as_expressions().match_expressions.into_iter();
        terms.find_map(|term| match term.values.iter().find(|value| !is_value(value)) {
            _ if !is_key(&term.key) => Some(format!("{:?} is no valid label key", term.key)),
            Some(value) => Some(format!("{value:?} is no valid value for the label {}", term.key)),
            None if term.values.is_empty() == matches!(term.operator, Operator::In | Operator::NotIn) => {
                Some(format!("In and NotIn need values for {}, and the other operators take none", term.key))
            }
            None => None,
        })
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.keys().all(|key| self.admits(key, labels.get(key)))
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.match_labels.keys().chain(self.match_expressions.iter().map(|r| &r.key))
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.keys().any(|own| own == key)
    }

    /// Whether every term on `key` holds for this value.
    pub fn admits(&self, key: &str, value: Option<&String>) -> bool {
        self.match_labels.get(key).is_none_or(|wanted| value == Some(wanted))
            && self.match_expressions.iter().all(|r| r.key != key || r.admits(value))
    }

    pub fn without(&self, key: &str) -> Self {
        let mut selector = self.clone();
        selector.match_labels.remove(key);
        selector.match_expressions.retain(|r| r.key != key);
        selector
    }

    /// Adds the other's terms on keys that this selector says nothing about.
    pub fn completed_by(&self, other: &Self) -> Self {
        let missing = self.keys().fold(other.clone(), |rest, key| rest.without(key));
        let mut selector = self.clone();
        selector.match_labels.extend(missing.match_labels);
        selector.match_expressions.extend(missing.match_expressions);
        selector
    }

    /// Only the terms on keys that pass.
    pub fn only(&self, keep: impl Fn(&String) -> bool) -> Self {
        self.keys().filter(|key| !keep(key)).fold(self.clone(), |rest, key| rest.without(key))
    }

    /// For each value of this key that could matter, whether this selector and the other admit it.
    fn verdicts(&self, other: &Self, key: &str) -> Vec<(bool, bool)> {
        // Values that no term names all behave alike.
        let unnamed = String::from("not a label value");
        let values = self.values(key).chain(other.values(key)).map(Some).chain([None, Some(&unnamed)]);
        values.map(|value| (self.admits(key, value), other.admits(key, value))).collect()
    }

    /// Whether some set of labels satisfies both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.keys().chain(other.keys()).all(|key| self.verdicts(other, key).contains(&(true, true)))
    }

    /// Whether it asks at least as much of each key as the other, and so selects nothing more.
    pub fn narrows(&self, other: &Self) -> bool {
        other.keys().all(|key| !self.verdicts(other, key).contains(&(true, false)))
    }

    /// What selects exactly the pods of both, if they differ only in the values listed for one key.
    pub fn union(&self, other: &Self) -> Option<Self> {
        let differs = |key: &&String| self.verdicts(other, key).iter().any(|(ours, theirs)| ours != theirs);
        let differing: BTreeSet<_> = self.keys().chain(other.keys()).filter(differs).collect();
        let key = differing.first().filter(|_| differing.len() == 1)?;
        let mut values = BTreeSet::new();
        for selector in [self, other] {
            let lists = |r: &Requirement| r.key == **key && r.operator == Operator::In;
            if !selector.match_labels.contains_key(*key) && !selector.match_expressions.iter().any(lists) {
                return None;
            }
            values.extend(selector.values(key).filter(|value| selector.admits(key, Some(value))).cloned());
        }
        let mut union = self.without(key);
        union.match_expressions.push(Requirement::new(key, Operator::In, values));
        Some(union).filter(|union| union.overlaps(union))
    }

    /// The same selector with no `matchLabels`.
    pub fn as_expressions(&self) -> Self {
        let pairs =
            self.match_labels.iter().map(|(key, value)| Requirement::new(key, Operator::In, [value.clone()]));
        Self {
            match_labels: Labels::new(),
            match_expressions: pairs.chain(self.match_expressions.clone()).collect(),
        }
    }

    /// The same selector with as much as possible in `matchLabels`.
    pub fn as_labels(&self) -> Self {
        let mut selector = Self::from(self.match_labels.clone());
        for term in &self.match_expressions {
            match (term.operator, term.values.as_slice()) {
                (Operator::In, [only]) if !selector.match_labels.contains_key(&term.key) => {
                    selector.match_labels.insert(term.key.clone(), only.clone());
                }
                _ => selector.match_expressions.push(term.clone()),
            }
        }
        selector
    }

    fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a String> {
        let listed = self.match_expressions.iter().filter(move |r| r.key == key);
        self.match_labels.get(key).into_iter().chain(listed.flat_map(|r| &r.values))
    }
}

/// The syntax of `kubectl get -l`.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = self.match_labels.iter().map(|(k, v)| format!("{k}={v}"));
        let expressions = self.match_expressions.iter().map(|r| match r.operator {
            Operator::In => format!("{} in ({})", r.key, r.values.join(",")),
            Operator::NotIn => format!("{} notin ({})", r.key, r.values.join(",")),
            Operator::Exists => r.key.clone(),
            Operator::DoesNotExist => format!("!{}", r.key),
        });
        f.write_str(&pairs.chain(expressions).collect::<Vec<_>>().join(","))
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "{0:?} is not a selector term; write key=value, key!=value, key in (a,b), key notin (a,b), key or !key"
)]
pub struct BadTerm(String);

impl std::str::FromStr for Selector {
    type Err = BadTerm;

    fn from_str(text: &str) -> Result<Self, BadTerm> {
        let mut in_list = false;
        let terms = text.split(|c| {
            in_list = (in_list || c == '(') && c != ')';
            c == ',' && !in_list
        });
        let mut selector = Self::default();
        for term in terms.map(str::trim) {
            selector.add_term(term).ok_or_else(|| BadTerm(term.into()))?;
        }
        Ok(selector)
    }
}

impl Selector {
    fn add_term(&mut self, term: &str) -> Option<()> {
        let word = |text: &str, also: &str| {
            let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c) || also.contains(c);
            Some(text.trim().to_string()).filter(|text| text.chars().all(plain))
        };
        let key = |text: &str| word(text, "/").filter(|key| !key.is_empty());
        let (key, operator, values) = if let Some((head, list)) = term.split_once('(') {
            let (name, operator) = match head.trim_end().rsplit_once(' ')? {
                (name, "in") => (name, Operator::In),
                (name, "notin") => (name, Operator::NotIn),
                _ => return None,
            };
            let values = list.strip_suffix(')')?.split(',').map(|v| word(v, ""));
            (key(name)?, operator, values.collect::<Option<_>>()?)
        } else if let Some((name, value)) = term.split_once("!=") {
            (key(name)?, Operator::NotIn, vec![word(value, "")?])
        } else if let Some((name, value)) = term.split_once("==").or(term.split_once('=')) {
            let value = word(value, "")?;
            let earlier = self.match_labels.insert(key(name)?, value.clone());
            return earlier.is_none_or(|earlier| earlier == value).then_some(());
        } else if let Some(name) = term.strip_prefix('!') {
            (key(name)?, Operator::DoesNotExist, Vec::new())
        } else {
            (key(term)?, Operator::Exists, Vec::new())
        };
        self.match_expressions.push(Requirement { key, operator, values });
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::labels::parse;
    use crate::testing::{any_selector, every_label_set, seeded};

    fn selector(text: &str) -> Selector {
        text.parse().unwrap()
    }

    #[test]
    fn matches_as_kubernetes_does() {
        for (text, labels, expected) in [
            ("a=1", "a=1,b=2", true),
            ("a=1", "a=2", false),
            ("a=", "", false),
            ("a in (1,2)", "a=2", true),
            ("a in (1,2)", "", false),
            ("a notin (1)", "", true),
            ("a!=1", "a=1", false),
            ("a", "a=", true),
            ("!a", "a=", false),
            ("a=1,!b", "a=1,b=1", false),
        ] {
            assert_eq!(selector(text).matches(&parse(labels)), expected, "{text} on {labels}");
        }
    }

    #[test]
    fn refuses_text_that_is_no_selector() {
        for text in ["", "a=1,", "a=1,a=2", "a=b=c", "a in (1", "a on (1)", "a b", "=1", "a=$(x)"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn overlap_agrees_with_trying_every_label_set(a in any_selector(), b in any_selector()) {
            let both = every_label_set().iter().any(|l| a.matches(l) && b.matches(l));
            prop_assert_eq!(a.overlaps(&b), both);
        }

        #[test]
        fn narrowing_unions_and_other_spellings_agree_with_trying_every_label_set(
            a in any_selector(), b in any_selector(),
        ) {
            // Two random selectors seldom differ in one key alone.
            for b in [b.clone(), a.without("a").completed_by(&b.only(|key| key == "a"))] {
                let (union, narrows) = (a.union(&b), a.narrows(&b));
                for labels in every_label_set() {
                    let [in_a, in_b] = [&a, &b].map(|selector| selector.matches(&labels));
                    prop_assert!(union.iter().all(|union| union.matches(&labels) == (in_a || in_b)));
                    prop_assert!(!narrows || !in_a || in_b);
                    prop_assert_eq!([a.as_labels(), a.as_expressions()].map(|s| s.matches(&labels)), [in_a; 2]);
                }
            }
        }

        #[test]
        fn any_text_is_refused_or_means_what_it_prints(text in r"([ab/é.!=(), -]|in|notin){0,10}") {
            if let Ok(parsed) = text.parse::<Selector>() {
                prop_assert_eq!(Selector::printed(&parsed.to_string()), Some(parsed));
            }
        }

        #[test]
        fn printed_selectors_parse_back(a in any_selector()) {
            prop_assume!(!a.is_empty());
            prop_assert_eq!(a.to_string().parse(), Ok(a));
        }
    }
}
