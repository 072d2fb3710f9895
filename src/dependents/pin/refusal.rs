//! The record of a refused selector change. The rest of its release may have been applied, or be about to
//! be, and those pins must not expire.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::activity::until_quiet;
use super::entry::Clock;
use super::record::Record;
use crate::api::{DependentPolicy, Spec, WorkloadRef, keys};
use crate::engine::{Progress, Propagation, View, Write, apply, until, until_time};
use crate::labels::Selector;
use crate::object::{Kind, Object, digest};

const KIND_OF_RECORD: &str = "refusal";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Refused {
    pub(super) workload: WorkloadRef,
    pub(super) selector: Option<Selector>,
    pub(super) user: String,
    /// What the requester may edit.
    pub(super) policy: DependentPolicy,
    pub(super) time: i64,
}

impl Refused {
    pub fn open(stored: &Object) -> Option<Self> {
        serde_json::from_str(stored.annotation(keys::REFUSED)?).ok()
    }
}

pub(super) fn all(view: &View) -> Progress<Vec<Refused>> {
    let stored = view.list(view.records(), Selector::having(keys::PIN_RECORD))?;
    Ok(stored.iter().filter_map(Refused::open).collect())
}

/// Records that the update which asked for this migration was refused at that second.
pub fn note(view: &View, spec: &Spec, user: &str, time: i64) -> Progress {
    let (workload, selector) = (spec.workload_ref.clone(), spec.selector.clone());
    let refused =
        Refused { workload, selector, user: user.into(), policy: spec.dependent_policy.clone(), time };
    // One for each user, so that a refusal with fewer rights doesn't take the place of one with more.
    let name =
        format!("reselect-refused-{}", digest(&json!([refused.workload, refused.user]).to_string(), 10));
    let annotate =
        |stored: &mut Object| stored.set_annotation(keys::REFUSED, Some(&json!(refused).to_string()));
    let Some(stored) = view.get(view.records(), &name)? else {
        let mut stored = Object::named(view.records(), &name);
        stored.set_label(keys::PIN_RECORD, Some(KIND_OF_RECORD));
        stored.set("/revision", 1);
        stored.set("/data", serde_json::Map::new());
        annotate(&mut stored);
        // Where a quota has no room for it, the pins' own records carry it.
        if view.objections(&[Write::create(stored.clone())])?.is_empty() {
            return apply([Write::create(stored)]);
        }
        let pins = view.list(view.records(), Record::any())?;
        return apply(pins.iter().filter_map(|record| Write::edit(record, annotate)));
    };
    apply(
        Write::edit(stored, annotate)
            .filter(|_| Refused::open(stored).is_none_or(|earlier| earlier.time < time)),
    )
}

/// Deletes the record once the update has passed, or no dependent can be waiting for it.
pub fn tend(view: &View, name: &str, clock: Clock) -> Progress {
    let stored = view.get(view.records(), name)?;
    let Some((stored, refused)) = stored.and_then(|stored| Some((stored, Refused::open(stored)?))) else {
        return Ok(());
    };
    let workload = view.get(refused.workload.kind.into(), &refused.workload.name)?;
    if workload.map(Object::selector) != refused.selector {
        let seconds = i64::try_from(clock.timing.pin.as_secs()).unwrap_or_default();
        let what = || format!("the rest of the release of {}", refused.workload);
        until_time(refused.time.saturating_add(seconds).saturating_mul(1000), clock.now, what)?;
        until_quiet(view, Kind::Service, seconds, clock)?;
        until(view.list(view.records(), Record::any())?.is_empty(), what)?;
    }
    view.confirm("the end of a refusal")?;
    apply([Write::delete(stored, Propagation::Background)])
}
