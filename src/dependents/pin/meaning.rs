//! What a user means by a write to a selector that we have changed. A patch lands on our terms, not on theirs.

use super::entry::{Carrier, Clock, Entry, Writer};
use super::state::Pinned;
use crate::api::keys;
use crate::dependents::kinds::site_at;
use crate::labels::Selector;
use crate::object::{Object, managed_fields};

/// The selector in the manifest that kubectl says it applied.
pub(super) fn applied(object: &Object, pointer: &str) -> Option<Selector> {
    let manifest = object.annotation(keys::LAST_APPLIED)?.parse().ok()?;
    Some(site_at(&Object::verbatim(object.kind, manifest), pointer)?.selector)
}

impl Writer {
    fn is_helm(&self) -> bool {
        self.program.starts_with("helm")
    }

    /// For terms that a patch has put beside ours. `hidden` is what they would have landed on without us. Helm
    /// sends every term that it misses.
    pub(super) fn means(&self, terms: &Selector, had: &Selector, hidden: &Selector) -> Selector {
        if terms == had || self.is_helm() { terms.clone() } else { terms.completed_by(hidden) }
    }

    /// Whether a write that leaves a pinned selector as it is takes the wish back. It may have removed terms that
    /// aren't there, or set those that a plain map has kept.
    pub(super) fn reverts(&self, pinned: &Pinned, is_idle: bool) -> bool {
        let Entry { had, writer, term, .. } = pinned.entry;
        let only_adds = pinned.entry.wish().is_some_and(|wish| wish.narrows(had));
        let shows_old_terms = !term.is_empty() && pinned.selector == *had;
        let sends_all = !self.program.starts_with("kubectl-");
        is_idle && had.is_empty()
            || self.program == writer.program
                && (is_idle && only_adds || shows_old_terms && (is_idle || sends_all))
    }
}

impl Entry {
    /// Helm 3 sends nothing to go back to a map's old terms unless it has a key to remove.
    pub(super) fn can_rest(&self) -> bool {
        let has_new_key = self.wish().is_some_and(|wish| self.had.completed_by(wish) != self.had);
        self.carrier != Carrier::Own && (self.term.is_empty() || has_new_key || !self.writer.is_helm())
    }

    /// The wish in terms that a patch has put beside ours.
    pub(super) fn patched(&self, terms: &Selector, writer: &Writer, clock: Clock) -> Selector {
        let lasts = |key: &String| self.members.iter().all(|member| member.keys().any(|other| other == key));
        let hidden = self.wish().cloned().unwrap_or_else(|| self.had.only(lasts));
        // A client that looked just before we hid them leaves out the terms that don't change.
        let unchanged = hidden.only(|key| self.had.match_labels.get(key) == hidden.match_labels.get(key));
        let has_crossed =
            clock.now.as_second() <= self.since.saturating_add(1) && terms.completed_by(&unchanged) == hidden;
        if has_crossed && self.wish().is_some() { hidden } else { writer.means(terms, &self.had, &hidden) }
    }
}

/// The wish in a patch that the webhook did not see.
pub(super) fn merged_unseen(dependent: &Object, pinned: &Pinned, clock: Clock) -> Option<(Selector, Writer)> {
    let (terms, entry) = (pinned.merged.as_ref()?, pinned.entry);
    let managers = ["", "/matchLabels"]
        .map(|part| managed_fields::managers(dependent, &(pinned.site.pointer.clone() + part)));
    let program = managers.concat().into_iter().rfind(|manager| *manager != managed_fields::MANAGER);
    let writer = Writer { user: String::new(), program: program.unwrap_or_default().into() };
    let manifest = applied(dependent, &pinned.site.pointer).filter(|manifest| manifest.narrows(terms));
    Some((manifest.unwrap_or_else(|| entry.patched(terms, &writer, clock)), writer))
}
