//! The objects of one mirror.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Debt;
use crate::engine::cluster::observe::{lean, outline};
use crate::engine::request::{Answer, Query, Stamp};
use crate::labels::Labels;
use crate::object::{Kind, Loan, Object, Pod, Pool};

#[derive(Deserialize)]
pub struct Head {
    pub metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    namespace: String,
    name: String,
    pub resource_version: String,
    labels: Labels,
    pub deletion_timestamp: Option<String>,
    pub finalizers: Vec<String>,
}

/// As a JSON tree an object takes ten times its text, so it is one only while a view has it.
pub struct Entry {
    /// Its namespace and its name.
    key: (String, String),
    version: u64,
    labels: Labels,
    bytes: usize,
    body: Body,
}

enum Body {
    Pod(Box<Pod>),
    Text { text: Box<str>, whole: Loan, outline: Loan },
}

impl Entry {
    /// `None` if it can't be read, or its version is no number.
    pub fn parse(kind: Kind, text: &str) -> Option<Self> {
        let Metadata { namespace, name, resource_version, labels, .. } =
            serde_json::from_str::<Head>(text).ok()?.metadata;
        let body = match kind {
            Kind::Pod => Body::Pod(serde_json::from_str(text).ok()?),
            _ => Body::Text { text: text.into(), whole: Loan::default(), outline: Loan::default() },
        };
        Some(Self {
            key: (namespace, name),
            version: resource_version.parse().ok()?,
            labels,
            bytes: text.len(),
            body,
        })
    }

    fn pod(&self) -> Option<Pod> {
        if let Body::Pod(pod) = &self.body { Some(Pod::clone(pod)) } else { None }
    }

    fn object(&self, query: &Query, pool: &Pool) -> Option<Object> {
        let (Body::Text { text, whole, outline: outlined }, kind) = (&self.body, query.kind()?) else {
            return None;
        };
        // What a confirmation reads, and the mirror that takes over from this one, have equal objects.
        let share = |object| pool.share(object);
        match query {
            Query::Get(Kind::SelectorMigration, _) => Object::parse(kind, text).ok(),
            Query::Outlines(_) | Query::OutlinesEverywhere(_) => {
                outlined.get_or(kind, || outline(kind, text).ok().map(share))
            }
            _ => whole.get_or(kind, || Object::parse(kind, text).ok().map(lean).map(share)),
        }
    }
}

#[derive(Default)]
pub struct Contents {
    entries: BTreeMap<(String, String), Entry>,
    /// Of the latest change that it has.
    pub version: u64,
    /// Of the objects as the API server sends them.
    pub bytes: usize,
}

impl Contents {
    pub fn put(&mut self, entry: Entry) {
        self.remove(&entry);
        self.bytes += entry.bytes;
        self.entries.insert(entry.key.clone(), entry);
    }

    pub fn remove(&mut self, entry: &Entry) {
        self.version = self.version.max(entry.version);
        self.bytes -= self.entries.remove(&entry.key).map_or(0, |earlier| earlier.bytes);
    }

    pub fn shows(&self, debt: &Debt) -> bool {
        match debt {
            Debt::Version(version) => self.version >= *version,
            Debt::After(version) => {
                self.version >= *version && self.entries.values().all(|entry| entry.version != *version)
            }
        }
    }

    fn asked_for<'a>(&'a self, query: &'a Query) -> impl Iterator<Item = &'a Entry> {
        self.entries.values().filter(move |entry| match query {
            Query::Get(_, name) => entry.key.1 == *name,
            Query::List(_, selector) | Query::Pods(selector) => selector.matches(&entry.labels),
            Query::PodsWithAffinity => matches!(&entry.body, Body::Pod(pod) if pod.affinity.is_some()),
            _ => true,
        })
    }

    pub fn stamp(&self, query: &Query) -> Stamp {
        self.asked_for(query).map(|entry| entry.version).collect()
    }

    /// `None` if one of the objects can't be read.
    pub fn answer(&self, query: &Query, pool: &Pool) -> Option<Answer> {
        let entries = self.asked_for(query);
        Some(match query {
            Query::Pods(_) | Query::PodsWithAffinity => {
                Answer::Pods(entries.map(Entry::pod).collect::<Option<_>>()?)
            }
            _ => Answer::Objects(entries.map(|entry| entry.object(query, pool)).collect::<Option<_>>()?),
        })
    }
}
