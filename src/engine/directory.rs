//! Which kinds the cluster has, and the rules that its administrators have written for them.

use crate::object::{Definition, Kind, Object};

#[derive(Debug, Default)]
pub struct Directory {
    /// Each kind that can be listed, in its preferred version. The core group is left out.
    pub served: Vec<Served>,
    /// Groups whose server does not answer, so that their kinds are unknown.
    pub silent_groups: Vec<String>,
    pub rules: Vec<Object>,
    /// Whether there may be rules that we have no right to read.
    pub hides_rules: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Served {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub is_namespaced: bool,
    /// The second in which its CRD was created, or 0.
    pub since: i64,
}

impl Directory {
    pub fn serves(&self, kind: Kind) -> bool {
        self.served.iter().any(|served| Kind::named(&served.group, &served.kind) == Some(kind))
    }
}

impl Served {
    pub fn with_rule(&self, rule: serde_json::Value) -> Kind {
        Kind::named(&self.group, &self.kind).unwrap_or_else(|| {
            let Self { group, version, kind, plural, is_namespaced, .. } = self.clone();
            let api_version = format!("{group}/{version}");
            Kind::Custom(Definition { api_version, name: kind, plural, is_namespaced, rule }.into())
        })
    }
}
