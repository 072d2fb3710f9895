//! The API server's own record of what service accounts asked of it.

use std::{
    collections::{HashMap, hash_map::Entry},
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::eventually::poll;

pub(crate) const LOG_NAME: &str = "audit.log";

/// One request. A field that doesn't apply to it is empty.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AuditEntry {
    pub user: String,
    pub verb: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub code: u16,
    pub dry_run: bool,
    pub uri: String,
    /// When it arrived and when it was answered.
    pub span: [Timestamp; 2],
}

pub(crate) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
    })
}

pub(crate) struct AuditLog {
    path: PathBuf,
}

impl AuditLog {
    pub fn in_dir(dir: &Path) -> Self {
        Self { path: dir.join(LOG_NAME) }
    }

    /// Every request received so far. An outcome is logged only after the client has its answer,
    /// so this waits for those that are still missing.
    pub async fn entries(&self) -> Result<Vec<AuditEntry>> {
        let received = self.read()?.len();
        poll("the audit log to hold the outcome of each request", || async {
            let mut entries = self.read()?;
            entries.truncate(received);
            let complete = entries.iter().all(|entry| entry.code != 0);
            Ok(complete.then_some(entries))
        })
        .await
    }

    fn read(&self) -> Result<Vec<AuditEntry>> {
        let log = match fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            other => other?,
        };
        let mut entries = Vec::new();
        let mut positions = HashMap::new();
        // The last line may be half written.
        for line in log.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            let stage: Value = serde_json::from_slice(line)?;
            match positions.entry(text(&stage["auditID"])) {
                Entry::Occupied(position) => entries[*position.get()] = entry(&stage),
                Entry::Vacant(position) => {
                    position.insert(entries.len());
                    entries.push(entry(&stage));
                }
            }
        }
        Ok(entries)
    }
}

fn entry(stage: &Value) -> AuditEntry {
    let object = &stage["objectRef"];
    let code = stage["responseStatus"]["code"].as_u64();
    AuditEntry {
        user: text(&stage["user"]["username"]),
        verb: text(&stage["verb"]),
        resource: text(&object["resource"]),
        subresource: text(&object["subresource"]),
        namespace: text(&object["namespace"]),
        name: text(&object["name"]),
        code: code.and_then(|code| code.try_into().ok()).unwrap_or_default(),
        dry_run: text(&stage["requestURI"]).contains("dryRun=All"),
        uri: text(&stage["requestURI"]),
        span: ["requestReceivedTimestamp", "stageTimestamp"]
            .map(|at| text(&stage[at]).parse().unwrap_or_default()),
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
