//! The ControllerRevision that vouches for a pin. The `edit` role can't write one, so an annotation alone
//! makes us do nothing. It outlives the pin until the pods have lost its labels.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::entry::{Clock, Entry};
use super::state::{Pin, label_key};
use crate::api::keys;
use crate::dependents::evidence::Prober;
use crate::engine::{Progress, View, Write, apply, until_time};
use crate::labels::{Labels, Selector};
use crate::object::managed_fields;
use crate::object::{ANNOTATIONS, Identity, Object, RESOURCE_VERSION, digest};

const VERSION: u32 = 3;
/// Longer than any admission request lasts. After this, an unchanged dependent will stay unchanged.
const ADMISSION_SECONDS: i64 = 45;
/// A wait that ended longer ago was broken off, and pods may have been labelled since.
const WAIT_COUNTS_FOR_MS: i64 = 15_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    version: u32,
    pub(super) token: String,
    #[serde(alias = "service")]
    pub dependent: Identity,
    /// The version that the pinning write was made against.
    resource_version: String,
    pub began: i64,
    /// Format 1 kept these two here.
    #[serde(default, skip_serializing)]
    previous: Labels,
    #[serde(default, skip_serializing)]
    expires: i64,
}

fn name(token: &str) -> String {
    format!("reselect-hold-{token}")
}

/// Who owns the spec, unless we have taken a part of it.
fn managers(dependent: &Object) -> Option<String> {
    let entries = dependent.items(managed_fields::POINTER).iter();
    let owning: Value = entries.filter(|entry| managed_fields::owns_content(entry)).cloned().collect();
    (!managed_fields::has_content_of_ours(dependent)).then(|| owning.to_string())
}

impl Record {
    /// `cause` tells this attempt from others on the same version.
    pub(super) fn new(dependent: &Object, cause: &str, clock: Clock) -> Self {
        let resource_version = dependent.text(RESOURCE_VERSION).to_string();
        Self {
            version: VERSION,
            token: digest(&format!("{}/{resource_version}/{cause}", dependent.uid()), 10),
            dependent: dependent.into(),
            resource_version,
            began: clock.now.as_second(),
            previous: Labels::new(),
            expires: 0,
        }
    }

    /// The pin that the dependent is under, or else a new one with its record stored.
    pub(super) fn found_or_begun(
        view: &View,
        dependent: &Object,
        cause: Prober,
        clock: Clock,
    ) -> Progress<(Self, Pin)> {
        let (record, mut pin) = match Self::vouching_for(view, dependent)? {
            Some(found) => found,
            None => {
                let record = Self::new(dependent, cause.token, clock);
                record.create(view, dependent)?;
                (record.clone(), Pin::new(&record.token))
            }
        };
        // Two migrations that disagree would write to the dependent by turns.
        pin.temporary_labels = cause.labels.clone().into_iter().chain(pin.temporary_labels).collect();
        Ok((record, pin))
    }

    /// Selects the records of all pins.
    pub fn any() -> Selector {
        Selector::label(keys::PIN_RECORD, "true")
    }

    pub fn open(stored: &Object) -> Option<Self> {
        let record = Self::deserialize(stored.at("/data")).ok()?;
        ((1..=VERSION).contains(&record.version) && name(&record.token) == stored.name()).then_some(record)
    }

    pub(super) fn stored<'a>(&self, view: &'a View) -> Progress<Option<&'a Object>> {
        view.get(view.records(), &name(&self.token))
    }

    /// The pin that the dependent is really under.
    pub(super) fn vouching_for(view: &View, dependent: &Object) -> Progress<Option<(Self, Pin)>> {
        let Some(stated) = Pin::of(dependent) else {
            return Ok(None);
        };
        let record = view.get(view.records(), &name(&stated.token))?.and_then(Self::open);
        Ok(record.and_then(|record| Some((record.clone(), record.pin_of(dependent)?))))
    }

    /// By name, because `kubectl replace --force` makes another object of it.
    pub fn is_for(&self, object: &Object) -> bool {
        object.kind == self.dependent.kind && object.name() == self.dependent.name
    }

    pub fn pin_of(&self, dependent: &Object) -> Option<Pin> {
        let mut pin = Pin::of(dependent).filter(|pin| pin.token == self.token && self.is_for(dependent))?;
        for entry in pin.entries.values_mut().filter(|entry| self.version == 1 && entry.since == 0) {
            entry.had = self.previous.clone().into();
            entry.add_members([entry.had.clone()]);
            (entry.since, entry.expires) = (self.began, self.expires);
        }
        Some(pin)
    }

    pub(super) fn create(&self, view: &View, dependent: &Object) -> Progress {
        let mut stored = Object::named(view.records(), &name(&self.token));
        stored.set_label(keys::MIGRATION, Some(&self.token));
        stored.set_label(keys::PIN_RECORD, Some("true"));
        stored.set_annotation(keys::SELECTOR_MANAGERS, managers(dependent).as_deref());
        stored.set("/revision", 1);
        stored.set("/data", json!(self));
        apply(self.stored(view)?.is_none().then(|| Write::create(stored)))
    }

    pub(super) fn is_pending(&self, dependent: &Object) -> bool {
        // A mirror may still have an earlier version.
        dependent.version() <= self.resource_version.parse().unwrap_or_default()
    }

    /// Passes once the write that pins the dependent can no longer come.
    pub(super) fn until_too_late(&self, dependent: &Object, clock: Clock) -> Progress {
        let end = if self.is_pending(dependent) { self.began.saturating_add(ADMISSION_SECONDS) } else { 0 };
        until_time(end.saturating_mul(1000), clock.now, || format!("the update of {dependent}"))
    }

    fn annotation<'a>(&self, view: &'a View, key: &str) -> Progress<Option<&'a str>> {
        Ok(self.stored(view)?.and_then(|stored| stored.annotation(key)))
    }

    fn annotate(&self, view: &View, key: &str, value: &str) -> Progress {
        apply(
            self.stored(view)?
                .and_then(|stored| Write::edit(stored, |stored| stored.set_annotation(key, Some(value)))),
        )
    }

    /// A write of ours takes the selector from its field manager, so this notes first who that is.
    pub(super) fn edit(
        &self,
        view: &View,
        dependent: &Object,
        pin: &Pin,
        change: impl FnOnce(&mut Pin, &mut Object),
    ) -> Progress<Option<Write>> {
        let write = Write::edit(dependent, |dependent| {
            let mut pin = pin.clone();
            change(&mut pin, dependent);
            pin.store(dependent);
        });
        let managers = managers(dependent).filter(|_| write.is_some());
        managers.map_or(Ok(()), |managers| self.annotate(view, keys::SELECTOR_MANAGERS, &managers))?;
        Ok(write)
    }

    /// Otherwise the user's next server-side apply would conflict with us.
    pub(super) fn return_fields(&self, view: &View, dependent: &Object) -> Progress {
        let earlier =
            self.annotation(view, keys::SELECTOR_MANAGERS)?.and_then(|text| serde_json::from_str(text).ok());
        // With nothing noted, the selector was taken by a migration, which gives it back itself.
        let earlier: Vec<Value> = match earlier {
            None if managed_fields::has_content_of_ours(dependent) => return Ok(()),
            earlier => earlier.unwrap_or_default(),
        };
        apply(Write::edit(dependent, |dependent| managed_fields::give_back(dependent, &earlier)))
    }

    /// Before the first pod gets this entry's label.
    pub(super) fn note_label(&self, view: &View, number: u32, entry: &Entry) -> Progress {
        let key = label_key(&self.token, number);
        if self.annotation(view, &key)?.is_none() {
            self.annotate(view, &key, &entry.takers())
        } else {
            Ok(())
        }
    }

    /// The keys of the labels that pods may have. Earlier formats listed their numbers, or had only the first.
    fn labels(&self, view: &View) -> Progress<BTreeSet<String>> {
        let listed =
            self.annotation(view, keys::PIN_LABELS)?.and_then(|text| serde_json::from_str(text).ok());
        let numbers = listed.unwrap_or(Vec::from_iter((self.version < VERSION).then_some(0)));
        let noted = self.stored(view)?.and_then(|stored| stored.at(ANNOTATIONS).as_object());
        let keys = noted.into_iter().flat_map(Map::keys).filter(|key| key.starts_with(keys::PIN_PREFIX));
        Ok(keys.cloned().chain(numbers.into_iter().map(|number| label_key(&self.token, number))).collect())
    }

    /// Keeps the notes in step with the pin. Only its own loop may, or two versions of it would write by turns.
    pub(super) fn note_takers(&self, view: &View, pin: &Pin) -> Progress {
        pin.entries.iter().try_for_each(|(number, entry)| {
            let key = label_key(&self.token, *number);
            self.annotation(view, &key)?.map_or(Ok(()), |_| self.annotate(view, &key, &entry.takers()))
        })
    }

    pub(super) fn end_labelling(&self, view: &View) -> Progress {
        self.labels(view)?.iter().try_for_each(|key| self.annotate(view, key, ""))
    }

    pub(super) fn unlabel_pods(&self, view: &View) -> Progress {
        for key in self.labels(view)? {
            let pods = view.pods(Selector::having(&key))?;
            view.confirm("the end of a pin's label")?;
            apply(pods.iter().filter_map(|pod| Write::pod_label(pod, &key, None)))?;
        }
        Ok(())
    }

    /// Passes once this long has gone by since it began to wait for `what`.
    pub(super) fn until_waited(&self, view: &View, what: &str, time: Duration, clock: Clock) -> Progress {
        let key = format!("{}{}", keys::PIN_TIMER, digest(what, 10));
        let began = self.annotation(view, &key)?.and_then(|began| began.parse::<i64>().ok());
        let end = began.map(|began| began.saturating_add_unsigned(time.as_secs().saturating_mul(1000)));
        match end.filter(|end| clock.now.as_millisecond() < end.saturating_add(WAIT_COUNTS_FOR_MS)) {
            _ if time.is_zero() => Ok(()),
            Some(end) => until_time(end, clock.now, || what.into()),
            None => self.annotate(view, &key, &clock.now.as_millisecond().to_string()),
        }
    }
}
