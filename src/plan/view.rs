//! What one pass has read from the API server. Nothing in it comes from a cache, and it is
//! dropped after every write.

use std::collections::HashMap;

use super::{Blocker, Halt, Progress, Write};
use crate::api::Reason;
use crate::labels::Selector;
use crate::object::{Kind, Object, Pod};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    Get(Kind, String),
    List(Kind, Selector),
    /// Every object of a kind in the namespace, cut down to its identity, owners and selectors.
    Outlines(Kind),
    /// The same across all namespaces.
    OutlinesEverywhere(Kind),
    Pods(Selector),
    DryRun(Write),
}

#[derive(Debug)]
pub enum Answer {
    /// Empty too if the kind is not installed.
    Objects(Vec<Object>),
    Pods(Vec<Pod>),
    Accepted,
    Refused(Refusal),
}

/// The API server's final word on a request; trying again would not help.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

impl Refusal {
    pub fn blocker(&self, attempt: &str) -> Blocker {
        let (reason, cure) = if self.message.contains("exceeded quota") {
            (Reason::QuotaExceeded, "Raise that ResourceQuota")
        } else {
            (Reason::RequestRefused, "Allow it in the RBAC or admission policy that refused it")
        };
        reason.because(format!("the API server refuses to {attempt}: {}. {cure}.", self.message))
    }
}

#[derive(Debug, Default)]
pub struct View {
    answers: HashMap<Query, Answer>,
}

impl View {
    pub fn insert(&mut self, query: Query, answer: Answer) {
        self.answers.insert(query, answer);
    }

    /// Has several queries read at once, where the order of the reads doesn't matter.
    pub fn prefetch(&self, queries: impl IntoIterator<Item = Query>) -> Progress {
        let missing: Vec<_> = queries.into_iter().filter(|q| !self.answers.contains_key(q)).collect();
        if missing.is_empty() { Ok(()) } else { Err(Halt::Read(missing)) }
    }

    fn answer(&self, query: Query) -> Progress<&Answer> {
        self.answers.get(&query).ok_or_else(|| Halt::Read(vec![query]))
    }

    fn objects(&self, kind: Kind, query: Query) -> Progress<&[Object]> {
        match self.answer(query)? {
            Answer::Objects(objects) => Ok(objects),
            other => Err(unreadable(kind, other)),
        }
    }

    pub fn get(&self, kind: Kind, name: &str) -> Progress<Option<&Object>> {
        Ok(self.objects(kind, Query::Get(kind, name.into()))?.first())
    }

    /// `None` too if the name now belongs to another object.
    pub fn get_same(&self, kind: Kind, name: &str, uid: &str) -> Progress<Option<&Object>> {
        Ok(self.get(kind, name)?.filter(|object| object.uid() == uid))
    }

    pub fn list(&self, kind: Kind, selector: Selector) -> Progress<&[Object]> {
        self.objects(kind, Query::List(kind, selector))
    }

    pub fn outlines(&self, kind: Kind) -> Progress<&[Object]> {
        self.objects(kind, Query::Outlines(kind))
    }

    /// `None` if our rights don't reach that far.
    pub fn if_allowed(&self, query: Query) -> Progress<Option<&[Object]>> {
        Ok(match self.answer(query)? {
            Answer::Objects(objects) => Some(objects),
            _ => None,
        })
    }

    pub fn pods(&self, selector: Selector) -> Progress<&[Pod]> {
        match self.answer(Query::Pods(selector))? {
            Answer::Pods(pods) => Ok(pods),
            other => Err(unreadable(Kind::Pod, other)),
        }
    }

    /// Why the server would refuse this write, if it would.
    pub fn dry_run(&self, write: &Write) -> Progress<Option<&Refusal>> {
        Ok(match self.answer(Query::DryRun(write.clone()))? {
            Answer::Refused(refusal) => Some(refusal),
            _ => None,
        })
    }
}

fn unreadable(kind: Kind, answer: &Answer) -> Halt {
    match answer {
        Answer::Refused(refusal) => refusal.blocker(&format!("show {}", kind.plural())).into(),
        _ => Halt::Wait(format!("a usable list of {}", kind.plural())),
    }
}
