//! Whether anything suggests that a workload will yet follow a pin's wish.

use super::activity::{Migration, may_prolong, migrations};
use super::entry::Stay;
use super::refusal::{self, Refused};
use super::state::Pinned;
use crate::api::{Phase, WorkloadRef};
use crate::dependents::kinds::DependentKind;
use crate::dependents::makers::workloads;
use crate::engine::{Progress, View};
use crate::labels::Selector;
use crate::object::{Kind, Object, Pod};

/// For how long a refusal or a migration explains a selector that is written after it.
const MEMORY_SECONDS: i64 = 600;

/// A policy's pin delays a revocation, so it stays only for a reason that is plainly its own, and only for
/// as long as that lasts. For any other, staying is the safe side.
pub(super) fn reason_to_stay(
    view: &View,
    kind: Kind,
    pinned: &Pinned,
    wish: &Selector,
    pods: &[&Pod],
) -> Progress<Option<Stay>> {
    let (is_policy, since) =
        (DependentKind::is_policy(kind), pinned.entry.since.saturating_sub(MEMORY_SECONDS));
    let stay = |awaits, for_good| Ok(Some(Stay { awaits, for_good }));
    let is_for_its_pods = |refused: &Refused| refused.selector.iter().any(|s| wish.matches(&s.match_labels));
    let refusals = refusal::all(view)?.into_iter().filter(|refused| {
        let is_of_its_release = refused.user == pinned.entry.writer.user || is_for_its_pods(refused);
        refused.time >= since && may_prolong(kind, &refused.policy) && (!is_policy || is_of_its_release)
    });
    if let Some(refused) = refusals.max_by_key(is_for_its_pods) {
        return stay(format!("{}, whose update was refused", refused.workload), !is_policy);
    }
    let lost: Vec<_> = pods.iter().filter(|pod| !wish.matches(&pod.labels)).collect();
    for migration in migrations(view, kind)? {
        if migration.brings(&lost, wish) {
            return stay(format!("{} to give its pods these labels", migration.object), false);
        }
        let is_recent = migration.status.phase == Some(Phase::Complete) && migration.ended() >= Some(since);
        let WorkloadRef { kind, name, .. } = &migration.spec.workload_ref;
        let is_it = |workload: &&Object| workload.kind == (*kind).into() && workload.name() == name;
        if is_recent
            && !workloads(view)?.into_iter().filter(is_it).any(|back| wish.matches(&back.template_labels()))
            && lost.iter().filter_map(|pod| migration.undone(&pod.labels)).any(|labels| wish.matches(&labels))
        {
            let Migration { object, spec, .. } = migration;
            return stay(format!("{} to get back the labels that {object} changed", spec.workload_ref), true);
        }
    }
    // Anyone who may edit a workload could start this one, so it keeps pods isolated but gives no peer access.
    let may_await_rollout = !is_policy || !pinned.site.is_peer();
    let rolling = workloads(view)?.into_iter().filter(|_| may_await_rollout).find(|workload| {
        wish.matches(&workload.template_labels())
            && lost.iter().any(|pod| workload.selector().matches(&pod.labels))
    });
    rolling.map_or(Ok(None), |workload| stay(format!("the rollout of {workload}"), false))
}
