//! A pin as the dependent carries it. It is all in one annotation, so that a write that is guarded by the
//! dependent's version can't cross a user's or a migration's.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::earlier;
use super::entry::{Carrier, Entry};
use crate::api::keys;
use crate::dependents::evidence::Prober;
use crate::dependents::kinds::{Site, local_sites, scope, site_at, write_selector};
use crate::engine::{Progress, Query, View};
use crate::labels::{Form, Labels, Selector};
use crate::object::{Kind, Object, Pod, digest};

/// Beyond this many selectors, one list of all pods is cheaper than one for each.
const MOST_LISTS: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pin {
    pub token: String,
    /// One for each pinned site, under the number that the site is tagged with.
    pub(super) entries: BTreeMap<u32, Entry>,
    /// A number is not used twice, because pods may still have its label.
    next: u32,
    /// Tokens of the migrations that rely on it. It doesn't end while one runs.
    pub(super) migrations: BTreeSet<String>,
    /// For its probe.
    pub(super) temporary_labels: Labels,
}

/// A site that is pinned.
pub struct Pinned<'a> {
    pub(super) number: u32,
    pub entry: &'a Entry,
    pub(super) site: Site,
    /// What we gave it.
    pub(super) selector: Selector,
    pub(super) is_labelled: bool,
    /// Terms that a user's merge patch has put beside ours.
    pub(super) merged: Option<Selector>,
}

impl Pinned<'_> {
    /// The live pods that it has or should have.
    pub(super) fn pods<'a>(&self, view: &'a View) -> Progress<Vec<&'a Pod>> {
        let (entry, scope) = (self.entry, scope(view, self.site.within.as_deref())?);
        let mut lists =
            Vec::from_iter(entry.members.iter().chain(entry.wish()).chain([&self.selector]).cloned());
        if lists.len() > MOST_LISTS {
            lists = vec![Selector::everything()];
        }
        view.prefetch(lists.iter().cloned().map(Query::Pods))?;
        let mut pods = BTreeMap::new();
        for selector in lists {
            pods.extend(live(view, &selector)?.into_iter().map(|pod| (&pod.uid, pod)));
        }
        let is_its = |pod: &Pod| {
            entry.wants(&pod.labels) || self.selector.matches(&pod.labels) && !entry.has_lost(pod)
        };
        Ok(pods.into_values().filter(|pod| scope.matches(&pod.labels) && is_its(pod)).collect())
    }

    /// The pods that it selects only because of our label or their hash.
    pub(super) fn strays<'a>(&self, view: &'a View) -> Progress<Vec<&'a Pod>> {
        let mut pods =
            if self.entry.carrier == Carrier::Own { Vec::new() } else { live(view, &self.selector)? };
        pods.retain(|pod| self.entry.has_lost(pod));
        Ok(pods)
    }

    pub(super) fn is_spare_for(&self, peer: &Site) -> bool {
        self.entry.wish() == Some(&peer.selector) && self.site.grants.overlaps(&peer.grants)
    }
}

pub(super) fn live<'a>(view: &'a View, selector: &Selector) -> Progress<Vec<&'a Pod>> {
    Ok(view.pods(selector.clone())?.iter().filter(|pod| pod.is_live).collect())
}

/// The outlines of the namespace's dependents that say that they are pinned.
pub(super) fn pinned(view: &View) -> Progress<Vec<(&Object, Pin)>> {
    let records = view.list(view.records(), Selector::label(keys::PIN_RECORD, "true"))?.iter();
    let named =
        |record: &Object| Kind::deserialize(record.at("/data/dependent/kind")).unwrap_or(Kind::Service);
    let kinds: HashSet<_> = records.map(named).collect();
    view.prefetch(kinds.iter().copied().map(Query::Outlines))?;
    // A right that was taken away for one custom kind must not stop the pins of the others.
    let list = |kind| match kind {
        Kind::Custom(_) => Ok(view.if_allowed(Query::Outlines(kind))?.unwrap_or_default()),
        _ => view.outlines(kind),
    };
    let mut lists: Vec<_> = kinds.into_iter().map(list).collect::<Progress<_>>()?;
    lists.sort_by_key(|list| list.first().map(|object| object.kind.resource()));
    Ok(lists.into_iter().flatten().filter_map(|outline| Some((outline, Pin::of(outline)?))).collect())
}

pub fn wishes(view: &View) -> Progress<Vec<Selector>> {
    let entries = pinned(view)?.into_iter().flat_map(|(_, pin)| pin.entries.into_values());
    Ok(entries.filter_map(|entry| entry.wish().cloned()).collect())
}

pub(super) fn is_hash(key: &str) -> bool {
    [keys::POD_TEMPLATE_HASH, keys::REVISION_HASH].contains(&key)
}

/// Whether no manifest would select by this key.
pub(super) fn is_ours_or_a_hash(key: &str) -> bool {
    key.starts_with(keys::PREFIX) || is_hash(key)
}

pub(super) fn label_key(token: &str, number: u32) -> String {
    match number {
        0 => format!("{}{token}", keys::PIN_PREFIX),
        _ => format!("{}{token}-{number}", keys::PIN_PREFIX),
    }
}

impl Pin {
    pub(super) fn new(token: &str) -> Self {
        Self { token: token.into(), ..Self::default() }
    }

    pub(super) fn prober(&self) -> Prober<'_> {
        Prober { token: &self.token, labels: &self.temporary_labels, occasion: "" }
    }

    /// What the object says. Only a [`Record`](super::Record) shows that it is ours.
    pub fn of(object: &Object) -> Option<Self> {
        let stated = object.annotation(keys::PIN).filter(|text| text.contains(r#""goal":"#));
        stated.map_or_else(
            || serde_json::from_value(earlier::pin(object)?).ok(),
            |text| serde_json::from_str(text).ok(),
        )
    }

    pub(super) fn add(&mut self, entry: Entry) -> u32 {
        let number = self.next;
        self.entries.insert(number, entry);
        self.next = number.saturating_add(1);
        number
    }

    /// Selects the pods that we have labelled for this entry.
    pub(super) fn label(&self, number: u32) -> Selector {
        Selector::label(&label_key(&self.token, number), "true")
    }

    pub(super) fn pinned<'a>(
        &self,
        number: u32,
        entry: &'a Entry,
        site: &Site,
        selector: Selector,
    ) -> Pinned<'a> {
        let is_labelled = selector == self.label(number);
        Pinned { number, entry, site: site.clone(), selector, is_labelled, merged: None }
    }

    /// `None` if the site is not pinned, or someone has overwritten it.
    pub fn find(&self, site: &Site) -> Option<Pinned<'_>> {
        let found = |number, entry, selector, merged: Labels| Pinned {
            merged: (!merged.is_empty()).then(|| merged.into()),
            ..self.pinned(number, entry, site, selector)
        };
        if let Some(number) = site.tag {
            return Some(found(
                number,
                self.entries.get(&number)?,
                site.selector.clone(),
                site.merged.clone(),
            ));
        }
        // A label of ours tells the site wherever a list has shifted it to.
        let has_label =
            |number: &u32| site.selector.match_labels.contains_key(&label_key(&self.token, *number));
        let is_here = |entry: &Entry| entry.pointer.is_empty() || entry.pointer == site.pointer;
        let maps =
            || self.entries.iter().filter(|(_, entry)| !entry.term.is_empty() && site.form == Form::Map);
        let (number, entry) =
            maps().find(|(number, _)| has_label(number)).or_else(|| maps().find(|(_, e)| is_here(e)))?;
        let (term, sent) = (Selector::from(entry.term.clone()), &site.selector);
        // A patch leaves a term of ours in place. Beside the user's own former terms, a new one tells nothing.
        let ours = term.only(|key| is_ours_or_a_hash(key) && !entry.had.has_key(key));
        let merged = sent.only(|key| *sent != term && !ours.match_labels.contains_key(key));
        let is_intact = *sent == term || !ours.is_empty() && ours.matches(&sent.match_labels);
        is_intact.then(|| found(*number, entry, term, merged.match_labels))
    }

    pub fn sites(&self, object: &Object) -> Vec<Pinned<'_>> {
        local_sites(object).iter().filter_map(|site| self.find(site)).collect()
    }

    /// Makes the site select this while it is pinned.
    pub(super) fn select(&mut self, object: &mut Object, pointer: &str, number: u32, selector: &Selector) {
        write_selector(object, pointer, selector, Some(number));
        let is_map = site_at(object, pointer).is_some_and(|site| site.form == Form::Map);
        if let Some(entry) = self.entries.get_mut(&number).filter(|_| is_map) {
            entry.term = selector.match_labels.clone();
            entry.pointer = if object.kind == Kind::Service { String::new() } else { pointer.into() };
        }
    }

    /// Writes a site's selector, and leaves it pinned if it is.
    pub fn write_through(object: &mut Object, site: &Site, selector: &Selector) {
        let pin = Self::of(object).filter(|_| site.form == Form::Map);
        match pin.and_then(|pin| Some((pin.find(site)?.number, pin))) {
            Some((number, mut pin)) => {
                pin.select(object, &site.pointer, number, selector);
                pin.store(object);
            }
            None => write_selector(object, &site.pointer, selector, site.tag),
        }
    }

    pub(super) fn unpin(&mut self, object: &mut Object, pinned: &Pinned, selector: &Selector) {
        match self.entries.remove(&pinned.number).is_some_and(|entry| entry.is_spare) {
            true => pinned.site.remove_rule(object),
            false => write_selector(object, &pinned.site.pointer, selector, None),
        }
    }

    /// With no entry left, this takes our marks off.
    pub(super) fn store(&self, object: &mut Object) {
        let first = self.entries.values().next();
        object.set_annotation(keys::PIN, first.map(|_| json!(self).to_string()).as_deref());
        if object.kind == Kind::Service {
            let marker = first.map(|entry| digest(&json!([&self.token, &entry.term]).to_string(), 10));
            object.set_label(keys::MARKER, marker.as_deref());
            // A pin that an earlier release stored has this too.
            object.set_annotation(keys::WISH, None);
        }
    }
}
