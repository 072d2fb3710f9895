//! A list of objects in place of a cluster. It has no controllers, and accepts every dry run.

use std::sync::Arc;

use super::directory::Directory;
use super::halt::Halt;
use super::request::{Answer, Query};
use super::view::View;
use crate::labels::Selector;
use crate::object::{Object, Pod};

#[derive(Clone, Default)]
pub struct Offline {
    pub namespace: String,
    pub objects: Vec<Object>,
    pub directory: Arc<Directory>,
}

impl Offline {
    pub(super) fn answer(&self, query: &Query) -> Answer {
        let of_kind = self.objects.iter().filter(|o| Some(o.kind) == query.kind());
        let here = of_kind.clone().filter(|o| !o.kind.is_namespaced() || o.namespace() == self.namespace);
        let has =
            |selector: &Selector, object: &Object| selector.is_empty() || selector.matches(&object.labels());
        let pod = |object: &Object| serde_json::from_value(object.json().clone()).ok();
        match query {
            Query::Get(_, name) => Answer::Objects(here.filter(|o| o.name() == name).cloned().collect()),
            Query::List(_, selector) => Answer::Objects(here.filter(|o| has(selector, o)).cloned().collect()),
            Query::Outlines(_) | Query::Unfolded(_) => Answer::Objects(here.cloned().collect()),
            Query::OutlinesEverywhere(_) => Answer::Objects(of_kind.cloned().collect()),
            Query::Pods(selector) => {
                Answer::Pods(here.filter(|o| has(selector, o)).filter_map(pod).collect())
            }
            Query::PodsEverywhere(selector) => {
                Answer::Pods(of_kind.filter(|o| has(selector, o)).filter_map(pod).collect())
            }
            Query::PodsWithAffinity => {
                Answer::Pods(here.filter_map(pod).filter(|pod: &Pod| pod.affinity.is_some()).collect())
            }
            Query::Directory => Answer::Directory(self.directory.clone()),
            Query::DryRun(_) => Answer::Accepted(None),
        }
    }

    /// What the step comes to once it has read all that it wants.
    pub fn run<T, N>(&self, step: impl Fn(&View) -> Result<T, Halt<N>>) -> Result<T, Halt<N>> {
        answering(|query| self.answer(query), step)
    }
}

pub(super) fn answering<T, N>(
    answer: impl Fn(&Query) -> Answer,
    step: impl Fn(&View) -> Result<T, Halt<N>>,
) -> Result<T, Halt<N>> {
    let mut view = View::default();
    loop {
        match step(&view) {
            Err(Halt::Read(queries)) => {
                queries.into_iter().for_each(|query| view.insert(query.clone(), answer(&query)))
            }
            other => return other,
        }
    }
}
