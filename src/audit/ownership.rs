//! Who owns a ReplicaSet or a pod, and why nobody does.

use crate::api::keys::{MIGRATION, POD_TEMPLATE_HASH};
use crate::labels::{Labels, Selector};
use crate::object::Kind;

pub struct Node {
    pub kind: Kind,
    pub name: String,
    pub uid: String,
    pub labels: Labels,
    pub selector: Option<Selector>,
    /// The controller's UID, and its kind and name.
    pub controller: Option<(String, String)>,
}

impl Node {
    pub fn unowned(kind: Kind, name: &str, labels: Labels, selector: Option<Selector>) -> Self {
        Self { kind, name: name.into(), uid: String::new(), labels, selector, controller: None }
    }

    pub fn title(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }

    /// Whether its selector matches something of the kind that it manages.
    pub fn selects(&self, other: &Node) -> bool {
        let manages = if self.kind == Kind::Deployment { Kind::ReplicaSet } else { Kind::Pod };
        other.kind == manages
            && self.selector.as_ref().is_some_and(|selector| selector.matches(&other.labels))
    }

    pub fn controls(&self, other: &Node) -> bool {
        other.controller.as_ref().is_some_and(|(uid, _)| *uid == self.uid)
    }
}

pub fn explain_orphan(orphan: &Node, nodes: &[Node]) -> String {
    let matching = |n: &&Node| {
        n.kind != Kind::ReplicaSet && n.selector.as_ref().is_some_and(|s| s.matches(&orphan.labels))
    };
    let hash = orphan.labels.get(POD_TEMPLATE_HASH);
    let namesake = nodes.iter().find(|n| {
        n.kind == Kind::Deployment && hash.is_some_and(|hash| orphan.name == format!("{}-{hash}", n.name))
    });
    match (nodes.iter().find(matching), namesake) {
        _ if orphan.labels.contains_key(MIGRATION) => {
            "a migration is handing it over; see `reselect status`".into()
        }
        (Some(n), _) if n.kind == Kind::Deployment && orphan.kind == Kind::Pod => {
            format!(
                "it matches {}, whose ReplicaSets ignore it because they also select their own {POD_TEMPLATE_HASH}",
                n.title()
            )
        }
        (Some(n), _) if n.kind == Kind::StatefulSet => {
            format!("it matches {}, which adopts only pods named {}-<ordinal>", n.title(), n.name)
        }
        (Some(n), _) => format!("it matches {}, which will adopt it", n.title()),
        (None, Some(n)) => format!(
            "it is named after {}, whose selector {} no longer matches it",
            n.title(),
            n.selector.clone().unwrap_or_default()
        ),
        (None, None) => "no workload's selector matches it".into(),
    }
}
