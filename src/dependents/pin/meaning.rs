//! What a user means by a write to a selector that we have changed. A patch lands on our terms, not on theirs.

use super::entry::{Carrier, Clock, Entry, Goal, Writer};
use super::state::Pinned;
use crate::api::keys;
use crate::dependents::kinds::site_at;
use crate::labels::Selector;
use crate::object::{Kind, Object, managed_fields};

/// The selector in the manifest that kubectl says it applied, unless that is a copy of the pinned object.
pub(super) fn applied(object: &Object, pointer: &str) -> Option<Selector> {
    let manifest = Object::verbatim(object.kind, object.annotation(keys::LAST_APPLIED)?.parse().ok()?);
    site_at(&manifest, pointer).filter(|_| manifest.annotation(keys::PIN).is_none()).map(|site| site.selector)
}

/// An apply removes the terms that the last one had and it lacks. It misses those that a migration has recorded as
/// applied while the request was on its way.
pub(super) fn without_dropped_terms(
    sent: &Selector,
    last: Option<Selector>,
    manifest: Option<&Selector>,
) -> Selector {
    sent.only(|key| {
        last.iter().zip(manifest).all(|(last, manifest)| manifest.has_key(key) || !last.has_key(key))
    })
}

fn unchanged(had: &Selector, hidden: &Selector) -> Selector {
    hidden.only(|key| had.match_labels.get(key) == hidden.match_labels.get(key))
}

impl Writer {
    fn is_helm(&self) -> bool {
        self.program.starts_with("helm")
    }

    /// For terms that a patch has put beside ours. `hidden` is what they would have landed on without us. Helm sends
    /// every term that it misses, unless it sends only those that its chart `changes`.
    pub(super) fn means(
        &self,
        changes: bool,
        terms: &Selector,
        had: &Selector,
        hidden: &Selector,
    ) -> Selector {
        match (terms == had, self.is_helm(), changes) {
            (true, ..) | (_, true, false) => terms.clone(),
            (_, true, true) => terms.completed_by(&unchanged(had, hidden)),
            _ => terms.completed_by(hidden),
        }
    }

    /// Whether a write that leaves a pinned selector as it is takes the wish back. It may have removed terms that
    /// aren't there, or set those that a plain map has kept.
    pub(super) fn reverts(&self, pinned: &Pinned, is_idle: bool) -> bool {
        let Entry { had, writer, term, .. } = pinned.entry;
        let only_adds = pinned.entry.wish().is_some_and(|wish| wish.narrows(had));
        let shows_old_terms = !term.is_empty() && pinned.selector == *had;
        let sends_all = !self.program.starts_with("kubectl-");
        // Different operators may have one manager's name, whereas anybody may roll a Helm release back.
        let is_the_same = self.program == writer.program
            && (self.is_helm() || [&self.user, ""].contains(&writer.user.as_str()));
        is_idle && had.is_empty()
            || is_the_same && (is_idle && only_adds || shows_old_terms && (is_idle || sends_all))
    }
}

impl Entry {
    /// Most clients would send nothing to go back to a map's old terms. kubectl does, and Helm with a key to remove.
    pub(super) fn can_rest(&self) -> bool {
        let has_new_key = self.wish().is_some_and(|wish| self.had.completed_by(wish) != self.had);
        let would_revert = self.writer.program.starts_with("kubectl") || self.writer.is_helm() && has_new_key;
        self.carrier != Carrier::Own && (self.term.is_empty() || would_revert)
    }

    /// Whether Helm may have looked just before we hid the terms, and so has left out those that don't change.
    pub(super) fn is_crossed_by(&self, terms: &Selector, writer: &Writer, clock: Clock) -> bool {
        writer.is_helm()
            && clock.now.as_second() <= self.since.saturating_add(1)
            && unchanged(&self.had, terms).is_empty()
            && self.wish().is_some_and(|wish| *writer != self.writer || wish.narrows(terms))
    }

    /// The wish in terms that a patch has put beside ours.
    pub(super) fn patched(&self, kind: Kind, terms: &Selector, writer: &Writer, clock: Clock) -> Selector {
        // A patch can't be seen to remove a hidden term. One that names the pods' new labels has meant to.
        let lasting = self.had.only(|key| self.members.iter().all(|member| member.has_key(key)));
        let renames = self.members.iter().any(|m| terms.completed_by(&lasting).matches(&m.match_labels));
        // Without us a plan's selector would not be there yet, but Helm is about to send it.
        let wish = self.wish().filter(|_| writer.is_helm() || !matches!(self.goal, Goal::Planned(_)));
        let hidden = wish.unwrap_or(if renames { &lasting } else { &self.had });
        writer.means(kind.is_optional() || self.is_crossed_by(terms, writer, clock), terms, &self.had, hidden)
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
    Some((manifest.unwrap_or_else(|| entry.patched(dependent.kind, terms, &writer, clock)), writer))
}
