//! What a mirror has to catch up with.

use std::collections::BTreeSet;

use super::contents::Head;
use super::{Mirrors, places};
use crate::engine::cluster::Failure;
use crate::engine::request::Answer;
use crate::engine::write::{Action, Write};
use crate::object::{Kind, RESOURCE_VERSION};

/// Versions are in order only within one kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Debt {
    /// Every change up to this version.
    Version(u64),
    /// The object that had this version has changed or gone since.
    After(u64),
}

impl Debt {
    /// `None` if the answer doesn't tell what has become of the object.
    fn of(write: &Write, answer: Result<&str, &Failure>) -> Option<Self> {
        let guard =
            write.at(RESOURCE_VERSION).as_str().or(write.at("/preconditions/resourceVersion").as_str());
        let past_its_guard = || guard?.parse().ok().map(Debt::After);
        let head = match answer {
            Ok(text) => serde_json::from_str::<Head>(text).ok()?.metadata,
            Err(Failure::Stale(_)) => return past_its_guard(),
            Err(Failure::Refused(_)) => return Some(Debt::Version(0)),
            Err(Failure::Unavailable(_)) => return None,
        };
        // A deletion is answered with a Status, or with the object at a version that may be its last but one.
        let is_gone = match head.deletion_timestamp {
            Some(_) => head.finalizers.is_empty() && write.kind != Kind::Pod,
            None => matches!(write.action, Action::Delete(_)),
        };
        let version = head.resource_version.parse().ok();
        version.map(if is_gone { Debt::After } else { Debt::Version }).or_else(past_its_guard)
    }

    /// What a mirror that gave the first answer lacks, now that the API server has given the second.
    pub(in crate::engine) fn between(old: &Answer, new: &Answer) -> Vec<Self> {
        let new = BTreeSet::from_iter(new.versions());
        let outdated = old.versions().filter(|version| !new.contains(version)).map(Debt::After);
        outdated.chain(new.last().copied().map(Debt::Version)).collect()
    }
}

/// A write on its way. If it is dropped unanswered, it may have landed all the same.
pub struct Sending<'a> {
    mirrors: &'a Mirrors,
    namespace: &'a str,
    write: &'a Write,
    debt: Option<Debt>,
}

impl Mirrors {
    pub(in crate::engine::cluster) fn expect<'a>(
        &'a self,
        namespace: &'a str,
        write: &'a Write,
    ) -> Sending<'a> {
        Sending { mirrors: self, namespace, write, debt: None }
    }
}

impl Sending<'_> {
    pub fn settle(mut self, answer: &Result<String, Failure>) {
        self.debt = Debt::of(self.write, answer.as_deref());
    }
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        match self.debt.take() {
            Some(debt) => self.mirrors.charge(self.namespace, self.write.kind, debt),
            None => self.mirrors.discard(|place| places(self.namespace, self.write.kind).contains(place)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::memory::object;
    use crate::engine::{Propagation, Refusal};

    #[test]
    fn each_answer_to_a_write_says_what_a_mirror_has_to_show() {
        let web = object(Kind::Service, "web", "", json!({}));
        let edit = Write::edit(&web, |web| web.set_label("a", Some("b"))).unwrap();
        let (delete, create) = (Write::delete(&web, Propagation::Background), Write::create(web.fresh()));
        let stored = |metadata| Ok(json!({"metadata": metadata}).to_string());
        let stale = || Err(Failure::Stale(Refusal { code: 409, message: String::new() }));
        let past = |version| Some(Debt::After(version));
        let deleting =
            |finalizers| json!({"resourceVersion": "1", "deletionTimestamp": "x", "finalizers": finalizers});
        for (write, answer, debt) in [
            (&edit, stored(json!({"resourceVersion": "7"})), Some(Debt::Version(7))),
            (&edit, stored(deleting(json!(["theirs"]))), Some(Debt::Version(1))),
            (&edit, stored(deleting(json!([]))), past(1)),
            (&edit, stale(), past(1)),
            (&edit.clone().unguarded(), stale(), None),
            (&edit, Err(Failure::Unavailable(String::new())), None),
            (&create, stale(), None),
            (&delete, stored(json!({})), past(1)),
            (&delete, stored(json!({"resourceVersion": "7"})), past(7)),
            (&delete.clone().unguarded(), stored(json!({})), None),
        ] {
            assert_eq!(Debt::of(write, answer.as_deref()), debt, "{write}: {answer:?}");
        }
    }
}
