//! What about the workload and its neighbours stops a migration, or is worth a warning.

use crate::api::{Reason, keys};
use crate::engine::{Blocker, Progress};
use crate::labels::Volatile;
use crate::labels::{Cohort, Selector, Stage};
use crate::migration::budget::Budget;
use crate::migration::context::Context;
use crate::migration::handover::hold;
use crate::migration::{disruption, roll};
use crate::object::{Kind, Object};

pub fn blockers(cx: &Context) -> Progress<Vec<Blocker>> {
    let (snapshot, mut blockers) = (cx.snapshot, Vec::new());
    for source in snapshot.sources() {
        blockers.extend(hold::foreign_finalizer(source));
        // OLM puts a Deployment back without being its controller.
        let olm = source.owners().into_iter().find(|owner| owner.kind == "ClusterServiceVersion");
        if let Some(owner) = source.controller().or(olm).filter(|_| !snapshot.keeps_name()) {
            blockers.push(Reason::WorkloadOwned.because(format!(
                "{source} is controlled by {} {}, which would create it again. Rename, split or merge it through that owner, or remove the ownerReference first.",
                owner.kind, owner.name
            )));
        }
    }
    blockers.extend(cx.namesakes()?.into_iter().flatten().map(|namesake| hold::name_taken(cx, namesake)));
    if snapshot.is_rolling() {
        blockers.extend(match Budget::resolve(cx.spec, &snapshot.source, snapshot.total()) {
            Ok(budget) if budget.surge > 0 => None,
            Ok(_) => {
                disruption::relative(cx, &cx.source_pods()?)?.into_iter().map(disruption::needs_surge).next()
            }
            Err(blocker) => Some(blocker),
        });
    }
    if snapshot.merges() || snapshot.targets.len() > 1 {
        blockers.extend(other_shards(cx)?);
    }
    Ok(blockers)
}

/// Deployments outside the migration whose pods a target would begin to select.
fn other_shards(cx: &Context) -> Progress<Vec<Blocker>> {
    let snapshot = cx.snapshot;
    let others = cx.view.outlines(Kind::Deployment)?.iter().filter(|other| {
        let mut named = cx.spec.sources().chain(snapshot.targets.iter().map(|target| &target.name));
        !other.is_deleting()
            && other.label(keys::MIGRATION).is_none()
            && named.all(|name| name != other.name())
    });
    let blocker = |other: &Object| {
        let labels = other.template_labels();
        let is_new = snapshot.sources().all(|source| !source.selector().matches(&labels));
        let selects =
            |selector: &Selector| *selector == other.selector() || is_new && selector.matches(&labels);
        let target = snapshot.targets.iter().find(|target| selects(&target.change.selector))?;
        Some(Reason::TargetsOverlap.because(format!(
            "target {} ({}) would select the pods of {other}. Delete this migration and create it with {} in mergeFrom, or with a label value that no shard has.",
            target.name, target.change.selector, other.name()
        )))
    };
    Ok(others.filter_map(blocker).collect())
}

/// For a migration that has nothing to do: what its writer may have expected of it.
pub fn left_undone(cx: &Context) -> Progress<Vec<String>> {
    let sizes = Vec::from_iter(cx.successors()?.into_iter().flatten().map(Object::replicas));
    let shares = cx.snapshot.shares(sizes.iter().sum());
    let [found, asked] =
        [&sizes, &shares].map(|counts| Vec::from_iter(counts.iter().map(i64::to_string)).join("/"));
    let mut warnings = Vec::from_iter((sizes != shares).then(|| {
        format!("the shards exist, so they keep their {found} pods; for {asked}, name every shard but the one in workloadRef in mergeFrom, and no other")
    }));
    let gone = cx.spec.merge_from.iter().filter(|name| cx.snapshot.targets.iter().all(|t| t.name != **name));
    warnings
        .extend(gone.map(|name| format!("Deployment {name} does not exist, so it is taken to be merged")));
    Ok(warnings)
}

pub struct Theft {
    pub blocker: Blocker,
    /// Whether the thief selects only the new labels, which the pods can get together with a stand-in owner.
    pub can_be_parked: bool,
}

impl Theft {
    pub fn of(thief: &Object, selector: &Selector, source: &Object, pods: &[&Cohort]) -> Option<Self> {
        let selects = |stage| pods.iter().any(|pods| pods.is_in(selector, stage));
        let blocker = Reason::PodsWouldBeStolen.because(format!(
            "the selector of {thief} also matches the pods of {source}, so it would adopt and delete them during the hand-over. Migrate it to a narrower selector first, or give these pods a label that it does not match."
        ));
        let can_be_parked = !selects(Stage::Before);
        (!can_be_parked || selects(Stage::Migrated)).then_some(Self { blocker, can_be_parked })
    }
}

/// A StatefulSet's or DaemonSet's pods have no owner during the hand-over.
pub fn thieves(cx: &Context) -> Progress<Vec<Theft>> {
    let (source, relabeller) = (&cx.snapshot.source, cx.snapshot.relabeller(0));
    if cx.snapshot.is_deployment() {
        return Ok(Vec::new());
    }
    let pods: Vec<_> = cx.source_pods()?.iter().map(|pod| relabeller.moved(pod.labels.clone())).collect();
    let pods = Vec::from_iter(&pods);
    let others = cx.view.outlines(Kind::DaemonSet)?.iter().chain(cx.view.outlines(Kind::ReplicaSet)?);
    let others = others.filter(|other| other.uid() != source.uid());
    Ok(others.filter_map(|other| Theft::of(other, &other.selector(), source, &pods)).collect())
}

pub fn warnings(cx: &Context) -> Progress<Vec<String>> {
    let source = &cx.snapshot.source;
    let targets = cx.snapshot.targets.iter();
    let mut warnings = Vec::from_iter(
        targets.flat_map(|one| Volatile::warnings(source.kind.name(), &one.name, &one.change.selector)),
    );
    if let Some(owner) = source.controller() {
        warnings.push(format!(
            "{source} is controlled by {} {}, which must already want the new selector, or it will try to put the old one back",
            owner.kind, owner.name
        ));
    }
    for source in cx.snapshot.sources().filter(|_| cx.snapshot.is_rolling()) {
        if roll::is_mid_rollout(source, &cx.sets_of(source)?) {
            warnings.push(format!("{source} is in the middle of a rollout, which RollingUpdate waits for"));
        }
    }
    Ok(warnings)
}
