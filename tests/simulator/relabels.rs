//! A migration that a person writes is one of their writes too. With no reselect, they would force its outcome.

use std::collections::BTreeMap;

use serde_json::Value;
use tokio::time::Instant;

use super::model::{Change, Read, resource_of};
use super::play::Run;
use super::story::Story;
use super::user::{Write, earlier};

/// Whether the object has this manifest's selectors at the end of the log.
fn is_in_force(manifest: &Value, log: &[Change]) -> bool {
    let is_its = |change: &&Change| {
        change.resource == resource_of(manifest) && change.object.name() == manifest.name()
    };
    log.iter().rfind(is_its).is_some_and(|Change { object, is_deletion, .. }| {
        let is_same = |field: &&str| object["spec"][field] == manifest["spec"][field];
        !is_deletion && ["selector", "podSelector", "ingress"].iter().all(is_same)
    })
}

/// At the end of each such migration, the manifests whose selectors it has put in force.
pub fn in_run(story: &Story, run: &Run) -> Vec<(Instant, Write)> {
    let (mut starts, mut writes) = (BTreeMap::new(), Vec::new());
    let [first, second] = &[0, 1].map(|version| story.release(version));
    for (end, change) in run.log.iter().enumerate().filter(|(_, one)| one.resource == "selectormigrations") {
        let migration = &change.object;
        if change.old.is_none() && change.writer == "kubectl" {
            starts.insert(migration.uid(), end);
        }
        let has_ended = change.is_deletion || migration["status"]["completionTime"].is_string();
        let Some(start) = has_ended.then(|| starts.remove(migration.uid())).flatten() else { continue };
        for (old, new) in [(first, second), (second, first)] {
            let relabelled = new
                .iter()
                .filter(|new| !is_in_force(new, &run.log[..start]) && is_in_force(new, &run.log[..end]));
            writes.extend(relabelled.map(|new| (change.time, Write::Deploy(new.clone(), earlier(old, new)))));
        }
    }
    writes
}
