//! A pin that a release's plan has made. One workload may be getting the labels that another has, so its pods
//! are known by their revisions.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use super::activity::migrations;
use super::entry::Plan;
use super::state::{Pin, is_hash, live};
use crate::api::{Spec, WorkloadRef, keys};
use crate::dependents::kinds::Site;
use crate::dependents::makers;
use crate::engine::{Progress, View};
use crate::labels::Selector;
use crate::object::{Kind, Object, Pod};
use crate::workload::revision;

fn revisions(view: &View, workloads: &[WorkloadRef]) -> Progress<Vec<Selector>> {
    let mut hashes = Vec::new();
    for WorkloadRef { kind, name, .. } in workloads {
        let kind = Kind::from(*kind);
        let is_its =
            |child: &&Object| child.controller().is_some_and(|c| c.kind == kind.name() && c.name == *name);
        if kind == Kind::Deployment {
            let sets = view.outlines(Kind::ReplicaSet)?.iter().filter(is_its);
            hashes.extend(sets.filter_map(|set| {
                Some(Selector::label(keys::POD_TEMPLATE_HASH, set.label(keys::POD_TEMPLATE_HASH)?))
            }));
        } else if let Some(workload) = view.get(kind, name)? {
            let all = view.list(Kind::ControllerRevision, workload.selector())?.iter().filter(is_its);
            hashes.extend(all.map(|one| Selector::label(keys::REVISION_HASH, revision::pod_hash(one, kind))));
        }
    }
    Ok(hashes)
}

impl Plan {
    /// With the selectors for the site's pods, which hold whatever labels the migrations give them.
    pub(super) fn of(
        view: &View,
        dependent: &Object,
        site: &Site,
        narrows: bool,
    ) -> Progress<(Self, Vec<Selector>)> {
        let is_concerned = |spec: &Spec| {
            spec.release.iter().flat_map(|r| &r.wishes).any(|wish| wish.is_for(dependent, &site.pointer))
        };
        let running = migrations(view, Kind::Service)?.into_iter().filter(|m| m.ended().is_none());
        let specs = Vec::from_iter(running.map(|migration| migration.spec).filter(is_concerned));
        let movers =
            specs.iter().filter_map(|spec| Some((spec.workload_ref.clone(), spec.selector.clone()?)));
        let mut plan = Self { narrows, movers: movers.collect(), ..Self::default() };
        let revision = |pod: &&Pod| {
            let hash = Selector::from(pod.labels.clone()).only(|key| is_hash(key));
            if hash.is_empty() { pod.labels.clone() } else { hash.match_labels }
        };
        let mut members: BTreeSet<_> = live(view, &site.selector)?.iter().map(revision).collect();
        for maker in
            makers::all(view)?.into_iter().filter(|maker| site.selector.matches(&maker.template_labels()))
        {
            match WorkloadRef::deserialize(json!({"kind": maker.kind, "name": maker.name()})) {
                Ok(workload) => plan.workloads.push(workload),
                Err(_) => drop(members.insert(maker.template_labels())),
            }
        }
        for Spec { workload_ref: old, targets, .. } in &specs {
            if plan.workloads.contains(old) {
                plan.workloads
                    .extend(targets.iter().map(|new| WorkloadRef { name: new.name.clone(), ..old.clone() }));
            }
        }
        let members = members.into_iter().map(Into::into).chain(revisions(view, &plan.workloads)?).collect();
        Ok((plan, members))
    }

    /// A workload that has not got the selector that the wish counts on. Completes "waits for ...".
    pub(super) fn straggler(&self, view: &View) -> Progress<Option<String>> {
        for (workload, selector) in &self.movers {
            let live = view.get(workload.kind.into(), &workload.name)?;
            if live.is_some_and(|live| live.selector() != *selector) {
                return Ok(Some(format!("{workload} to get the selector {selector}")));
            }
        }
        Ok(None)
    }

    pub(super) fn has(&self, maker: &Object) -> bool {
        self.workloads
            .iter()
            .any(|workload| maker.kind == workload.kind.into() && maker.name() == workload.name)
    }
}

impl Pin {
    /// With the revisions that its workloads have rolled out since.
    pub(super) fn with_new_revisions(mut self, view: &View) -> Progress<Self> {
        for entry in self.entries.values_mut() {
            let new = entry.plan.as_ref().map(|plan| revisions(view, &plan.workloads)).transpose()?;
            entry.add_members(new.unwrap_or_default());
        }
        Ok(self)
    }
}
