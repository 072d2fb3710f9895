//! What the namespace's workloads and migrations show of a release that is on its way.

use super::entry::Clock;
use crate::api::{DependentAction, DependentPolicy, GuardedLabels, Mode, Phase, Spec, Status, keys};
use crate::dependents::kinds::DependentKind;
use crate::engine::{Progress, View, until, until_time};
use crate::labels::{Cohort, Labels, Selector, Stage};
use crate::object::{Kind, Object, Pod, derived_name};

/// A pinned policy delays a revocation, so only someone who may edit it can prolong that.
pub(super) fn may_prolong(kind: Kind, policy: &DependentPolicy) -> bool {
    !DependentKind::is_policy(kind)
        || DependentKind::of(kind).is_some_and(|k| k.asked(policy) == DependentAction::Update)
}

pub(super) struct Migration<'a> {
    pub object: &'a Object,
    pub spec: Spec,
    pub status: Status,
}

impl Migration<'_> {
    pub fn ended(&self) -> Option<i64> {
        self.status.completion_time.as_ref().map(|time| time.0.as_second())
    }

    fn is_automatic(&self) -> bool {
        self.object.label(keys::AUTOMATIC).is_some()
    }

    fn target_names(&self) -> impl Iterator<Item = &str> {
        self.status.plan.iter().flat_map(|plan| &plan.targets).map(|target| target.name.as_str())
    }

    /// The labels that this pod had before, if it is one of the migration's.
    pub fn undone(&self, pod: &Labels) -> Option<Labels> {
        let mut targets = self.status.plan.iter().flat_map(|plan| &plan.targets);
        let target =
            targets.find(|target| target.selector.parse::<Selector>().is_ok_and(|s| s.matches(pod)))?;
        let mut labels = pod.clone();
        labels.retain(|key, _| !target.set_labels.contains_key(key));
        labels.extend(target.retired_labels.clone());
        Some(labels)
    }

    /// Whether it has yet to end, and is to bring one of these pods or its replacement into the selector.
    pub fn brings(&self, pods: &[&&Pod], selector: &Selector) -> bool {
        let asked = || self.spec.selector.iter().map(|asked| asked.match_labels.clone()).collect();
        let labels = self.status.guard.as_ref().map_or_else(asked, |guard| guard.new_labels.clone());
        let stem = derived_name(&self.spec.workload_ref.name, "");
        self.ended().is_none()
            && (self.spec.mode == Mode::Run || self.spec.mode == Mode::Pause && self.status.guard.is_some())
            && pods.iter().any(|pod| pod.name.starts_with(&stem))
            && Cohort::relabelled(Labels::new(), labels)
                .is_covered(std::slice::from_ref(selector), Stage::Migrated)
    }

    /// Whether it sets or removes this label.
    fn touches(&self, key: &String) -> bool {
        let mut targets = self.status.plan.iter().flat_map(|plan| &plan.targets);
        targets.any(|target| target.set_labels.contains_key(key) || target.remove_labels.contains(key))
    }
}

pub(super) fn migrations<'a>(view: &'a View, kind: Kind) -> Progress<Vec<Migration<'a>>> {
    let all = view.list(Kind::SelectorMigration, Selector::everything())?.iter();
    let read = |object: &'a Object| {
        Some(Migration { object, spec: Spec::read(object).ok()?, status: object.into() })
    };
    Ok(all.filter_map(read).filter(|migration| may_prolong(kind, &migration.spec.dependent_policy)).collect())
}

/// Whether the selector has each of these pods only because a migration has changed its labels.
pub fn are_all_moved_in(view: &View, selector: &Selector, pods: &[&Pod]) -> Progress<bool> {
    if pods.is_empty() {
        return Ok(true);
    }
    let migrations = under_way_or_done(view)?;
    Ok(pods.iter().all(|pod| {
        let made_it =
            |m: &&Migration| m.target_names().any(|name| pod.name.starts_with(&derived_name(name, "")));
        migrations
            .iter()
            .filter(made_it)
            .filter_map(|m| m.undone(&pod.labels))
            .any(|before| !selector.matches(&before))
    }))
}

/// The same for a workload's template.
pub fn is_moved(view: &View, workload: &Object) -> Progress<bool> {
    let is_of_its_kind = |m: &Migration| Kind::from(m.spec.workload_ref.kind) == workload.kind;
    Ok(under_way_or_done(view)?
        .iter()
        .any(|m| is_of_its_kind(m) && m.target_names().any(|name| name == workload.name())))
}

fn under_way_or_done(view: &View) -> Progress<Vec<Migration<'_>>> {
    let mut all = migrations(view, Kind::Service)?;
    all.retain(|m| m.status.start_time.is_some() && m.status.phase != Some(Phase::Aborted));
    Ok(all)
}

/// Whether a migration that has yet to relabel its pods counts this dependent as its own.
pub(super) fn is_awaited(view: &View, dependent: &Object) -> Progress<bool> {
    let mut guards = migrations(view, Kind::Service)?.into_iter().filter_map(|m| m.status.guard);
    Ok(guards.any(|guard| {
        guard.pods != GuardedLabels::New && guard.dependents.iter().any(|uid| uid == dependent.uid())
    }))
}

/// Whether a release that is still moving has begun to give pods a label that this selector asks for.
pub(super) fn is_being_given(view: &View, kind: Kind, selector: &Selector, clock: Clock) -> Progress<bool> {
    let since = clock.now.as_second().saturating_sub_unsigned(clock.timing.pin.as_secs());
    let mut recent = migrations(view, kind)?
        .into_iter()
        .filter(|m| m.is_automatic() && m.ended().is_none_or(|end| end >= since));
    Ok(recent.any(|migration| selector.keys().any(|key| migration.touches(key))))
}

/// Passes once no automatic migration has moved for this many seconds. One that is stuck does not count.
pub(super) fn until_quiet(view: &View, kind: Kind, seconds: i64, clock: Clock) -> Progress {
    for migration in migrations(view, kind)?
        .iter()
        .filter(|m| m.is_automatic() && m.status.stalled().is_none() && m.spec.mode != Mode::Pause)
    {
        let what = || format!("the rest of the release that began {}", migration.object);
        until(migration.ended().is_some(), what)?;
        until_time(
            migration.ended().unwrap_or_default().saturating_add(seconds + 1).saturating_mul(1000),
            clock.now,
            what,
        )?;
    }
    Ok(())
}
