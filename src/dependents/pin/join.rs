//! What a migration does to a pin before it changes any label.

use std::collections::BTreeSet;

use super::entry::{Carrier, Clock, Entry, Goal, Plan};
use super::facts::Tending;
use super::record::Record;
use super::state::{is_ours_or_a_hash, pinned};
use crate::dependents::edits::{Dependent, Edit};
use crate::dependents::evidence::{self, Prober};
use crate::dependents::kinds::{Site, local_sites};
use crate::engine::{Halt, Progress, View, Write, apply, until};
use crate::labels::{Change, Labels, Selector};
use crate::object::{Identity, Kind, Object};

/// A migration that is changing one workload's labels.
pub struct Mover {
    pub token: String,
    /// The workload's selector before.
    pub selector: Selector,
    pub changes: Vec<Change>,
    /// The key by which the dependents on its bridge select the pods.
    pub bridge_key: &'static str,
    pub bridged: Vec<Dependent>,
}

impl Mover {
    /// The template's labels, before and after.
    fn stages(&self) -> impl Iterator<Item = &Labels> {
        self.changes.iter().flat_map(|change| [&change.old, &change.new])
    }

    pub(super) fn has(&self, pod: &Labels) -> bool {
        self.stages().any(|labels| Selector::from(labels.clone()).matches(pod))
    }

    /// Whether it takes its pods into the selector, or out of it.
    pub(super) fn crosses(&self, selector: &Selector) -> bool {
        let staged = selector.only(|key| self.stages().any(|labels| labels.contains_key(key)));
        self.stages().any(|labels| staged.matches(labels))
            && !self.stages().all(|labels| staged.matches(labels))
    }

    /// If it has the site on its bridge.
    pub(super) fn edit_of(&self, dependent: &Object, site: &Site) -> Option<(&Edit, &str)> {
        let mut edits =
            self.bridged.iter().filter(|known| known.is(dependent)).flat_map(|known| &known.edits);
        edits
            .find(|edit| edit.pointer == site.pointer && edit.interim == site.selector)
            .zip(Some(self.bridge_key))
    }

    /// What selects, before and after, those of the workload's pods that `had` selects. It leaves out
    /// labels that no selector names, because the next rollout may change them.
    pub fn members(&self, had: &Selector, pods: &[&Labels]) -> Vec<Selector> {
        let selectors = self.changes.iter().map(|change| &change.selector).chain([&self.selector, had]);
        let named: BTreeSet<_> = selectors.flat_map(Selector::keys).collect();
        let per_pod = had.only(|key| {
            let is_in_template = self.stages().any(|labels| labels.contains_key(key));
            !is_in_template && !is_ours_or_a_hash(key) && pods.iter().all(|pod| had.admits(key, pod.get(key)))
        });
        let member = |labels: &Labels| Selector::from(labels.clone()).only(|key| named.contains(key));
        self.stages()
            .map(member)
            .filter(|m| !m.is_empty())
            .map(|member| member.completed_by(&per_pod))
            .collect()
    }
}

/// A site that has some of a migration's pods, and is pinned or is to be.
pub struct Joining {
    pub dependent: Identity,
    pub pointer: String,
    /// What the site selected when it was surveyed.
    pub selector: Selector,
    pub members: Vec<Selector>,
    /// As it stands, it would lose the pods.
    pub needs_label: bool,
    /// What its release's plan has for it, and whether that narrows it.
    pub planned: Option<(Selector, bool)>,
}

fn as_surveyed(dependent: &Object, pointer: &str, selector: &Selector) -> Progress<Site> {
    let mut sites = local_sites(dependent).into_iter();
    let site = sites.find(|site| site.pointer == pointer && site.selector == *selector);
    site.ok_or_else(|| Halt::Wait(format!("{dependent} to stop changing")))
}

/// Passes once each site will keep the pods through the change. Every migration writes to the
/// dependent, so an unpinning that was decided without it fails its guard.
pub fn join(view: &View, migration: Prober, joinings: &[Joining], clock: Clock) -> Progress {
    for joining in joinings {
        let Some(dependent) = view.find(&joining.dependent)? else { continue };
        let site = as_surveyed(dependent, &joining.pointer, &joining.selector)?;
        let (_, mut pin) = Record::found_or_begun(view, dependent, migration, clock)?;
        let number = match (pin.find(&site).map(|pinned| pinned.number), &joining.planned) {
            (Some(number), _) => number,
            (None, None) => pin.add(Entry::new(&site.selector, Goal::Follow, clock)),
            (None, Some((wish, narrows))) => {
                let (plan, members) = Plan::of(view, dependent, &site, *narrows)?;
                pin.add(Entry {
                    plan: Some(plan),
                    members,
                    ..Entry::new(&site.selector, Goal::Planned(wish.clone()), clock)
                })
            }
        };
        let entry = pin.entries.entry(number).or_default();
        entry.follow(joining.members.clone());
        if joining.needs_label {
            entry.carrier = Carrier::Label;
        }
        pin.migrations.insert(migration.token.into());
        apply(Write::edit(dependent, |dependent| {
            if pin.find(&site).is_none() {
                pin.select(dependent, &site.pointer, number, &site.selector);
            }
            pin.store(dependent);
        }))?;
    }
    for joining in joinings {
        let Some(dependent) = view.find(&joining.dependent)? else { continue };
        until(!joining.needs_label, || format!("{dependent} to select its pods by a label of its own"))?;
        if dependent.kind == Kind::Service {
            evidence::until_service_seen(view, dependent)?;
        }
        // A roll stops an old pod only after this, so the new one must not wait for the pin's own turn.
        if let Some((record, pin)) = &Record::vouching_for(view, dependent)? {
            for pinned in pin.sites(dependent).iter().filter(|pinned| pinned.is_labelled) {
                Tending { view, record, dependent, pin, pinned, clock }.label_pods()?;
            }
        }
    }
    Ok(())
}

/// The migration no longer relies on any pin.
pub fn leave(view: &View, token: &str) -> Progress {
    for (outline, _) in pinned(view)?.into_iter().filter(|(_, pin)| pin.migrations.contains(token)) {
        let Some(dependent) = view.find(&outline.into())? else { continue };
        let Some((_, mut pin)) = Record::vouching_for(view, dependent)? else { continue };
        pin.migrations.remove(token);
        apply(Write::edit(dependent, |dependent| pin.store(dependent)))?;
    }
    Ok(())
}

/// A site that lacks a migration's pods, and whose user has written the labels that they are to get.
#[derive(Debug)]
pub struct Stranded {
    pub dependent: Identity,
    pub pointer: String,
    /// What the site selected when it was surveyed.
    pub selector: Selector,
    /// What its user wrote.
    pub wish: Selector,
    /// Selects the migration's pods as they are now.
    pub back: Selector,
    /// Whether that also selects all that the site has. If not, it takes a label.
    pub suffices: bool,
}

/// With no webhook, a dependent may get its new selector before the pods have the labels. This pins it to those pods.
pub fn rescue(view: &View, migration: Prober, stranded: &[Stranded], clock: Clock) -> Progress {
    for Stranded { dependent, pointer, selector, wish, back, suffices } in stranded {
        let Some(dependent) = view.find(dependent)? else { continue };
        let site = as_surveyed(dependent, pointer, selector)?;
        view.confirm("a rescue")?;
        let (record, pin) = Record::found_or_begun(view, dependent, migration, clock)?;
        apply(record.edit(view, dependent, &pin, |pin, dependent| {
            let number = pin.find(&site).map(|pinned| pinned.number).unwrap_or_else(|| {
                let mut entry = Entry::new(back, Goal::Rescued(wish.clone()), clock);
                // The pods that it has are to stay even if the wish is dropped.
                entry.add_members((!suffices).then(|| selector.clone()));
                pin.add(entry)
            });
            let entry = pin.entries.entry(number).or_default();
            entry.add_members([back.clone()]);
            entry.had = back.clone();
            if !suffices {
                entry.carrier = Carrier::Label;
            }
            let in_force = if entry.carrier == Carrier::Label { selector } else { back };
            pin.select(dependent, pointer, number, in_force);
        })?)?;
    }
    Ok(())
}
