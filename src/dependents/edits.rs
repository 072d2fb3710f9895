//! What a migration records of a dependent that it edits.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::kinds::DependentKind;
use crate::labels::Selector;
use crate::object::{Identity, Object};

/// An object of the user's that we edit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Dependent {
    pub identity: Identity,
    /// As they were before our first edit.
    pub managed_fields: Vec<Value>,
    pub edits: Vec<Edit>,
    /// It is a Service, and a network policy copies its selector.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_copied: bool,
}

impl Dependent {
    /// By name, because `kubectl replace --force` makes another object of it that is still on the bridge.
    pub fn is(&self, object: &Object) -> bool {
        self.identity.kind == object.kind && self.identity.name == object.name()
    }

    pub fn is_seen_by_the_network(&self) -> bool {
        self.is_copied || DependentKind::is_policy(self.identity.kind)
    }
}

/// The three states of one selector field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub pointer: String,
    pub original: Selector,
    pub interim: Selector,
    pub last: Selector,
}
