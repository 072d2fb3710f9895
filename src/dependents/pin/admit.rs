//! A user's update of a dependent. It never waits for anything but the cluster's own caches.

use super::activity;
use super::join::Mover;
use super::record::Record;
use super::state::{Clock, Entry, Pin, Pinned, is_ours_or_a_hash, live, live_within};
use super::tend::label_pods;
use crate::api::keys;
use crate::dependents::evidence;
use crate::dependents::kinds::pairing::{Versioned, pairs};
use crate::dependents::kinds::{Site, local_sites, selector_of, site_at, write_selector};
use crate::engine::{Progress, View};
use crate::labels::{self, Form, Labels, Selector};
use crate::object::{Kind, Object, Pod, SELECTOR};

pub struct Update<'a> {
    pub old: &'a Object,
    pub new: &'a Object,
    pub user: &'a str,
    pub field_manager: &'a str,
    pub dry_run: bool,
    pub clock: Clock,
    pub temporary_labels: &'a Labels,
    /// The migrations that are running.
    pub movers: fn(&View) -> Progress<Vec<Mover>>,
}

impl Update<'_> {
    fn is_idle(&self) -> bool {
        let essence = |object: &Object| {
            let mut object = object.fresh();
            object.set_annotation(keys::LAST_APPLIED, None);
            object
        };
        essence(self.old) == essence(self.new)
    }
}

/// A site before or after the update.
struct Version<'a> {
    site: Site,
    pinned: Option<Pinned<'a>>,
    /// As its user has it.
    written: Selector,
}

impl Versioned for Version<'_> {
    fn site(&self) -> &Site {
        &self.site
    }

    fn written(&self) -> &Selector {
        &self.written
    }

    fn number(&self) -> Option<u32> {
        self.pinned.as_ref().map(|pinned| pinned.number)
    }
}

impl Version<'_> {
    fn in_force(&self) -> &Selector {
        self.pinned.as_ref().map_or(&self.site.selector, |pinned| &pinned.selector)
    }
}

fn versions<'a>(object: &Object, pin: &'a Pin) -> Vec<Version<'a>> {
    let version = |site: Site| {
        let pinned = pin.find(&site);
        let written = match &pinned {
            Some(pinned) => pinned.merged.as_ref().or(pinned.entry.wish.as_ref()).unwrap_or(&pinned.selector),
            None => &site.selector,
        };
        Version { written: written.clone(), site, pinned }
    };
    local_sites(object).into_iter().filter(|site| !site.shared).map(version).collect()
}

/// A label that the pods have from their first moment, keep through a migration, and share with no other.
fn exclusive_revision(view: &View, pods: &[&Pod], avoiding: [&Selector; 2]) -> Progress<Option<Selector>> {
    let shared = labels::common(pods.iter().map(|pod| &pod.labels));
    let mut hashes = [keys::POD_TEMPLATE_HASH, keys::REVISION_HASH].into_iter();
    let revision = hashes.find_map(|key| Some(Selector::label(key, shared.get(key)?)));
    // A selector that tells one pod of a revision from the next must not gain the next.
    let is_per_pod =
        |key: &String| is_ours_or_a_hash(key) || key.contains("pod-name") || key.contains("pod-index");
    let Some(revision) = revision.filter(|_| !avoiding.iter().flat_map(|s| s.keys()).any(is_per_pod)) else {
        return Ok(None);
    };
    Ok((live(view, &revision)?.len() == pods.len()).then_some(revision))
}

struct Admission<'a> {
    view: &'a View,
    update: &'a Update<'a>,
    record: Record,
    pin: Pin,
    object: Object,
}

impl Admission<'_> {
    /// The migrations of these pods that take them into the selector, or out of it.
    fn crossing(&self, pods: &[&Pod], selector: &Selector) -> Progress<Vec<Mover>> {
        let mut movers = (self.update.movers)(self.view)?;
        movers.retain(|mover| pods.iter().any(|pod| mover.has(&pod.labels)));
        let crosses = |mover: &Mover| {
            let staged =
                |labels| selector.only(|key| mover.stages().any(|l| l.contains_key(key))).matches(labels);
            mover.stages().any(staged) && !mover.stages().all(staged)
        };
        Ok(if movers.iter().any(crosses) { movers } else { Vec::new() })
    }

    /// A merge patch leaves a migration's term in among the user's.
    fn without_bridge(&self, had: &Selector, written: &Selector) -> Progress<Selector> {
        let mut theirs = written.clone();
        for Mover { bridge: (key, value), .. } in (self.update.movers)(self.view)? {
            if had.match_labels.get(&key) == Some(&value) && theirs.match_labels.get(&key) == Some(&value) {
                theirs.match_labels.remove(&key);
            }
        }
        Ok(theirs)
    }

    /// Whether it selects other pods that are ready, and not just the first of a release to get the new labels.
    fn is_switch(&self, site: &Site, written: &Selector) -> Progress<bool> {
        let mut pods = live_within(self.view, &site.within, written)?;
        pods.retain(|pod| pod.is_ready);
        Ok(!(pods.is_empty()
            || activity::is_being_given(self.view, self.object.kind, written, self.update.clock)?
                && activity::are_all_moved_in(self.view, written, &pods)?))
    }

    /// Whether the pods that the new selector loses look set to get its labels. Narrowing a selector and
    /// switching it to other pods both take effect at once.
    fn would_strand(&self, site: &Site, had: &Selector, pods: &[&Pod], written: &Selector) -> Progress<bool> {
        if !pods.iter().any(|pod| pod.controller().is_some() && !written.matches(&pod.labels)) {
            return Ok(false);
        }
        if !pods.iter().any(|pod| written.matches(&pod.labels)) {
            return Ok(!self.is_switch(site, written)?);
        }
        Ok(!written.narrows(had)
            || activity::is_being_given(self.view, self.object.kind, written, self.update.clock)?)
    }

    /// A pinned map that keeps its old terms can't show by itself whether a write has left them or put them back.
    fn meant_for_a_map(&self, old: &Version, new: &Version) -> Option<Selector> {
        let entry =
            old.pinned.as_ref().map(|pinned| pinned.entry).filter(|entry| !entry.pointer.is_empty())?;
        let [before, applied] =
            [self.update.old, self.update.new].map(|object| object.annotation(keys::LAST_APPLIED));
        if let Some(manifest) = applied.filter(|_| applied != before).and_then(|text| text.parse().ok()) {
            return Some(site_at(&Object::verbatim(self.object.kind, manifest), &new.site.pointer)?.selector);
        }
        let (term, wish) = (Selector::from(entry.term.clone()), entry.wish.as_ref()?);
        if term.keys().all(|key| key.starts_with(keys::PREFIX)) {
            None
        } else if new.site.selector == term {
            // Taken for a revert, it keeps its pods, and follows them if they move after all.
            let is_its_writer =
                entry.writer == self.update.user && entry.manager == self.update.field_manager;
            (is_its_writer && entry.members.first() == Some(&term)).then_some(term)
        } else {
            (new.site.selector == wish.completed_by(&term)).then(|| wish.clone())
        }
    }

    fn site(&mut self, old: &Version, new: &Version) -> Progress {
        let meant = self.meant_for_a_map(old, new);
        let (pointer, written, had) =
            (&new.site.pointer, meant.as_ref().unwrap_or(&new.written), old.in_force());
        let is_untouched =
            meant.is_none() && new.pinned.as_ref().is_some_and(|pinned| pinned.merged.is_none());
        // A patch back to `{}` only removes terms that aren't there, and so changes nothing at all.
        let had_all =
            old.pinned.iter().flat_map(|pinned| pinned.entry.members.first()).any(Selector::is_empty);
        if is_untouched && had_all && self.update.is_idle() {
            write_selector(&mut self.object, pointer, &Selector::everything(), None);
            return Ok(());
        }
        if let Some(pinned) = &old.pinned
            && (is_untouched || pinned.entry.wish.as_ref() == Some(written))
        {
            self.keep(pinned.number, pinned.entry.clone(), pointer, had);
            return Ok(());
        }
        if old.pinned.is_none() && written == had {
            return Ok(());
        }
        let (pods, written) =
            (live_within(self.view, &new.site.within, had)?, &self.without_bridge(had, written)?);
        let movers = self.crossing(&pods, written)?;
        let must_wait = match &old.pinned {
            _ if !movers.is_empty() => true,
            None => self.would_strand(&new.site, had, &pods, written)?,
            Some(pinned) => {
                let kept = pods.iter().filter(|pod| written.matches(&pod.labels)).count();
                let is_switch = kept == 0 && self.is_switch(&new.site, written)?;
                let is_revert = pinned.entry.members.as_slice() == std::slice::from_ref(written);
                !(is_switch || is_revert && kept == pods.len())
            }
        };
        if written.is_empty() && self.object.kind == Kind::Service {
            // Only the bridge was left, and an empty selector would select nothing.
            return Ok(());
        }
        if !must_wait
            || old.pinned.is_none()
                && new.site.reaches_further(self.view, self.object.namespace(), &[had, written])?
        {
            write_selector(&mut self.object, pointer, written, None);
            return Ok(());
        }
        let mut entry = match &old.pinned {
            Some(pinned) => pinned.entry.clone(),
            None => Entry::new(had, None, self.update.clock),
        };
        entry.rewish(Some(written.clone()), self.update.clock);
        entry.writer = self.update.user.into();
        if new.site.form == Form::Map && self.object.kind != Kind::Service {
            entry.manager = self.update.field_manager.into();
        }
        for mover in &movers {
            let own: Vec<_> = pods.iter().map(|pod| &pod.labels).filter(|pod| mover.has(pod)).collect();
            entry.add_members(mover.members(entry.members.first().unwrap_or(had), &own));
            self.pin.migrations.insert(mover.token.clone());
        }
        let number = match &old.pinned {
            Some(pinned) => pinned.number,
            None => self.pin.add(entry.clone()),
        };
        let selector = match (&old.pinned, self.object.kind) {
            (Some(_), Kind::Service) => had.clone(),
            (None, Kind::Service) => self.service_term(number, &entry, had, &pods)?,
            _ if new.site.form == Form::Map => had.clone(),
            _ => had.union(written).unwrap_or(had.clone()),
        };
        self.keep(number, entry, pointer, &selector);
        Ok(())
    }

    fn keep(&mut self, number: u32, entry: Entry, pointer: &str, selector: &Selector) {
        self.pin.entries.insert(number, entry);
        self.pin.select(&mut self.object, pointer, number, selector);
    }

    /// A Service can't keep its old selector, or a revert would not show as a change.
    fn service_term(&self, number: u32, entry: &Entry, had: &Selector, pods: &[&Pod]) -> Progress<Selector> {
        let avoiding = [had, entry.wish.as_ref().unwrap_or(had)];
        let is_calm = self.pin.migrations.is_empty();
        if let Some(revision) = exclusive_revision(self.view, pods, avoiding)?.filter(|_| is_calm) {
            return Ok(revision);
        }
        let label = self.pin.label(number);
        if !self.update.dry_run {
            self.record.create(self.view, self.update.new)?;
            label_pods(self.view, &self.record, number, entry, had)?;
            evidence::until_pods_seen(self.view, self.pin.prober(), &live(self.view, &label)?)?;
        }
        Ok(label)
    }
}

/// The object to store. For a dry run that would begin a pin, it is what the real update would store.
pub fn admit(view: &View, update: &Update) -> Progress<Object> {
    let (record, before) = Record::vouching_for(view, update.old)?.unwrap_or_else(|| {
        let record = Record::new(update.old, &update.clock.now.to_string(), update.clock);
        (record.clone(), Pin::new(&record.token))
    });
    let mut admission = Admission { view, update, record, pin: before.clone(), object: update.new.clone() };
    admission.pin.entries.clear();
    admission.pin.temporary_labels.extend(update.temporary_labels.clone());
    let sites = pairs(versions(update.old, &before), versions(update.new, &before));
    if sites.is_empty() && update.new.kind == Kind::Service {
        // It has stopped selecting, but a merge patch leaves our term behind.
        let mut rest = selector_of(update.new);
        rest.retain(|key, _| before.entries.values().all(|entry| !entry.term.contains_key(key)));
        if rest != selector_of(update.new) {
            admission.object.set(SELECTOR, (!rest.is_empty()).then(|| serde_json::json!(rest)));
        }
    }
    for (old, new) in &sites {
        match old {
            Some(old) => admission.site(old, new)?,
            None if new.pinned.is_some() => {
                write_selector(&mut admission.object, &new.site.pointer, &new.written, None)
            }
            None => {}
        }
    }
    let Admission { record, pin, mut object, .. } = admission;
    if !pin.entries.is_empty() && !update.dry_run {
        record.create(view, update.new)?;
    }
    if !pin.entries.is_empty() || !before.entries.is_empty() {
        pin.store(&mut object);
    }
    Ok(object)
}
