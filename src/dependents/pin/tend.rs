//! Carries out a pin's transitions, and removes its traces.

use std::collections::BTreeSet;
use std::time::Duration;

use super::entry::{Carrier, Clock, Entry, Goal};
use super::facts::Tending;
use super::meaning::merged_unseen;
use super::next::{Transition, next};
use super::record::Record;
use super::state::{Pin, Pinned, label_key, live};
use crate::dependents::evidence;
use crate::dependents::kinds::{is_seen_by_the_network, selector_of};
use crate::engine::{Halt, Notable, Progress, View, Write, apply, apply_then, sweep};
use crate::labels::Selector;
use crate::object::{Kind, Object, Pod};

/// For `kubectl replace --force`, which deletes a dependent and then creates it with our selector.
const TIME_TO_RETURN: Duration = Duration::from_secs(5);
/// A pin that waited for room for its probe would miss the next rollout.
const WITHOUT_A_PROBE: Duration = Duration::from_secs(3);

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

impl Tending<'_> {
    fn edit(&self, change: impl FnOnce(&mut Pin, &mut Object)) -> Progress<Option<Write>> {
        self.record.edit(self.view, self.dependent, self.pin, change)
    }

    fn amend(&self, change: impl FnOnce(&mut Entry)) -> Progress<Option<Write>> {
        self.edit(|pin, _| change(pin.entries.entry(self.pinned.number).or_default()))
    }

    fn carry(&self, carrier: Carrier, selector: &Selector) -> Progress {
        let Pinned { number, site, .. } = self.pinned;
        apply(self.edit(|pin, dependent| {
            pin.entries.entry(*number).or_default().carrier = carrier;
            pin.select(dependent, &site.pointer, *number, selector);
        })?)
    }

    /// Passes once each pod that the site should have has its label, and it could select that.
    pub fn label_pods(&self) -> Progress {
        self.record.note_label(self.view, self.pinned.number, self.pinned.entry)?;
        let (key, pods) = (label_key(&self.record.token, self.pinned.number), self.pinned.pods(self.view)?);
        evidence::patch_pods(pods.into_iter().map(|pod| (pod, Write::pod_label(pod, &key, Some("true")))))?;
        let label = self.pin.label(self.pinned.number);
        if self.pinned.is_labelled { Ok(()) } else { self.until_usable(&label, &live(self.view, &label)?) }
    }

    pub fn use_label(&self) -> Progress {
        // From here on, new pods get the label as they are created.
        apply(self.amend(|entry| entry.carrier = Carrier::Label)?)?;
        self.label_pods()?;
        self.view.confirm("a pin's label")?;
        self.carry(Carrier::Label, &self.pin.label(self.pinned.number))
    }

    /// Passes once whatever acts on the dependent has seen the labels that this selector needs.
    fn until_usable(&self, selector: &Selector, pods: &[&Pod]) -> Progress {
        if self.dependent.kind == Kind::Service
            && !evidence::until_pods_seen_if_allowed(self.view, self.pin.prober(), pods)?
        {
            let what = format!("the EndpointSlice controller to see the labels {selector}");
            self.record.until_waited(self.view, &what, WITHOUT_A_PROBE, self.clock)?;
        }
        // A pod that it lacks has nothing to lose by the switch.
        let has_pods = pods.iter().any(|pod| self.pinned.selector.matches(&pod.labels));
        let is_new = has_pods && selector.as_labels() != self.pinned.selector;
        if is_new && is_seen_by_the_network(self.view, self.dependent)? {
            let what = format!("the network plugin to see the labels {selector}");
            self.record.until_waited(self.view, &what, self.clock.timing.network, self.clock)?;
        }
        Ok(())
    }

    fn unpin(&self, selector: &Selector, news: Option<News>) -> Telling {
        apply_then(self.edit(|pin, dependent| pin.unpin(dependent, self.pinned, selector))?, news)
    }

    fn step(&self) -> Telling {
        let (pinned, entry, dependent) = (self.pinned, self.pinned.entry, self.dependent);
        if let Some((wish, writer)) = merged_unseen(dependent, pinned, self.clock) {
            apply(self.edit(|pin, dependent| {
                pin.entries.entry(pinned.number).or_default().rewrite(
                    &wish,
                    pinned.merged.as_ref(),
                    &writer,
                    self.clock,
                );
                pin.select(dependent, &pinned.site.pointer, pinned.number, &pinned.selector);
            })?)?;
        }
        if pinned.is_labelled && !dependent.is_opted_out() {
            self.label_pods()?;
            // In a hand-over, a pod may have no controller for other reasons.
            let strays = if self.pin.migrations.is_empty() { pinned.strays(self.view)? } else { Vec::new() };
            let key = label_key(&self.record.token, pinned.number);
            if !strays.is_empty() {
                self.view.confirm("a stray pod")?;
            }
            apply(strays.into_iter().filter_map(|pod| Write::pod_label(pod, &key, None)))?;
        }
        let transition = next(entry, &self.facts()?);
        // A release for the pods that it has stays right if a mirror lacks one: that pod might as well have come after it.
        let has_pods = || pinned.pods(self.view).map(|pods| !pods.is_empty());
        if !(transition == Transition::Wait || matches!(transition, Transition::Release(_)) && has_pods()?) {
            self.view.confirm("a pin's transition")?;
        }
        match transition {
            Transition::GiveUp(selector) => self.unpin(&selector, None),
            Transition::Expire(wish) => self.unpin(&wish, Some(News::Expired(dependent.clone()))),
            Transition::Release(selector) => {
                self.until_usable(&selector, &pinned.pods(self.view)?)?;
                self.unpin(&selector, None)
            }
            Transition::Label => Ok(self.use_label()?),
            Transition::Rest => Ok(self.carry(Carrier::Own, &entry.had)?),
            Transition::Stay(stay) => {
                let news = News::Stays(dependent.clone(), stay.awaits.clone());
                apply_then(self.amend(|entry| entry.stay = Some(stay))?, Some(news))
            }
            Transition::DropWish => {
                let write = self.amend(|entry| (entry.goal, entry.stay) = (Goal::Follow, None))?;
                apply_then(write, Some(News::Unwished(dependent.clone())))
            }
            Transition::Wait => Ok(self.until_overdue()?),
        }
    }
}

/// Never passes: once the last site is unpinned, the dependent has no pin to tend.
fn tend_sites(view: &View, record: &Record, dependent: &Object, pin: &Pin, clock: Clock) -> Telling {
    let sites = pin.sites(dependent);
    let standing: BTreeSet<_> = sites.iter().map(|pinned| pinned.number).collect();
    if pin.entries.keys().any(|number| !standing.contains(number)) || sites.is_empty() {
        apply(record.edit(view, dependent, pin, |pin, _| pin.entries.retain(|n, _| standing.contains(n)))?)?;
    }
    record.note_takers(view, pin)?;
    // One site's wait must not hold up another.
    let mut soonest = Halt::Wait(format!("the pods of {dependent}"));
    for pinned in &sites {
        match (Tending { view, record, dependent, pin, pinned, clock }.step(), &soonest) {
            (Ok(()) | Err(Halt::Wait(_)), _) => {}
            (Err(Halt::Sleep(_, time)), Halt::Sleep(_, sooner)) if *sooner < time => {}
            (Err(sleep @ Halt::Sleep(..)), _) => soonest = sleep,
            (Err(halt), _) => return Err(halt),
        }
    }
    Err(soonest)
}

/// Until then, a Service still goes by the label or hash that it was pinned to.
pub fn until_selector_seen(view: &View, dependent: &Object) -> Progress {
    let selects = !selector_of(dependent).is_empty() && dependent.text("/spec/type") != "ExternalName";
    if dependent.kind == Kind::Service && selects {
        evidence::until_service_seen(view, dependent)
    } else {
        Ok(())
    }
}

/// Sees a pin through to its end.
pub fn tend(view: &View, record: &Record, clock: Clock) -> Telling {
    let dependent = view.get(record.dependent.kind, &record.dependent.name)?;
    // We remove the record last. If somebody else has, the dependent may still select the pods by our label.
    if record.stored(view)?.is_none() {
        return Ok(());
    }
    if let Some(dependent) = dependent {
        record.return_fields(view, dependent)?;
        if let Some(pin) = record.pin_of(dependent) {
            return tend_sites(view, record, dependent, &pin.with_new_revisions(view)?, clock);
        }
        record.until_too_late(dependent, clock)?;
    } else {
        record.until_waited(view, "its dependent to be created again", TIME_TO_RETURN, clock)?;
        view.confirm("a dependent that has gone")?;
    }
    // First, so that the last pod that got a label is stored by the time that it is looked for.
    record.end_labelling(view)?;
    dependent.map_or(Ok(()), |dependent| until_selector_seen(view, dependent))?;
    record.unlabel_pods(view)?;
    Ok(sweep(view, &record.token)?)
}
