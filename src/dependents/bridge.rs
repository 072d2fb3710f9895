//! The bridge. A Service can't select "old labels or new labels", so for the length of a change the
//! dependents select a label that all the pods have throughout. This moves them onto it, and off it on
//! either side.

use serde_json::Value;

use super::edits::{Dependent, Edit};
use super::evidence;
use super::kinds::{DependentKind, Site, site_at, sites};
use super::pin::{Carrier, Pin};
use crate::api::keys;
use crate::engine::{Progress, View, Write, together};
use crate::labels::Selector;
use crate::object::{Kind, Object, RESOURCE_VERSION, SELECTOR, json};

#[derive(Clone, Copy)]
pub struct Bridge<'a> {
    pub view: &'a View,
    pub namespace: &'a str,
    pub token: &'a str,
    /// The pods' `pod-template-hash`, if that is the label. Otherwise we add one.
    pub hash: Option<&'a str>,
    /// Those that are on it, or are to be.
    pub dependents: &'a [Dependent],
    /// Whether the user's manifests for the dependents may follow in the same apply.
    pub manifests_follow: bool,
}

impl<'a> Bridge<'a> {
    /// The key and value that the dependents select.
    pub fn term(&self) -> (&'static str, &'a str) {
        self.hash.map_or((keys::BRIDGE, self.token), |hash| (keys::POD_TEMPLATE_HASH, hash))
    }

    fn edits_of(&self, object: &Object) -> Vec<&'a Edit> {
        let known = self.dependents.iter().filter(|d| d.is(object) && object.namespace() == self.namespace);
        known.flat_map(|d| &d.edits).collect()
    }

    fn edited(&self) -> Progress<Vec<&'a Object>> {
        let edited = self.dependents.iter().filter(|d| !d.edits.is_empty());
        let found = together(edited.map(|d| self.view.get(d.identity.kind, &d.identity.name)))?;
        let mut found = Vec::from_iter(found.into_iter().flatten());
        // A Service that was pinned meanwhile has left the bridge for a term of its own.
        found.retain(|object| {
            let is_carried =
                |pin: Pin| pin.sites(object).iter().all(|site| site.entry.carrier == Carrier::Own);
            object.kind != Kind::Service || Pin::of(object).is_none_or(is_carried)
        });
        Ok(found)
    }

    /// The site's selector without the term that we put there. A user may select by hash too.
    pub(super) fn without_term(&self, object: &Object, site: &Site) -> Selector {
        let has_hash = |selector: &Selector| selector.match_labels.contains_key(keys::POD_TEMPLATE_HASH);
        let added = |e: &&Edit| e.pointer == site.pointer && has_hash(&e.interim) && !has_hash(&e.original);
        let mut theirs = site.selector.clone();
        theirs.match_labels.retain(|key, value| key != keys::BRIDGE || value != self.token);
        if self.edits_of(object).iter().any(added) {
            theirs.match_labels.remove(keys::POD_TEMPLATE_HASH);
        }
        theirs
    }

    /// What the site gets when it leaves the bridge, unless the user has rewritten it. They may also have reordered a
    /// list, or patched in terms that no webhook saw.
    pub(super) fn way_off(
        &self,
        object: &Object,
        site: &Site,
        destination: fn(&Edit) -> &Selector,
    ) -> Option<(&Edit, Selector)> {
        let theirs = self.without_term(object, site);
        let is_known = |e: &Edit| {
            is_same(&e.interim, &site.selector) || e.pointer == site.pointer && is_same(&e.original, &theirs)
        };
        let candidates =
            self.edits_of(object).into_iter().filter(|edit| theirs != site.selector || is_known(edit));
        let edit = candidates.max_by_key(|e| (is_known(e), e.pointer == site.pointer))?;
        Some((
            edit,
            if is_known(edit) { destination(edit).clone() } else { theirs.completed_by(destination(edit)) },
        ))
    }

    /// The writes that put these on the bridge. A Service's marker goes in the same write as its
    /// selector, so the slices can vouch for both.
    pub fn entries(&self, dependents: &[Dependent]) -> Progress<Vec<Write>> {
        self.moves(dependents, |edit| &edit.interim)
    }

    /// One write for each selector that the dependents are to have, for a dry run.
    pub fn rehearsal(&self, dependents: &[Dependent]) -> Progress<Vec<Write>> {
        let writes = [self.entries(dependents)?, self.moves(dependents, |edit| &edit.last)?];
        Ok(writes.into_iter().flatten().map(Write::unguarded).collect())
    }

    fn moves(&self, dependents: &[Dependent], destination: fn(&Edit) -> &Selector) -> Progress<Vec<Write>> {
        let mut writes = Vec::new();
        for dependent in dependents {
            let Some(object) = self.view.find(&dependent.identity)? else { continue };
            let marker = format!("{}-{}", self.token, object.text(RESOURCE_VERSION));
            writes.extend(Write::edit(object, |object| {
                if object.kind == Kind::Service {
                    object.set_label(keys::MARKER, Some(&marker));
                }
                for edit in &dependent.edits {
                    if let Some(site) = site_at(object, &edit.pointer) {
                        Pin::write_through(object, &site, destination(edit));
                    }
                }
            }));
        }
        Ok(writes)
    }

    /// Whether each selector is still as we wrote it.
    pub fn is_intact(&self) -> Progress<bool> {
        Ok(self.edited()?.into_iter().all(|object| {
            let site = |edit: &Edit| site_at(object, &edit.pointer);
            let stands = |edit: &Edit| site(edit).is_some_and(|site| is_same(&site.selector, &edit.interim));
            self.edits_of(object).into_iter().all(stands)
        }))
    }

    pub fn until_services_seen(&self) -> Progress {
        let mut services =
            self.edited()?.into_iter().filter(|o| o.kind == Kind::Service && !o.at(SELECTOR).is_null());
        services.try_for_each(|service| evidence::until_service_seen(self.view, service))
    }

    /// Slices that have yet to get a Service's marker look like those that have lost it again.
    pub fn until_markers_seen(&self) -> Progress {
        let mut marked = self.edited()?.into_iter().filter(|one| one.label(keys::MARKER).is_some());
        marked.try_for_each(|service| super::pin::until_selector_seen(self.view, service))
    }

    /// The writes that take the dependents off it. A selector that the user has rewritten stays theirs,
    /// unless they only put the original back.
    pub fn exits(&self, destination: fn(&Edit) -> &Selector) -> Progress<Vec<Write>> {
        let namespace = self.view.namespace(self.namespace)?;
        let mut writes = Vec::new();
        for live in self.edited()? {
            let Some(kind) = DependentKind::of(live.kind) else { continue };
            writes.extend(Write::edit(live, |object| {
                for site in sites(live, &kind.rule, namespace) {
                    let Some((edit, selector)) = self.way_off(live, &site, destination) else { continue };
                    Pin::write_through(object, &site, &selector);
                    if self.manifests_follow && selector != edit.original && site.tag.is_none() {
                        record_as_applied(object, &site.pointer);
                    }
                }
                if Pin::of(object).is_none() {
                    object.set_label(keys::MARKER, None);
                }
            }));
        }
        Ok(writes)
    }
}

/// A tagged selector is stored in another spelling.
fn is_same(one: &Selector, other: &Selector) -> bool {
    one.as_labels() == other.as_labels()
}

/// kubectl removes only the keys that it believes it wrote. With this, the manifest that follows
/// the workload's in the same apply replaces our translation whole.
fn record_as_applied(object: &mut Object, pointer: &str) {
    if let Some(mut applied) =
        object.annotation(keys::LAST_APPLIED).and_then(|text| text.parse::<Value>().ok())
    {
        json::set(&mut applied, pointer, object.at(pointer).clone());
        object.set_annotation(keys::LAST_APPLIED, Some(&format!("{applied}\n")));
    }
}
