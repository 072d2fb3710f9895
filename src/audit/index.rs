//! Which pods a selector has, without trying it on all of them.

use std::collections::HashMap;

use super::inventory::Maker;
use crate::labels::Selector;

pub struct Index<'a> {
    all: Vec<&'a Maker>,
    by_label: HashMap<(&'a str, &'a str), Vec<&'a Maker>>,
}

impl<'a> Index<'a> {
    pub fn new(makers: impl IntoIterator<Item = &'a Maker>) -> Self {
        let (all, mut by_label) = (Vec::from_iter(makers), HashMap::<_, Vec<_>>::new());
        for maker in &all {
            for (key, value) in &maker.cohort.before {
                by_label.entry((key.as_str(), value.as_str())).or_default().push(*maker);
            }
        }
        Self { all, by_label }
    }

    pub fn selected_by<'s>(&'s self, selector: &'s Selector) -> impl Iterator<Item = &'a Maker> + Clone + 's {
        let having = |(key, value): (&'s String, &'s String)| {
            self.by_label.get(&(key.as_str(), value.as_str())).map_or(&[][..], Vec::as_slice)
        };
        let fewest = selector.match_labels.iter().map(having).min_by_key(|makers| makers.len());
        fewest.unwrap_or(&self.all).iter().copied().filter(|maker| selector.matches(&maker.cohort.before))
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.all.iter().any(|maker| maker.cohort.before.contains_key(key))
    }
}
