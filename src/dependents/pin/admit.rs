//! A user's write to a dependent. It never waits for anything but the cluster's own caches.

use super::activity::{are_all_moved_in, is_being_given};
use super::entry::{Carrier, Clock, Entry, Goal, Writer};
use super::facts::Tending;
use super::join::Mover;
use super::meaning::{applied, without_dropped_terms};
use super::record::Record;
use super::state::{Pin, Pinned, is_hash, is_ours_or_a_hash, live};
use crate::api::keys;
use crate::dependents::kinds::pairing::{Versioned, pairs};
use crate::dependents::kinds::{
    Site, every_site, is_seen_by_the_network, local_sites, scope, selector_of, write_selector,
};
use crate::dependents::makers;
use crate::engine::{Progress, View};
use crate::labels::{self, Cohort, Form, Labels, Selector, Stage, effect};
use crate::object::{Kind, Object, Pod, SELECTOR};

pub struct Update<'a> {
    pub old: &'a Object,
    pub new: &'a Object,
    pub writer: Writer,
    pub dry_run: bool,
    /// When the request came.
    pub clock: Clock,
    pub temporary_labels: &'a Labels,
    /// The migrations that are running.
    pub movers: fn(&View) -> Progress<Vec<Mover>>,
}

impl Update<'_> {
    /// The API server then drops our answer, and asks again.
    fn is_overtaken(&self, view: &View) -> Progress<bool> {
        Ok(view.get(self.old.kind, self.old.name())?.is_none_or(|now| now.version() > self.old.version()))
    }
}

/// A site before or after the update.
struct Version<'a> {
    site: Site,
    pinned: Option<Pinned<'a>>,
}

impl Versioned for Version<'_> {
    fn site(&self) -> &Site {
        &self.site
    }

    fn written(&self) -> &Selector {
        let theirs = self.pinned.as_ref().and_then(|pinned| pinned.merged.as_ref().or(pinned.entry.wish()));
        theirs.unwrap_or(&self.site.selector)
    }

    fn number(&self) -> Option<u32> {
        self.pinned.as_ref().map(|pinned| pinned.number)
    }
}

/// A spare peer stands for the user's peer that has its wish.
fn versions<'a>(object: &Object, pin: &'a Pin) -> Vec<Version<'a>> {
    let sites = local_sites(object).into_iter().filter(|site| !site.shared);
    let mut all = Vec::from_iter(sites.map(|site| Version { pinned: pin.find(&site), site }));
    for spare in pin.sites(object).iter().filter(|pinned| pinned.entry.is_spare) {
        let twin = all.iter().position(|one| one.pinned.is_none() && spare.is_spare_for(&one.site));
        twin.map(|place| all.remove(place));
    }
    all
}

struct Admission<'a> {
    view: &'a View,
    update: &'a Update<'a>,
    clock: Clock,
    record: Record,
    pin: Pin,
    object: Object,
    /// The policy now applies to pods that its old peers had no access to.
    has_new_subjects: bool,
}

impl Admission<'_> {
    /// What the site would be without us, before the write and after. `None` if the write leaves it alone.
    fn meaning(&self, old: &Version, new: &Version) -> Progress<Option<(Selector, Selector)>> {
        let (Update { old: before, new: after, writer, .. }, sent) = (self.update, &new.site.selector);
        let is_applied = before.annotation(keys::LAST_APPLIED) != after.annotation(keys::LAST_APPLIED);
        let manifest = applied(after, &new.site.pointer).filter(|_| is_applied);
        let Some(pinned) = &old.pinned else {
            let sent = &without_dropped_terms(sent, applied(before, &old.site.pointer), manifest.as_ref());
            if *sent == old.site.selector {
                return Ok(None);
            }
            let movers = (self.update.movers)(self.view)?;
            let Some((edit, key)) = movers.iter().find_map(|mover| mover.edit_of(before, &old.site)) else {
                return Ok(Some((old.site.selector.clone(), sent.clone())));
            };
            let patched = || {
                manifest.unwrap_or_else(|| {
                    writer.means(after.kind.is_optional(), &sent.without(key), &edit.original, &edit.last)
                })
            };
            let is_patch = edit
                .interim
                .match_labels
                .get(key)
                .is_some_and(|ours| sent.match_labels.get(key) == Some(ours));
            return Ok(Some((edit.original.clone(), if is_patch { patched() } else { sent.clone() })));
        };
        let (entry, is_idle) = (pinned.entry, before.fresh() == after.fresh());
        // A plain map that has kept its old terms gets the new ones beside them.
        let repeated = entry
            .wish()
            .filter(|wish| new.site.form == Form::Map && *sent == wish.completed_by(&pinned.selector));
        let patched = |terms: &Selector| entry.patched(after.kind, terms, writer, self.clock);
        // An earlier copy differs too, but so does its annotation.
        let is_edited =
            *sent != old.site.selector && before.annotation(keys::PIN) == after.annotation(keys::PIN);
        let own = sent.only(|key| !key.starts_with(keys::PIN_PREFIX));
        let meant = manifest.or_else(|| match new.pinned.as_ref().map(|pinned| &pinned.merged) {
            None => Some(repeated.unwrap_or(sent).clone()),
            Some(Some(terms)) => Some(patched(terms)),
            Some(None) if is_edited && new.site.form == Form::Full => {
                Some(if own == *sent { own } else { patched(&own) })
            }
            Some(None) => writer.reverts(pinned, is_idle).then(|| entry.had.clone()),
        });
        Ok(meant.map(|meant| (entry.had.clone(), meant)))
    }

    /// The labels of the pods that the workloads are making for this selector.
    fn templates(&self, selector: &Selector) -> Progress<Vec<Labels>> {
        let running =
            makers::workloads(self.view)?.into_iter().filter(|workload| makers::is_running(workload));
        Ok(running.map(Object::template_labels).filter(|labels| selector.matches(labels)).collect())
    }

    /// Whether the pods that it would lose look set to get its labels. Narrowing a selector, switching it to other
    /// pods that are ready, and taking a wish back all take effect at once.
    fn must_wait(
        &mut self,
        old: &Version,
        own: &[&Pod],
        movers: &[Mover],
        written: &Selector,
    ) -> Progress<bool> {
        let (view, scope) = (self.view, scope(self.view, old.site.within.as_deref())?);
        let mut others = live(view, written)?;
        others.retain(|pod| scope.matches(&pod.labels) && own.iter().all(|own| own.uid != pod.uid));
        let ready = Vec::from_iter(others.iter().copied().filter(|pod| pod.is_ready));
        // Nothing will relabel a pod that has no controller, and one that isn't ready is no reason to drop the rest.
        let may_move =
            |pod: &Pod| pod.controller().is_some() || movers.iter().any(|mover| mover.has(&pod.labels));
        let counts = |pod: &&&Pod| if written.matches(&pod.labels) { pod.is_ready } else { may_move(pod) };
        let mut cohorts =
            Vec::from_iter(own.iter().filter(counts).map(|pod| Cohort::of("", pod.labels.clone())));
        if own.is_empty() {
            cohorts
                .extend(self.templates(&old.site.selector)?.into_iter().map(|labels| Cohort::of("", labels)));
        }
        let effect = effect(&cohorts, &Selector::everything(), written, Stage::Before);
        let is_being_given = || is_being_given(view, self.object.kind, written, self.clock);
        let must_wait = if movers.iter().any(|mover| mover.crosses(written)) {
            true
        } else if effect.kept.is_empty() && !effect.lost.is_empty() {
            // The first pods of a release to get the new labels are nothing to switch to.
            ready.is_empty() || is_being_given()? && are_all_moved_in(view, written, &ready)?
        } else if let Some(Pinned { entry, .. }) = &old.pinned {
            let lost = |cohort: &&Cohort| entry.has_member(&cohort.before);
            entry.members != std::slice::from_ref(written) || effect.lost.iter().any(lost)
        } else {
            !effect.lost.is_empty() && (!written.narrows(&old.site.selector) || is_being_given()?)
        };
        self.has_new_subjects |= !old.site.is_peer()
            && if must_wait { !are_all_moved_in(view, written, &ready)? } else { !others.is_empty() };
        Ok(must_wait)
    }

    fn site(&mut self, old: &Version, new: &Version) -> Progress {
        let (view, pointer) = (self.view, &new.site.pointer);
        let (meant, sent) =
            (self.meaning(old, new)?, new.pinned.as_ref().and_then(|pinned| pinned.merged.as_ref()));
        if self.has_new_subjects && old.site.is_peer() {
            let wish = old
                .pinned
                .iter()
                .filter(|pinned| matches!(pinned.entry.goal, Goal::Written(_)))
                .map(|_| old.written());
            // The pods that a migration is taking into it are the new peer's own.
            let movers = (self.update.movers)(view)?;
            let written = meant.iter().map(|(_, written)| written).chain(wish).next();
            if let Some(written) =
                written.filter(|written| !movers.iter().any(|mover| mover.crosses(written)))
            {
                write_selector(&mut self.object, pointer, written, None);
                return Ok(());
            }
        }
        let is_repeated = |wish: &Selector| old.pinned.iter().any(|pinned| pinned.entry.wish() == Some(wish));
        let (had, written) = match (meant, &old.pinned) {
            (Some((had, written)), _) if !is_repeated(&written) => (had, written),
            (meant, Some(pinned)) => {
                let mut entry = pinned.entry.clone();
                meant.inspect(|(_, wish)| entry.rewrite(wish, sent, &self.update.writer, self.clock));
                return self.keep(old, new, entry, &pinned.selector);
            }
            _ => return Ok(()),
        };
        let in_force = old.pinned.as_ref().map_or(&old.site.selector, |pinned| &pinned.selector);
        let (scope, mut pods) = (scope(view, new.site.within.as_deref())?, live(view, in_force)?);
        pods.retain(|pod| scope.matches(&pod.labels));
        let mut movers = (self.update.movers)(view)?;
        movers.retain(|mover| pods.iter().any(|pod| mover.has(&pod.labels)));
        // Hidden in a pin, it would escape the API server's validation.
        if written.flaw().is_some()
            || !self.must_wait(old, &pods, &movers, &written)?
            || old.pinned.is_none()
                && new.site.reaches_further(view, self.object.namespace(), &[&had, &written])?
        {
            write_selector(&mut self.object, pointer, &written, None);
            return Ok(());
        }
        let begun = || Entry::new(&had, Goal::Follow, self.clock);
        let mut entry = old.pinned.as_ref().map_or_else(begun, |pinned| pinned.entry.clone());
        entry.rewrite(&written, sent, &self.update.writer, self.clock);
        for mover in &movers {
            let own: Vec<_> = pods.iter().map(|pod| &pod.labels).filter(|pod| mover.has(pod)).collect();
            entry.follow(mover.members(&had, &own));
            self.pin.migrations.insert(mover.token.clone());
        }
        let both = in_force.union(&written).filter(|_| new.site.form == Form::Full);
        let mut selector = both.unwrap_or(in_force.clone());
        let is_missed =
            |labels: &Labels| !selector.matches(labels) && !movers.iter().any(|mover| mover.has(labels));
        let is_short = self.templates(&written)?.iter().any(is_missed);
        // A Service can't keep its old selector, or a revert would not show as a change.
        if entry.carrier == Carrier::Own && (is_short || self.object.kind == Kind::Service) {
            let hash = self.hash(&pods, [in_force, &written])?.filter(|_| old.pinned.is_none() && !is_short);
            entry.carrier = if hash.is_some() { Carrier::Hash } else { Carrier::Label };
            selector = hash.unwrap_or(selector);
        }
        self.keep(old, new, entry, &selector)
    }

    /// A label that the pods have from their first moment, keep through a migration, and share with no other.
    fn hash(&self, pods: &[&Pod], avoiding: [&Selector; 2]) -> Progress<Option<Selector>> {
        let hash =
            Selector::from(labels::common(pods.iter().map(|pod| &pod.labels))).only(|key| is_hash(key));
        // A selector that tells one pod of a revision from the next must not gain the next.
        let is_per_pod = |key: &String| {
            is_ours_or_a_hash(key)
                || ["pod-name", "pod-index", "topology."].iter().any(|part| key.contains(part))
        };
        let suits = !hash.is_empty()
            && self.pin.migrations.is_empty()
            && !avoiding.iter().flat_map(|s| s.keys()).any(is_per_pod);
        Ok((suits
            && !is_seen_by_the_network(self.view, self.update.new)?
            && live(self.view, &hash)?.len() == pods.len())
        .then_some(hash))
    }

    /// Leaves the site pinned, on this selector unless it is to begin on a label.
    fn keep(&mut self, old: &Version, new: &Version, mut entry: Entry, selector: &Selector) -> Progress {
        let (mut pointer, mut selector) = (new.site.pointer.clone(), selector.clone());
        entry.is_spare = false;
        if let Goal::Written(wish) = &entry.goal
            && let Some(spare) = new.site.add_spare_rule(&mut self.object, &old.site)
        {
            write_selector(&mut self.object, &pointer, wish, None);
            (pointer, entry.is_spare) = (spare, true);
        }
        let number = old.number().unwrap_or_else(|| self.pin.add(entry.clone()));
        if entry.carrier == Carrier::Label && old.pinned.iter().all(|pinned| !pinned.is_labelled) {
            let (Self { view, record, pin, clock, .. }, dependent) = (&*self, self.update.new);
            let pinned = &pin.pinned(number, &entry, &old.site, selector);
            if !self.update.dry_run {
                // Even if overtaken: the record may have been swept while our labels were on their way to the pods.
                record.create(view, dependent)?;
                record.note_label(view, number, &entry)?;
                if !self.update.is_overtaken(view)? {
                    Tending { view, record, dependent, pin, pinned, clock: *clock }.label_pods()?;
                }
            }
            selector = self.pin.label(number);
        }
        self.pin.entries.insert(number, entry);
        self.pin.select(&mut self.object, &pointer, number, &selector);
        Ok(())
    }
}

/// A copy that was saved while its dependent was pinned gets the selectors that its user wrote, once that pin has ended.
pub fn without_stale_pin(view: &View, object: &Object) -> Progress<Object> {
    let mut plain = object.clone();
    let stated = Pin::of(object).filter(|_| object.annotation(keys::PIN).is_some());
    if let (Some(pin), None) = (stated, Record::vouching_for(view, object)?) {
        let mut left = pin.clone();
        for site in pin.sites(object).iter().rev() {
            left.unpin(&mut plain, site, site.entry.wish().unwrap_or(&site.entry.had));
        }
        Pin::default().store(&mut plain);
    }
    Ok(plain)
}

/// The object to store. For a dry run that would begin a pin, it is what the real update would store.
pub fn admit(view: &View, update: &Update, clock: Clock) -> Progress<Object> {
    let (record, before) = Record::vouching_for(view, update.old)?.unwrap_or_else(|| {
        let record = Record::new(update.old, &update.clock.now.to_string(), update.clock);
        (record.clone(), Pin::new(&record.token))
    });
    let mut object = without_stale_pin(view, update.new)?;
    for spare in before.sites(&object).iter().rev().filter(|pinned| pinned.entry.is_spare) {
        spare.site.remove_rule(&mut object);
    }
    let paired = pairs(versions(update.old, &before), versions(&object, &before)).into_iter();
    let mut sites = Vec::from_iter(paired.filter_map(|(old, new)| Some((old?, new))));
    sites.sort_by_key(|(_, new)| new.site.is_peer());
    // One that has our terms but continues no pinned site is a copy, or has moved out of the pin's reach.
    let continues =
        |site: &Site| sites.iter().any(|(old, new)| old.pinned.is_some() && new.site.pointer == site.pointer);
    let left = Vec::from_iter(every_site(&object).into_iter().filter(|site| !continues(site)));
    for Pinned { site, entry, merged, .. } in left.iter().filter_map(|site| before.find(site)) {
        write_selector(
            &mut object,
            &site.pointer,
            merged.as_ref().or(entry.wish()).unwrap_or(&entry.had),
            None,
        );
    }
    if local_sites(&object).is_empty() && object.kind == Kind::Service {
        // It has stopped selecting, but a merge patch leaves our term behind.
        let mut rest = selector_of(&object);
        rest.retain(|key, _| before.entries.values().all(|entry| !entry.term.contains_key(key)));
        if rest != selector_of(&object) {
            object.set(SELECTOR, (!rest.is_empty()).then(|| serde_json::json!(rest)));
        }
    }
    let mut admission =
        Admission { view, update, clock, record, pin: before.clone(), object, has_new_subjects: false };
    admission.pin.entries.clear();
    admission.pin.temporary_labels.extend(update.temporary_labels.clone());
    for (old, new) in &sites {
        admission.site(old, new)?;
    }
    let Admission { record, pin, mut object, .. } = admission;
    if !pin.entries.is_empty() && !update.dry_run && !update.is_overtaken(view)? {
        record.create(view, update.new)?;
    }
    if !pin.entries.is_empty() || !before.entries.is_empty() {
        pin.store(&mut object);
    }
    Ok(object)
}
