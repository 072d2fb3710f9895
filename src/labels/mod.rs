//! Selector algebra: matching, overlap, label changes, their effect, and translation.

mod change;
mod cohort;
pub mod schema;
mod selector;
mod translate;
mod volatile;

use std::collections::BTreeMap;

pub use change::Change;
pub use cohort::{Cohort, Effect, Fate, Form, Stage, effect, exact};
pub use selector::{Operator, Requirement, Selector};
pub use translate::translate;
pub use volatile::{Volatile, volatility};

pub type Labels = BTreeMap<String, String>;

/// The pairs that every one of the maps has.
pub fn common<'a>(maps: impl IntoIterator<Item = &'a Labels>) -> Labels {
    let mut maps = maps.into_iter();
    let mut shared = maps.next().cloned().unwrap_or_default();
    for map in maps {
        shared.retain(|key, value| map.get(key) == Some(value));
    }
    shared
}

/// The labels with one more pair.
pub fn with(labels: &Labels, key: &str, value: &str) -> Labels {
    let mut labels = labels.clone();
    labels.insert(key.into(), value.into());
    labels
}

/// Whether Kubernetes takes it for a label's value.
pub fn is_value(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    let is_a_name = text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || "-_.".contains(c));
    text.is_empty() || is_a_name && text.len() <= 63
}

fn is_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').unwrap_or(("a", text));
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_a_part = |part: &str| {
        part.starts_with(plain) && part.ends_with(plain) && part.chars().all(|c| plain(c) || c == '-')
    };
    prefix.split('.').all(is_a_part) && prefix.len() <= 253 && !name.is_empty() && is_value(name)
}

/// Reads `a=b,c=d` in tests.
#[cfg(test)]
pub fn parse(text: &str) -> Labels {
    let pairs = text.split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(k, v)| (k.into(), v.into())).collect()
}
