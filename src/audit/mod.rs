//! Finds the selectors that will cause an outage, before anything changes them. It does no I/O.

mod cures;
mod index;
mod inventory;
pub mod ownership;
mod rules;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use self::inventory::{DEPENDENTS, Entry, Inventory};
pub use self::rules::findings;

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    High,
    Medium,
    Low,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    InvalidSelector,
    ChangingLabel,
    SelectsNothing,
    TwoBudgets,
    OverlappingSelectors,
    Orphan,
}

impl Rule {
    pub fn id(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }

    pub fn summary(self) -> &'static str {
        match self {
            Self::InvalidSelector => "A selector or label is not what Kubernetes takes",
            Self::ChangingLabel => "A selector has a label that changes from release to release",
            Self::SelectsNothing => "A Service, budget or policy selects no pod",
            Self::TwoBudgets => "Pods are under two disruption budgets",
            Self::OverlappingSelectors => "A workload selects the pods of another",
            Self::Orphan => "Pods run that no workload manages",
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub severity: Severity,
    pub rule: Rule,
    /// Empty where a manifest names none.
    pub namespace: String,
    pub kind: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// What will happen, and when.
    pub message: String,
    /// The one to move to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}
