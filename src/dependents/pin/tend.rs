//! Keeps a pin on its pods, ends it, and removes its traces.

use std::collections::BTreeSet;

use super::activity::{is_awaited, until_quiet};
use super::expiry::{Stay, reason_to_stay};
use super::record::Record;
use super::state::{Clock, Entry, Pin, Pinned, label_key, live, live_within};
use crate::api::keys;
use crate::dependents::evidence;
use crate::dependents::kinds::{DependentKind, scope, selector_of};
use crate::dependents::makers::{self, workloads};
use crate::engine::{
    Halt, Notable, Progress, View, Write, apply, apply_then, migration_of, sweep, together, until, until_time,
};
use crate::labels::{self, Labels, Operator, Requirement, Selector};
use crate::object::{Kind, Object, Pod};

/// Something that the dependent's user should hear of.
#[derive(Debug)]
pub enum News {
    /// It got its wish only because the time was up.
    Expired(Object),
    /// It keeps its old pods, because the migration that was to make its wish come true has gone.
    Unwished(Object),
    /// It will not expire. The text completes "waits for ...".
    Stays(Object, String),
}

impl Notable for News {}

type Telling = Result<(), Halt<News>>;

/// Gives the entry's label to the pods that `selector` has, and to any others that it should have.
pub(super) fn label_pods(
    view: &View,
    record: &Record,
    number: u32,
    entry: &Entry,
    selector: &Selector,
) -> Progress {
    record.note_label(view, number)?;
    let key = label_key(&record.token, number);
    let mut pods = entry.candidates(view)?;
    pods.extend(live(view, selector)?);
    pods.sort_by_key(|pod| &pod.uid);
    pods.dedup_by_key(|pod| &pod.uid);
    evidence::patch_pods(pods.into_iter().map(|pod| (pod, Write::pod_label(pod, &key, Some("true")))))
}

/// One pinned dependent, as it was just read.
pub(super) struct Tending<'a> {
    pub view: &'a View,
    pub record: &'a Record,
    pub dependent: &'a Object,
    pub pin: &'a Pin,
    pub clock: Clock,
}

impl Tending<'_> {
    fn edit(&self, change: impl FnOnce(&mut Pin, &mut Object)) -> Progress<Option<Write>> {
        let write = Write::edit(self.dependent, |dependent| {
            let mut pin = self.pin.clone();
            change(&mut pin, dependent);
            pin.store(dependent);
        });
        if write.is_some() {
            self.record.note_managers(self.view, self.dependent)?;
        }
        Ok(write)
    }

    fn amend(&self, site: &Pinned, change: impl FnOnce(&mut Entry)) -> Progress<Option<Write>> {
        self.edit(|pin, _| change(pin.entries.entry(site.number).or_default()))
    }

    pub fn is_labelled(&self, site: &Pinned) -> bool {
        site.selector == self.pin.label(site.number)
    }

    /// Whether a pod with these labels is one of the site's, though the selector in force may miss it.
    pub fn should_have(&self, site: &Pinned, labels: &Labels) -> Progress<bool> {
        if site.entry.has_member(labels) || !site.entry.is_wished(labels) {
            return Ok(site.entry.has_member(labels));
        }
        // A rollout brings the wished labels. Other workloads' pods can wait for the wish.
        let pods = live(self.view, &site.selector)?;
        let mut selectors = workloads(self.view)?.into_iter().map(Object::selector);
        Ok(selectors.any(|s| s.matches(labels) && pods.iter().any(|pod| s.matches(&pod.labels))))
    }

    /// Passes once the site selects its label, and its pods have that.
    pub fn use_label(&self, site: &Pinned) -> Progress {
        let label = self.pin.label(site.number);
        if !self.is_labelled(site) {
            // From here on, new pods get the label as they are created.
            self.record.note_label(self.view, site.number)?;
            apply(self.amend(site, |entry| entry.needs_label = true)?)?;
        }
        label_pods(self.view, self.record, site.number, site.entry, &site.selector)?;
        if self.is_labelled(site) {
            return Ok(());
        }
        self.until_usable(site, &label, &live(self.view, &label)?)?;
        apply(self.edit(|pin, dependent| pin.select(dependent, &site.pointer, site.number, &label))?)
    }

    /// Passes once whatever acts on the dependent has seen the labels that this selector needs.
    fn until_usable(&self, site: &Pinned, selector: &Selector, pods: &[&Pod]) -> Progress {
        match self.dependent.kind {
            Kind::Service => evidence::until_pods_seen(self.view, self.pin.prober(), pods),
            _ if pods.is_empty() || selector.as_labels() == site.selector => Ok(()),
            _ => self.record.until_network_sees(self.view, site.number, selector, self.clock),
        }
    }

    fn unpin(&self, site: &Pinned, selector: &Selector, news: Option<News>) -> Telling {
        apply_then(
            self.edit(|pin, dependent| pin.unpin(dependent, &site.pointer, site.number, selector))?,
            news,
        )
    }

    fn is_relied_on(&self) -> Progress<bool> {
        if self.pin.migrations.is_empty() {
            return Ok(false);
        }
        let tokens = Requirement::new(keys::MIGRATION, Operator::In, self.pin.migrations.clone());
        let theirs = Selector { match_expressions: vec![tokens], ..Selector::default() };
        let snapshots = self.view.list(Kind::ControllerRevision, theirs)?.iter();
        let migrations = snapshots.map(|snapshot| migration_of(self.view, snapshot));
        Ok(together(migrations)?.iter().any(Option::is_some))
    }

    /// Whether the selector has all the site's pods, and would have the next one that is made for it.
    fn covers(&self, site: &Pinned, selector: &Selector, pods: &[&Pod]) -> Progress<bool> {
        let is_revert = site.entry.members.first() == Some(selector);
        if pods.is_empty() && !is_revert || !pods.iter().all(|pod| selector.matches(&pod.labels)) {
            return Ok(false);
        }
        let scope = scope(self.view, site.within.as_deref())?;
        let mut running =
            workloads(self.view)?.into_iter().filter(|w| w.kind == Kind::DaemonSet || w.replicas() > 0);
        Ok(!running.any(|workload| {
            let template = workload.template_labels();
            let has_none = !pods.iter().any(|pod| workload.selector().matches(&pod.labels));
            has_none
                && scope.matches(&template)
                && site.entry.has_member(&template)
                && !selector.matches(&template)
        }))
    }

    fn is_exact(&self, site: &Pinned, selector: &Selector, pods: &[&Pod]) -> Progress<bool> {
        if !self.covers(site, selector, pods)?
            || live_within(self.view, &site.within, selector)?.len() != pods.len()
        {
            return Ok(false);
        }
        // Nobody has asked for this selector, so it must suit what has no pods now too.
        let scope = scope(self.view, site.within.as_deref())?;
        let mut templates =
            makers::all(self.view)?.into_iter().map(Object::template_labels).filter(|l| scope.matches(l));
        Ok(templates.all(|labels| {
            let is_running = pods.iter().any(|pod| Selector::from(labels.clone()).matches(&pod.labels));
            is_running || selector.matches(&labels) == site.entry.has_member(&labels)
        }))
    }

    /// In place of a wish: what still holds of the old selector, and what the workloads' selectors share.
    fn translation(&self, site: &Pinned, pods: &[&Pod]) -> Progress<Option<Selector>> {
        let had = site.entry.members.first().cloned().unwrap_or_default();
        let mut selectors: Vec<_> = workloads(self.view)?.into_iter().map(Object::selector).collect();
        selectors.retain(|selector| pods.iter().any(|pod| selector.matches(&pod.labels)));
        let shared = labels::common(selectors.iter().map(|selector| &selector.match_labels));
        let lasting = had.only(|key| pods.iter().all(|pod| had.admits(key, pod.labels.get(key))));
        let translation = lasting.completed_by(&shared.into());
        Ok((!translation.is_empty() && self.is_exact(site, &translation, pods)?).then_some(translation))
    }

    /// Whether a release that broke off has moved nothing that the site's old selector cares about.
    fn is_as_it_was(&self, site: &Pinned, had: &Selector, pods: &[&Pod]) -> Progress<bool> {
        let keeps_templates =
            site.entry.planned.as_ref().map(|planned| planned.are_all_in(self.view, had)).transpose()?;
        Ok(keeps_templates == Some(true)
            && pods.iter().all(|pod| had.matches(&pod.labels))
            && live_within(self.view, &site.within, had)?.len() == pods.len())
    }

    /// Whether nothing is left that would make a pod for it, as when a release has removed or renamed its workload.
    fn has_no_makers(&self, site: &Pinned) -> Progress<bool> {
        let sets = self.view.outlines(Kind::ReplicaSet)?.iter().filter(|set| set.replicas() > 0);
        let mut makers = makers::all(self.view)?.into_iter().chain(sets);
        Ok(!makers.any(|maker| site.entry.has_member(&maker.template_labels()))
            && !is_awaited(self.view, self.dependent)?)
    }

    /// The selector that the site can have now with no harm.
    pub fn harmless_end(&self, site: &Pinned, pods: &[&Pod]) -> Progress<Option<Selector>> {
        let planned = site.entry.planned.as_ref();
        if self.is_relied_on()? || planned.is_some() && is_awaited(self.view, self.dependent)? {
            return Ok(None);
        }
        let is_due = planned.map(|planned| planned.straggler(self.view)).transpose()?.flatten().is_none();
        let end = match (site.entry.wish.as_ref().filter(|_| is_due), site.entry.members.first()) {
            (Some(wish), _) if pods.is_empty() && (planned.is_some() || self.has_no_makers(site)?) => {
                Some(wish)
            }
            (Some(wish), _) if planned.is_some_and(|planned| planned.narrows) => {
                pods.iter().any(|pod| wish.matches(&pod.labels)).then_some(wish)
            }
            (Some(wish), _) => self.covers(site, wish, pods)?.then_some(wish),
            (None, Some(had)) if !is_due => self.is_as_it_was(site, had, pods)?.then_some(had),
            (None, Some(had)) => self.is_exact(site, had, pods)?.then_some(had),
            (None, None) => None,
        };
        Ok(end.cloned())
    }

    fn site(&self, site: &Pinned) -> Telling {
        let Pinned { entry, selector, .. } = site;
        if let Some(merged) = &site.merged {
            apply(self.edit(|pin, dependent| {
                pin.entries.entry(site.number).or_default().rewish(Some(merged.clone()), self.clock);
                pin.select(dependent, &site.pointer, site.number, selector);
            })?)?;
        }
        if self.dependent.is_opted_out() {
            return self.unpin(site, entry.wish.as_ref().or(entry.members.first()).unwrap_or(selector), None);
        }
        if self.is_labelled(site) || entry.needs_label && self.is_relied_on()? {
            self.use_label(site)?;
        }
        // Nothing below would act yet, and reading the pods would have each of their changes wake us.
        if !entry.needs_label && self.is_relied_on()? {
            self.until_expired(site)?;
        }
        let pods = live_within(self.view, &site.within, selector)?;
        if let Some(end) = self.harmless_end(site, &pods)? {
            self.until_usable(site, &end, &pods)?;
            return self.unpin(site, &end, None);
        }
        let mut is_short = entry.needs_label;
        // During a migration the bridge has them, and the two reads may just disagree.
        let candidates = if self.is_relied_on()? { Vec::new() } else { entry.candidates(self.view)? };
        for pod in candidates.into_iter().filter(|pod| !selector.matches(&pod.labels)) {
            is_short = is_short || self.should_have(site, &pod.labels)?;
        }
        if is_short {
            self.use_label(site)?;
        }
        self.expire(site, &pods)
    }

    fn awaited(&self) -> String {
        format!("the pods of {} to get the new labels", self.dependent)
    }

    fn until_expired(&self, site: &Pinned) -> Progress {
        let end = site.entry.expires.saturating_add(1).saturating_mul(1000);
        until_time(end, self.clock.now, || self.awaited())
    }

    fn expire(&self, site: &Pinned, pods: &[&Pod]) -> Telling {
        let (entry, kind, what) = (site.entry, self.dependent.kind, || self.awaited());
        self.until_expired(site)?;
        let straggler =
            entry.planned.as_ref().map(|planned| planned.straggler(self.view)).transpose()?.flatten();
        if let Some((workload, selector)) = straggler {
            until(!is_awaited(self.view, self.dependent)? && !self.is_relied_on()?, what)?;
            return self.stay(
                site,
                Stay { awaited: format!("{workload} to get the selector {selector}"), for_good: false },
            );
        }
        if (entry.rescued || entry.planned.is_some()) && entry.wish.is_some() {
            until(!is_awaited(self.view, self.dependent)? && !self.is_relied_on()?, what)?;
            // The wish would empty it again. Its user may have gone back, too, in a write that changed nothing.
            let news = News::Unwished(self.dependent.clone());
            return apply_then(self.amend(site, |entry| entry.wish = None)?, Some(news));
        }
        let reason = match (&entry.wish, &entry.awaits) {
            (_, Some(awaited)) if entry.for_good => return Err(Halt::Wait(awaited.clone())),
            (Some(wish), _) => reason_to_stay(self.view, kind, site, wish, pods)?,
            (None, _) => None,
        };
        if reason.is_none() {
            until_quiet(
                self.view,
                kind,
                entry.expires.saturating_sub(entry.since).clamp(0, 3600),
                self.clock,
            )?;
            until(DependentKind::is_policy(kind) && entry.wish.is_some() || !self.is_relied_on()?, what)?;
            if let Some(wish) = &entry.wish {
                return self.unpin(site, wish, Some(News::Expired(self.dependent.clone())));
            }
            if let Some(translation) = self.translation(site, pods)? {
                self.until_usable(site, &translation, pods)?;
                return self.unpin(site, &translation, None);
            }
        }
        let unfit = "a selector that fits all its pods, which now have different labels";
        self.stay(site, reason.unwrap_or(Stay { awaited: unfit.into(), for_good: false }))
    }

    fn stay(&self, site: &Pinned, Stay { awaited, for_good }: Stay) -> Telling {
        let note =
            self.amend(site, |entry| (entry.awaits, entry.for_good) = (Some(awaited.clone()), for_good))?;
        apply_then(note, Some(News::Stays(self.dependent.clone(), awaited.clone())))?;
        Err(Halt::Wait(awaited))
    }

    /// Never passes: once the last site is unpinned, the dependent has no pin to tend.
    fn run(&self) -> Telling {
        let sites = self.pin.sites(self.dependent);
        let standing: BTreeSet<_> = sites.iter().map(|site| site.number).collect();
        if self.pin.entries.keys().any(|number| !standing.contains(number)) || sites.is_empty() {
            apply(self.edit(|pin, _| pin.entries.retain(|number, _| standing.contains(number)))?)?;
        }
        // One site's wait must not hold up another.
        let mut soonest = Halt::Wait(format!("the pods of {}", self.dependent));
        for site in &sites {
            match (self.site(site), &soonest) {
                (Ok(()) | Err(Halt::Wait(_)), _) => {}
                (Err(Halt::Sleep(_, time)), Halt::Sleep(_, sooner)) if *sooner < time => {}
                (Err(sleep @ Halt::Sleep(..)), _) => soonest = sleep,
                (Err(halt), _) => return Err(halt),
            }
        }
        Err(soonest)
    }
}

/// Until then, a Service still goes by the label or hash that it was pinned to.
pub(super) fn until_selector_seen(view: &View, dependent: &Object) -> Progress {
    let selects = !selector_of(dependent).is_empty() && dependent.text("/spec/type") != "ExternalName";
    if dependent.kind == Kind::Service && selects {
        evidence::until_service_seen(view, dependent)
    } else {
        Ok(())
    }
}

/// Sees a pin through to its end.
pub fn tend(view: &View, record: &Record, clock: Clock) -> Telling {
    let dependent = view.find(&record.dependent)?;
    // We remove the record last. If somebody else has, the dependent may still select the pods by our label.
    if record.stored(view)?.is_none() {
        return Ok(());
    }
    if let Some(dependent) = dependent {
        record.return_fields(view, dependent)?;
        if let Some(pin) = &record.pin_of(dependent).map(|pin| pin.with_new_revisions(view)).transpose()? {
            return Tending { view, record, dependent, pin, clock }.run();
        }
        record.until_too_late(dependent, clock)?;
        until_selector_seen(view, dependent)?;
    }
    record.unlabel_pods(view)?;
    Ok(sweep(view, &record.token)?)
}
