//! One kind with its rule, and what follows from that for a migration.

use std::borrow::Cow;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::json;

use crate::api::{DependentAction, DependentPolicy, DependentRule, Handling, PolicyEntry, Reason, Rule};
use crate::object::Kind;

/// A test shows that it can be read.
pub(super) static CATALOGUE: LazyLock<Vec<DependentRule>> =
    LazyLock::new(|| serde_saphyr::from_multiple(include_str!("catalogue.yaml")).unwrap_or_default());

#[derive(Clone)]
pub struct DependentKind {
    pub kind: Kind,
    pub rule: Cow<'static, Rule>,
    /// The second from which the admission policy has asked a migration's writer for the right to edit it.
    pub since: i64,
}

impl DependentKind {
    pub fn of(kind: Kind) -> Option<Self> {
        let rule = match kind {
            Kind::Custom(custom) => Cow::Owned(Rule::deserialize(&custom.get().rule).ok()?),
            _ => {
                let mut rules = CATALOGUE.iter().map(|entry| &entry.spec);
                Cow::Borrowed(rules.find(|rule| rule.kind == kind.name() && rule.group == kind.group())?)
            }
        };
        Some(Self { kind, rule, since: 0 })
    }

    pub fn can_follow(&self) -> bool {
        self.rule.handling == Handling::Follow && self.kind.is_namespaced()
    }

    /// Whether it would do harm to relabel pods behind the back of its objects.
    pub fn matters(&self) -> bool {
        self.rule.handling != Handling::Warn
            && self.rule.policy != PolicyEntry::Monitors
            && !self.rule.selectors.is_empty()
    }

    pub fn can_be_pinned(&self) -> bool {
        self.can_follow() && !self.rule.selectors.is_empty()
    }

    /// Whether a network plugin or a mesh may act on it. A pin of such a kind may delay a revocation.
    pub fn is_policy(kind: Kind) -> bool {
        Self::of(kind)
            .is_some_and(|k| matches!(k.rule.policy, PolicyEntry::NetworkPolicies | PolicyEntry::Others))
    }

    fn own_entry(&self, policy: &DependentPolicy) -> Option<DependentAction> {
        policy.kinds.get(&self.kind.resource()).copied().filter(|_| matches!(self.kind, Kind::Custom(_)))
    }

    pub fn asked(&self, policy: &DependentPolicy) -> DependentAction {
        self.own_entry(policy).unwrap_or_else(|| *policy.clone().entry(self.rule.policy))
    }

    /// What a migration may do with it, given when its writer's rights were checked.
    pub fn action(&self, policy: &DependentPolicy, vetted: i64) -> DependentAction {
        match self.asked(policy) {
            DependentAction::Update if self.since > vetted => DependentAction::Block,
            asked => asked,
        }
    }

    pub fn set_action(&self, policy: &mut DependentPolicy, action: DependentAction) {
        match self.kind {
            Kind::Custom(_) => drop(policy.kinds.insert(self.kind.resource(), action)),
            _ => *policy.entry(self.rule.policy) = action,
        }
    }

    /// The field of the spec that decides for it.
    pub fn policy_field(&self, policy: &DependentPolicy) -> String {
        match self.own_entry(policy) {
            Some(_) => format!("spec.dependentPolicy.kinds[{:?}]", self.kind.resource()),
            None => format!("spec.dependentPolicy.{}", json!(self.rule.policy).as_str().unwrap_or_default()),
        }
    }

    /// How to let it follow, for one whose action is Block.
    pub fn permission(&self, policy: &DependentPolicy) -> String {
        match self.asked(policy) {
            DependentAction::Update => format!(
                "reselect learnt of {} after this migration was written, so nobody's right to edit them was checked. Change its spec, as by pausing and resuming it",
                self.kind.resource()
            ),
            _ => format!("Set {} to Update or Ignore", self.policy_field(policy)),
        }
    }

    pub fn blocked(&self) -> Reason {
        if self.kind == Kind::NetworkPolicy { Reason::NetworkPolicyBlocked } else { Reason::DependentBlocked }
    }
}
