//! Objects that select the pods. Each kind is one file that says where its selectors are; finding
//! the affected ones ([`survey`]) and editing them ([`steps`]) is the same for all.

mod disruption_budget;
mod network_policy;
mod pod_monitor;
mod service;
mod steps;
mod survey;

use serde_json::{Value, json};

pub use steps::{bridge, bridge_write, guard_bridge, keep_bridged, recheck, release, restore};
pub use survey::survey;

use super::context::Context;
use super::snapshot::Edit;
use crate::api::{DependentAction, DependentPolicy, Reason, keys};
use crate::labels::{Form, Selector};
use crate::object::{Kind, Object};

pub const KINDS: [DependentKind; 4] =
    [service::KIND, disruption_budget::KIND, pod_monitor::KIND, network_policy::KIND];

pub struct DependentKind {
    pub kind: Kind,
    form: Form,
    /// Its field in `spec.dependentPolicy`.
    policy_field: &'static str,
    policy: fn(&DependentPolicy) -> DependentAction,
    blocked: Reason,
    /// Whether one in another namespace can select our pods.
    crosses_namespaces: bool,
    /// Its selectors that apply to pods in the given Namespace.
    sites: fn(&Object, &Object) -> Vec<Site>,
}

/// One selector field of a dependent.
pub struct Site {
    pointer: String,
    selector: Selector,
    /// Selectors that do the same job, so that a pod matching any of them loses nothing.
    alternatives: Vec<Selector>,
    /// It also applies to pods in other namespaces, which an edit would affect.
    shared: bool,
}

impl Site {
    fn at(object: &Object, pointer: &str, form: Form) -> Option<Self> {
        let selector = match form {
            Form::Full => Selector::read(object.at(pointer))?,
            Form::Map => {
                Selector::read(&json!({"matchLabels": object.at(pointer)})).filter(|s| !s.is_empty())?
            }
        };
        Some(Self { pointer: pointer.into(), selector, alternatives: Vec::new(), shared: false })
    }
}

/// The selectors by which an object picks pods of its own namespace, each with its JSON pointer.
pub fn local_selectors(object: &Object) -> Vec<(String, Selector)> {
    let mut namespace = Object::named(Kind::Namespace, object.namespace());
    namespace.set_label(network_policy::NAMESPACE_NAME, Some(object.namespace()));
    let sites = DependentKind::of(object.kind).map(|kind| (kind.sites)(object, &namespace));
    sites.into_iter().flatten().map(|site| (site.pointer, site.selector)).collect()
}

/// Our edits of this object.
fn edits_of<'a>(cx: &Context<'a>, object: &Object) -> Vec<&'a Edit> {
    let known = cx.snapshot.dependents.iter().filter(|d| d.identity.uid == object.uid());
    known.flat_map(|d| &d.edits).collect()
}

/// The site's selector without the term that we put there. A user may select by hash too.
fn unbridged(cx: &Context, object: &Object, site: &Site) -> Selector {
    let has_hash = |selector: &Selector| selector.match_labels.contains_key(keys::POD_TEMPLATE_HASH);
    let added = |e: &&Edit| e.pointer == site.pointer && has_hash(&e.interim) && !has_hash(&e.original);
    let mut theirs = site.selector.clone();
    theirs.match_labels.retain(|key, value| key != keys::BRIDGE || value != cx.token);
    if edits_of(cx, object).iter().any(added) {
        theirs.match_labels.remove(keys::POD_TEMPLATE_HASH);
    }
    theirs
}

impl DependentKind {
    fn of(kind: Kind) -> Option<&'static Self> {
        KINDS.iter().find(|dependent| dependent.kind == kind)
    }

    fn written(&self, selector: &Selector) -> Value {
        match self.form {
            Form::Map => json!(selector.match_labels),
            Form::Full => json!(selector),
        }
    }
}
