//! Prometheus metrics. No label has a name or a namespace, so the number of series is fixed.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::api::{Phase, Status};
use crate::engine::Key;
use crate::engine::clock;
use crate::migration::protocol::Step;
use crate::object::Kind;

type Labels = Vec<(&'static str, String)>;

const PHASES: [Phase; 7] = [
    Phase::Planned,
    Phase::Blocked,
    Phase::Migrating,
    Phase::Paused,
    Phase::Aborting,
    Phase::Aborted,
    Phase::Complete,
];

pub struct Metrics {
    registry: Registry,
    /// What the gauges are worked out from at each scrape.
    known: Mutex<HashMap<Key, Known>>,
    /// Each pin's kind of dependent, and the second at which it began.
    known_pins: Mutex<HashMap<Key, (Kind, i64)>>,
    pins: Family<Labels, Gauge>,
    longest_pin: Gauge,
    migrations: Family<Labels, Gauge>,
    stalled: Family<Labels, Gauge>,
    suspended: Family<Labels, Gauge>,
    longest_hand_over: Gauge,
    leader: Gauge,
    durations: Family<Labels, Histogram>,
    hand_overs: Histogram,
    errors: Family<Labels, Counter>,
    admissions: Family<Labels, Counter>,
}

struct Known {
    phase: Option<Phase>,
    stalled: Option<String>,
    suspended: usize,
    hand_over_began: Option<Time>,
}

fn seconds_histogram() -> Histogram {
    Histogram::new(exponential_buckets(1.0, 2.0, 13))
}

fn age(time: &Time) -> i64 {
    clock::now().as_second() - time.0.as_second()
}

fn hand_over_began(status: &Status) -> Option<&Time> {
    status.hand_over_time.as_ref().filter(|_| Step::of(status).is_some_and(Step::is_in_hand_over))
}

impl Default for Metrics {
    fn default() -> Self {
        let mut m = Self {
            registry: Registry::with_prefix("reselect"),
            known: Mutex::default(),
            known_pins: Mutex::default(),
            pins: Family::default(),
            longest_pin: Gauge::default(),
            migrations: Family::default(),
            stalled: Family::default(),
            suspended: Family::default(),
            longest_hand_over: Gauge::default(),
            leader: Gauge::default(),
            durations: Family::new_with_constructor(seconds_histogram),
            hand_overs: seconds_histogram(),
            errors: Family::default(),
            admissions: Family::default(),
        };
        let registry = &mut m.registry;
        registry.register("migrations", "SelectorMigrations by phase", m.migrations.clone());
        registry.register("stalled_migrations", "Stalled SelectorMigrations by reason", m.stalled.clone());
        registry.register(
            "longest_handover_seconds",
            "Age of the oldest hand-over in progress",
            m.longest_hand_over.clone(),
        );
        registry.register(
            "suspended_autoscalers",
            "Autoscalers that can't scale, by the phase of their migration",
            m.suspended.clone(),
        );
        registry.register("pins", "Dependents that wait for their pods, by kind", m.pins.clone());
        registry.register("longest_pin_seconds", "Age of the oldest pin", m.longest_pin.clone());
        registry.register("leader", "1 while this replica runs the migrations", m.leader.clone());
        registry.register(
            "migration_duration_seconds",
            "From start to end of a migration",
            m.durations.clone(),
        );
        registry.register(
            "handover_duration_seconds",
            "How long a workload had no controller",
            m.hand_overs.clone(),
        );
        registry.register("errors", "Requests to the API server that failed", m.errors.clone());
        registry.register("admission_requests", "Calls to the webhook", m.admissions.clone());
        m
    }
}

impl Metrics {
    fn known(&self) -> MutexGuard<'_, HashMap<Key, Known>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn observe(&self, key: &Key, status: &Status) {
        let stalled = status.stalled().map(|condition| condition.reason.clone());
        self.known().insert(
            key.clone(),
            Known {
                phase: status.phase,
                stalled,
                suspended: status.suspended_autoscalers.len(),
                hand_over_began: hand_over_began(status).cloned(),
            },
        );
    }

    fn known_pins(&self) -> MutexGuard<'_, HashMap<Key, (Kind, i64)>> {
        self.known_pins.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn observe_pin(&self, key: &Key, pin: Option<(Kind, i64)>) {
        match pin {
            Some(pin) => self.known_pins().insert(key.clone(), pin),
            None => self.known_pins().remove(key),
        };
    }

    /// Forgets migrations, or pins, that are gone.
    pub fn retain(&self, kind: &str, exists: impl Fn(&Key) -> bool) {
        if kind == Kind::SelectorMigration.name() {
            self.known().retain(|key, _| exists(key));
        } else {
            self.known_pins().retain(|key, _| exists(key));
        }
    }

    pub fn record_transition(&self, before: &Status, after: &Status) {
        if let (Some(began), None) = (hand_over_began(before), hand_over_began(after)) {
            self.hand_overs.observe(age(began) as f64);
        }
        let ended = after.is_finished() && !before.is_finished();
        if let (true, Some(start), Some(strategy), Some(phase)) =
            (ended, &after.start_time, after.strategy, after.phase)
        {
            let labels = vec![("strategy", format!("{strategy:?}")), ("outcome", format!("{phase:?}"))];
            self.durations.get_or_create(&labels).observe(age(start) as f64);
        }
    }

    pub fn set_leading(&self, leading: bool) {
        self.leader.set(leading.into());
        self.known().clear();
        self.known_pins().clear();
    }

    pub fn count_error(&self, kind: &str) {
        self.errors.get_or_create(&vec![("kind", kind.into())]).inc();
    }

    pub fn count_admission(&self, outcome: &str) {
        self.admissions.get_or_create(&vec![("outcome", outcome.into())]).inc();
    }

    pub fn encode(&self) -> String {
        let known = self.known();
        for phase in PHASES {
            let (own, labels) = (
                known.values().filter(|known| known.phase == Some(phase)),
                vec![("phase", format!("{phase:?}"))],
            );
            self.migrations.get_or_create(&labels).set(own.clone().count() as i64);
            self.suspended.get_or_create(&labels).set(own.map(|known| known.suspended as i64).sum());
        }
        self.stalled.clear();
        for reason in known.values().filter_map(|known| known.stalled.clone()) {
            self.stalled.get_or_create(&vec![("reason", reason)]).inc();
        }
        self.longest_hand_over.set(
            known.values().filter_map(|k| k.hand_over_began.as_ref()).map(age).max().unwrap_or_default(),
        );
        let pins = self.known_pins();
        self.pins.clear();
        let usual = [Kind::Service, Kind::PodDisruptionBudget, Kind::NetworkPolicy].map(|kind| (kind, 0));
        for (kind, count) in pins.values().map(|(kind, _)| (*kind, 1)).chain(usual) {
            self.pins.get_or_create(&vec![("kind", kind.to_string())]).inc_by(count);
        }
        let now = clock::now().as_second();
        self.longest_pin
            .set(pins.values().map(|(_, began)| now.saturating_sub(*began)).max().unwrap_or_default());
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).ok();
        text
    }
}
