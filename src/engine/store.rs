//! Where migrations and their records are kept.

use crate::api::keys;
use crate::labels::Selector;
use crate::object::{Kind, Object};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Store {
    /// SelectorMigrations and ControllerRevisions. The operator uses no other, because `edit` can't forge these.
    #[default]
    Resources,
    /// For a command that runs with its user's own rights, and needs nothing installed.
    ConfigMaps,
}

impl Store {
    pub fn of(migration: &Object) -> Self {
        if migration.label(keys::STORES).is_some() { Self::ConfigMaps } else { Self::Resources }
    }

    /// The kind of a snapshot, a lock, a canary and the record of a pin.
    pub fn records(self) -> Kind {
        match self {
            Self::Resources => Kind::ControllerRevision,
            Self::ConfigMaps => Kind::ConfigMap,
        }
    }

    /// Whether the objects of this kind are ConfigMaps to the API server.
    pub fn wraps(self, kind: Kind) -> bool {
        self == Self::ConfigMaps && kind == Kind::SelectorMigration
    }

    /// What the API server has for the objects of this kind.
    pub fn carrier(self, kind: Kind) -> Carrier {
        match self.wraps(kind) {
            true => Carrier {
                kind: Kind::ConfigMap,
                selector: Selector::label(keys::STORES, kind.name()),
                prefix: "reselect.",
            },
            false => Carrier { kind, selector: Selector::everything(), prefix: "" },
        }
    }
}

pub struct Carrier {
    pub kind: Kind,
    pub selector: Selector,
    /// Of their names.
    pub prefix: &'static str,
}
