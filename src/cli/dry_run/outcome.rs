//! What dry runs have found. This is also the JSON output of `check`.

use serde::Serialize;
use serde_json::{Value, json};

use crate::engine::cluster::Failure;
use crate::labels::Selector;
use crate::object::json::set;
use crate::object::{Object, SELECTOR};
use crate::release::{HARMED, Obstacle, SHARDS_LEFT, Verdict};

const LONGEST_SHOWN: usize = 200;

#[derive(Default, Serialize)]
pub struct Outcome {
    pub checked: usize,
    pub conflicts: Vec<Conflict>,
    /// From dry runs, these are of unknown fields, which one client drops and another refuses.
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
    /// SelectorMigrations.
    #[serde(skip)]
    pub cures: Vec<Value>,
    /// For one object that exists: its metadata.
    #[serde(skip)]
    pub live: Option<Object>,
    /// For one object: why not every dry run could be sent.
    #[serde(skip)]
    pub failure: Option<Failure>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Conflict {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    /// File and line.
    pub origin: String,
    pub field: String,
    /// The old value and the new, unless the object is a Secret.
    #[serde(flatten)]
    pub values: Option<Values>,
    pub migratable: bool,
    /// What a migration would stall on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocker: Option<String>,
}

#[derive(Serialize)]
pub struct Values {
    pub old: Value,
    pub new: Value,
}

impl Outcome {
    pub fn of_one() -> Self {
        Self { checked: 1, ..Self::default() }
    }

    pub fn error(message: String) -> Self {
        Self { errors: vec![message], ..Self::default() }
    }

    pub fn take_in(&mut self, mut verdict: Verdict) {
        self.warnings.extend(verdict.take_as_committed(|_| true));
        for conflict in self.conflicts.iter_mut().filter(|conflict| conflict.migratable) {
            let title = format!("{} {}", conflict.kind, conflict.name);
            let stalls_it = |b: &&Obstacle| {
                conflict.namespace.as_ref() == Some(&b.namespace) && b.stalls.contains(&title)
            };
            conflict.blocker = verdict.blockers.iter().find(stalls_it).map(|blocker| blocker.message.clone());
            conflict.migratable = conflict.blocker.is_none();
        }
        let is_for = |cure: &Value, migration: &Object| {
            ["/metadata/namespace", "/spec/workloadRef"]
                .iter()
                .all(|p| cure.pointer(p) == Some(migration.at(p)))
        };
        // A rename, or labels that pods need ahead of the upgrade, show in no conflict.
        for workload in verdict.workloads.iter().filter(|workload| workload.is_optional) {
            let Some(migration) = &workload.migration else { continue };
            self.cures.push(migration.json().clone());
            self.warnings.push(format!(
                "{} changes no immutable field, but needs a migration so that its pods stay selected; --emit prints it",
                workload.reference
            ));
        }
        // They have to start together only if they share a dependent, and can only if all are emitted.
        let are_bound = verdict
            .migrations()
            .any(|m| m.items("/spec/release/wishes").iter().any(|wish| wish["pinned"] == true))
            && verdict.migrations().all(|migration| self.cures.iter().any(|cure| is_for(cure, migration)));
        for cure in &mut self.cures {
            if let Some(migration) = verdict.migrations().find(|migration| is_for(cure, migration)) {
                set(cure, "/spec", migration.at("/spec").clone());
                set(cure, "/spec/from", json!(verdict.start_of(migration)));
                let is_its_own =
                    migration.items("/spec/targets").is_empty() && migration.at(SELECTOR).is_object();
                let alone = json!({"id": migration.name(), "size": 1});
                let release = if are_bound { migration.at("/spec/release").clone() } else { alone };
                set(cure, "/spec/release", (are_bound || !is_its_own).then_some(release));
            }
        }
        let harms = verdict
            .blockers
            .into_iter()
            .filter(|blocker| [HARMED, SHARDS_LEFT].contains(&blocker.reason))
            .map(|blocker| blocker.message);
        self.warnings.extend(harms.chain(verdict.warnings));
    }

    pub fn and(mut self, other: Self) -> Self {
        self.checked += other.checked;
        self.conflicts.extend(other.conflicts);
        self.warnings.extend(other.warnings);
        self.errors.extend(other.errors);
        self.cures.extend(other.cures);
        self.failure = self.failure.or(other.failure);
        self
    }
}

impl Conflict {
    /// The old value and the new, each on one short line.
    pub fn shown(&self) -> [String; 2] {
        let Some(Values { old, new }) = &self.values else {
            return ["(hidden)".into(), "(hidden)".into()];
        };
        [old, new].map(|value| match (Selector::read(value).filter(|s| !s.is_empty()), value.to_string()) {
            _ if value.is_null() => "(not set)".into(),
            (Some(selector), _) => crate::cli::output::one_line(&selector.to_string()),
            (None, text) if text.chars().count() > LONGEST_SHOWN => {
                text.chars().take(LONGEST_SHOWN).chain("...".chars()).collect()
            }
            (None, text) => text,
        })
    }
}
