//! A cluster in memory, for table tests of steps. It has no controllers: it answers queries from a
//! list of objects, and a test looks at where the step then halts.

use std::cell::Cell;

use serde_json::{Value, json};

use super::halt::{Halt, Progress};
use super::offline::{Offline, answering};
use super::request::{Answer, Query, Refusal};
use super::view::View;
use super::write::{Action, Write};
use crate::labels::parse;
use crate::object::{Kind, Object};

/// In the namespace `shop`, with `<kind>/<name>` as its UID. `rest` is merged over it.
pub fn object(kind: Kind, name: &str, labels: &str, rest: Value) -> Object {
    let uid = format!("{kind}/{name}");
    let mut json = json!({"metadata": {
        "name": name, "namespace": "shop", "uid": uid, "resourceVersion": "1", "labels": parse(labels),
    }});
    json_patch::merge(&mut json, &rest);
    Object::new(kind, json)
}

impl Object {
    /// With that object as its controller.
    pub fn under(mut self, kind: Kind, name: &str) -> Self {
        self.set_owners(vec![object(kind, name, "", json!({})).as_controller()]);
        self
    }

    pub fn with(mut self, patch: Value) -> Self {
        json_patch::merge(self.json_mut(), &patch);
        self
    }
}

impl Write {
    pub fn created(self) -> Option<Object> {
        let Action::Create(json) = self.action else { return None };
        Some(Object::new(self.kind, Value::clone(&json)))
    }
}

#[derive(Clone)]
pub struct Memory {
    pub offline: Offline,
    /// Reads, and dry runs of writes, that are described so get a 403.
    pub refuses: Vec<&'static str>,
    /// Merged over each object that a dry run creates.
    pub mutation: Value,
}

impl Memory {
    pub fn of(objects: impl IntoIterator<Item = Object>) -> Self {
        let namespace = object(Kind::Namespace, "shop", "kubernetes.io/metadata.name=shop", json!({}));
        let offline = Offline { namespace: "shop".into(), objects: vec![namespace], ..Offline::default() };
        Self { offline, refuses: Vec::new(), mutation: json!({}) }.and(objects)
    }

    /// With these too, each in place of one of its kind and name.
    pub fn and(mut self, objects: impl IntoIterator<Item = Object>) -> Self {
        for new in objects {
            self = self.without(new.kind, new.name());
            self.offline.objects.push(new);
        }
        self
    }

    pub fn without(mut self, kind: Kind, name: &str) -> Self {
        self.offline.objects.retain(|old| (old.kind, old.name()) != (kind, name));
        self
    }

    pub fn get(&self, kind: Kind, name: &str) -> Object {
        self.offline.objects.iter().find(|o| (o.kind, o.name()) == (kind, name)).unwrap().clone()
    }

    fn answer(&self, query: &Query) -> Answer {
        let described = if let Query::DryRun(write) = query { write.to_string() } else { query.to_string() };
        match query {
            _ if self.refuses.contains(&described.as_str()) => {
                Answer::Refused(Refusal { code: 403, message: "denied".into() })
            }
            Query::DryRun(write) => {
                Answer::Accepted(write.clone().created().map(|object| object.with(self.mutation.clone())))
            }
            _ => self.offline.answer(query),
        }
    }

    pub fn view_of(&self, queries: &[Query]) -> View {
        let mut view = View::default();
        queries.iter().for_each(|query| view.insert(query.clone(), self.answer(query)));
        view
    }

    /// What the step comes to once it has read all that it wants.
    pub fn run<T, N>(&self, step: impl Fn(&View) -> Result<T, Halt<N>>) -> Result<T, Halt<N>> {
        answering(|query| self.answer(query), step)
    }

    /// The same, where the cluster turns into `later` after this many reads.
    pub fn overtaken<T>(
        &self,
        reads: usize,
        later: &Self,
        step: impl Fn(&View) -> Progress<T>,
    ) -> Progress<T> {
        let made = Cell::new(0);
        let now = || if made.replace(made.get() + 1) < reads { self } else { later };
        answering(|query| now().answer(query), step)
    }

    /// The same in a few words: `done`, the writes, `record ...`, `wait for ...` or a blocker's reason.
    pub fn outcome<T, N: std::fmt::Display>(&self, step: impl Fn(&View) -> Result<T, Halt<N>>) -> String {
        match self.run(step) {
            Ok(_) => "done".into(),
            Err(Halt::Write(batch, then)) => {
                let writes = batch.writes.iter().map(ToString::to_string);
                Vec::from_iter(writes.chain(then.map(|note| format!("then {note}")))).join(", ")
            }
            Err(Halt::Record(note)) => format!("record {note}"),
            Err(Halt::Wait(what)) => format!("wait for {what}"),
            Err(Halt::Sleep(_, time)) => format!("sleep {time:?}"),
            Err(Halt::Block(blocker)) => blocker.reason.as_str().into(),
            Err(Halt::Read(_) | Halt::Confirm) => unreachable!(),
        }
    }

    /// The objects as the step's next batch of patches and creations would leave them.
    pub fn patched<T, N>(&self, step: impl Fn(&View) -> Result<T, Halt<N>>) -> Self {
        let Err(Halt::Write(batch, _)) = self.run(step) else {
            return self.clone();
        };
        self.clone().and(batch.writes.into_iter().map(|write| match write.action {
            Action::Merge(patch) | Action::StrategicMerge(patch) => {
                self.get(write.kind, &write.name).with(patch)
            }
            Action::Create(json) => object(write.kind, &write.name, "", Value::clone(&json)),
            other => panic!("neither a patch nor a creation: {other:?}"),
        }))
    }
}
