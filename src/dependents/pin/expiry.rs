//! Whether anything suggests that a workload will yet follow a pin's wish.

use super::activity::{Migration, may_prolong, migrations};
use super::refusal::{self, Refused};
use super::state::Pinned;
use crate::api::Phase;
use crate::dependents::kinds::DependentKind;
use crate::dependents::makers::workloads;
use crate::engine::{Progress, View};
use crate::labels::Selector;
use crate::object::{Kind, Pod};

/// For how long a refusal or a migration explains a selector that is written after it.
const MEMORY_SECONDS: i64 = 600;

/// Why a pin must not expire.
pub(super) struct Stay {
    /// Completes "waits for ...".
    pub awaited: String,
    pub for_good: bool,
}

/// A policy's pin delays a revocation, so it stays only for a reason that is plainly its own, and only for
/// as long as that lasts. For any other, staying is the safe side.
pub(super) fn reason_to_stay(
    view: &View,
    kind: Kind,
    site: &Pinned,
    wish: &Selector,
    pods: &[&Pod],
) -> Progress<Option<Stay>> {
    let (is_policy, since) =
        (DependentKind::is_policy(kind), site.entry.since.saturating_sub(MEMORY_SECONDS));
    let stay = |awaited, for_good| Ok(Some(Stay { awaited, for_good }));
    let is_of_its_release = |refused: &Refused| {
        refused.user == site.entry.writer || refused.selector.iter().any(|s| wish.matches(&s.match_labels))
    };
    for refused in refusal::all(view)?.iter().filter(|r| r.time >= since && may_prolong(kind, &r.policy)) {
        if !is_policy || is_of_its_release(refused) {
            return stay(format!("{}, whose update was refused", refused.workload), !is_policy);
        }
    }
    let lost: Vec<_> = pods.iter().filter(|pod| !wish.matches(&pod.labels)).collect();
    for migration in migrations(view, kind)? {
        if migration.brings(&lost, wish) {
            return stay(format!("{} to give its pods these labels", migration.object), false);
        }
        let is_recent = migration.status.phase == Some(Phase::Complete) && migration.ended() >= Some(since);
        if is_recent
            && lost.iter().filter_map(|pod| migration.undone(&pod.labels)).any(|labels| wish.matches(&labels))
        {
            let Migration { object, spec, .. } = migration;
            return stay(format!("{} to get back the labels that {object} changed", spec.workload_ref), true);
        }
    }
    // Anyone who may edit a workload could start this one, so it keeps pods isolated but gives no peer access.
    let may_await_rollout = !is_policy || !site.is_peer;
    let rolling = workloads(view)?.into_iter().filter(|_| may_await_rollout).find(|workload| {
        wish.matches(&workload.template_labels())
            && lost.iter().any(|pod| workload.selector().matches(&pod.labels))
    });
    rolling.map_or(Ok(None), |workload| stay(format!("the rollout of {workload}"), false))
}
