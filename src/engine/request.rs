//! What a step can ask of the API server without changing anything, and the answers.

use std::sync::Arc;

use super::directory::Directory;
use super::write::Write;
use crate::labels::Selector;
use crate::object::{Kind, Object, Pod};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    Get(Kind, String),
    List(Kind, Selector),
    /// Every object of a kind in the namespace, with nothing folded, to compare with a manifest.
    Unfolded(Kind),
    /// Every object of a kind in the namespace, cut down to its identity, owners, labels and selectors.
    Outlines(Kind),
    /// The same across all namespaces.
    OutlinesEverywhere(Kind),
    Pods(Selector),
    PodsEverywhere(Selector),
    /// Those whose affinity refers to other pods. The rest of a namespace takes no memory.
    PodsWithAffinity,
    Directory,
    DryRun(Write),
}

impl Query {
    /// The kind that it reads. A dry run and the directory read none.
    pub fn kind(&self) -> Option<Kind> {
        match self {
            Query::Get(kind, _)
            | Query::List(kind, _)
            | Query::Unfolded(kind)
            | Query::Outlines(kind)
            | Query::OutlinesEverywhere(kind) => Some(*kind),
            Query::Pods(_) | Query::PodsEverywhere(_) | Query::PodsWithAffinity => Some(Kind::Pod),
            Query::Directory | Query::DryRun(_) => None,
        }
    }
}

/// Completes "a request to ...".
impl std::fmt::Display for Query {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Query::Get(kind, name) => write!(f, "read {kind} {name}"),
            Query::DryRun(write) => write!(f, "{write} as a dry run"),
            Query::Directory => f.write_str("list the cluster's kinds"),
            list => write!(f, "list {}", list.kind().map_or("", Kind::plural)),
        }
    }
}

#[derive(Debug)]
pub enum Answer {
    /// Empty too if the kind is not installed.
    Objects(Vec<Object>),
    Pods(Vec<Pod>),
    Directory(Arc<Directory>),
    /// With the object as a creation would store it.
    Accepted(Option<Object>),
    Refused(Refusal),
}

impl Answer {
    pub fn versions(&self) -> Box<dyn Iterator<Item = u64> + '_> {
        match self {
            Answer::Objects(objects) => Box::new(objects.iter().map(Object::version)),
            Answer::Pods(pods) => Box::new(pods.iter().map(|pod| pod.version)),
            _ => Box::new(std::iter::empty()),
        }
    }

    pub fn stamp(&self) -> Stamp {
        self.versions().collect()
    }
}

/// Tells two answers to one query apart: an object that comes or changes has the highest version, and one that
/// goes lowers the count.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stamp {
    count: usize,
    latest: u64,
}

impl FromIterator<u64> for Stamp {
    fn from_iter<I: IntoIterator<Item = u64>>(versions: I) -> Self {
        let add =
            |Self { count, latest }, version: u64| Self { count: count + 1, latest: version.max(latest) };
        versions.into_iter().fold(Self::default(), add)
    }
}

pub struct Reading {
    pub query: Query,
    pub answer: Answer,
    /// It is from the API server, and not from a mirror.
    pub is_fresh: bool,
}

/// The API server's final word on a request; trying again would not help.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}
