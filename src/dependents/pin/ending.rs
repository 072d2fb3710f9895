//! Waiting for the pins that are about to begin or could end now.

use super::entry::Clock;
use super::facts::Tending;
use super::next::{Transition, next};
use super::record::Record;
use super::tend::until_selector_seen;
use crate::engine::{Halt, Progress, Query, View, until};
use crate::labels::Labels;
use crate::object::Object;

/// Each record, with the outline of its dependent.
fn recorded(view: &View) -> Progress<Vec<(Record, &Object)>> {
    let mut found = Vec::new();
    for record in view.list(view.records(), Record::any())?.iter().filter_map(Record::open) {
        let mut outlines = view.if_allowed(Query::Outlines(record.dependent.kind))?.into_iter().flatten();
        found.extend(outlines.find(|outline| record.is_for(outline)).map(|outline| (record, outline)));
    }
    Ok(found)
}

/// A pod that came between the answer to a pinning write and its landing would be covered late. A write that began
/// over two seconds ago is not waited for, as it may have been refused.
pub fn until_pins_have_landed(view: &View, clock: Clock) -> Progress {
    let is_recent = |record: &Record| clock.now.as_second() <= record.began.saturating_add(2);
    let is_any_coming =
        recorded(view)?.iter().any(|(record, one)| record.is_pending(one) && is_recent(record));
    until(!is_any_coming, || "a write that pins a selector".into())
}

fn has_ended(record: &Record, dependent: &Object) -> bool {
    record.pin_of(dependent).is_none() && !record.is_pending(dependent)
}

/// The client's rollout comes next, and its pods have another hash.
fn until_handed_back(view: &View, record: &Record) -> Progress {
    let Some(dependent) = view.get(record.dependent.kind, &record.dependent.name)? else { return Ok(()) };
    match record.return_fields(view, dependent) {
        Err(Halt::Write(..)) => until(false, || format!("{dependent} to get its field managers back")),
        returned => returned.and_then(|()| until_selector_seen(view, dependent)),
    }
}

/// Passes once each dependent that could be is as its user wrote it. With labels, only the pins of such pods count.
pub fn until_as_written(view: &View, labels: Option<&Labels>, clock: Clock) -> Progress {
    let mut is_any_left = false;
    for (record, dependent) in &recorded(view)? {
        let what = || format!("{dependent} to get its new selector");
        let Some(pin) = &record.pin_of(dependent) else {
            if has_ended(record, dependent) {
                until_handed_back(view, record)?;
            }
            continue;
        };
        let sites = pin.sites(dependent);
        for pinned in sites.iter().filter(|site| labels.is_none_or(|labels| site.entry.wants(labels))) {
            let facts = Tending { view, record, dependent, pin, pinned, clock }.facts()?;
            until(!matches!(next(pinned.entry, &facts), Transition::Release(_)), what)?;
            is_any_left = true;
        }
    }
    if is_any_left { view.confirm("a pin that stays") } else { Ok(()) }
}

/// The same, and once nothing is left of those pins.
pub fn until_unpinned(view: &View, labels: Option<&Labels>, clock: Clock) -> Progress {
    for (record, dependent) in &recorded(view)? {
        until(!has_ended(record, dependent), || format!("the rest of the pin of {dependent} to be removed"))?;
    }
    until_as_written(view, labels, clock)
}
