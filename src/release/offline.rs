//! A plan with no cluster: the old release stands in for one.

use std::sync::Arc;

use serde_json::json;

use super::judge::{Options, judge_mended, preflight};
use super::overlay::{Manifests, is_of};
use super::reading;
use super::verdict::{Verdict, Workload};
use crate::api::Handling;
use crate::dependents::kinds::installed;
use crate::dependents::search;
use crate::engine::{Offline, Progress};
use crate::object::{Kind, Object};
use crate::workload::WORKLOADS;

const UNKNOWN: &str = "with no cluster, nothing is known of dependents and workloads outside these manifests, of orphans, finalizers and running migrations, of what has drifted, or of what admission refuses. Any DaemonSet is counted as one pod";

/// Only what can stand in the way of this workload, so that a large release is not read for each.
fn around(whole: &Offline, neighbours: &[&Object], workload: &Workload) -> Offline {
    let (kind, name) = (Kind::from(workload.reference.kind), &workload.reference.name);
    let own = whole.objects.iter().find(|object| object.kind == kind && object.name() == name);
    let pod = own.filter(|_| kind != Kind::Deployment).map(|own| {
        let metadata = json!({"name": format!("{name}-0"), "namespace": whole.namespace, "labels": own.template_labels(), "ownerReferences": [own.as_controller()]});
        Object::new(Kind::Pod, json!({"metadata": metadata}))
    });
    let others = neighbours
        .iter()
        .copied()
        .filter(|other| Some(*other) != own && (other.kind != Kind::DaemonSet || pod.is_some()));
    let objects = own.into_iter().chain(others).cloned().chain(pod.clone()).collect();
    Offline { namespace: whole.namespace.clone(), objects, directory: whole.directory.clone() }
}

/// It takes the manifests, because at the limits on input each copy of them is about 150 MiB.
pub fn plan(manifests: Manifests, options: &Options) -> Progress<Verdict> {
    let directory = Arc::new(installed::implied_by(manifests.old.iter().flatten().chain(&manifests.new)));
    let dependents = installed::kinds(&directory);
    let judged = dependents.iter().filter(|dependent| dependent.rule.handling != Handling::Warn);
    let mut mended = reading::mend(manifests, &Vec::from_iter(judged));
    let kinds =
        dependents.iter().map(|d| d.kind).chain(WORKLOADS).chain([Kind::CronJob, Kind::Job, Kind::Pod]);
    let mut old = mended.manifests.old.take().unwrap_or_default();
    let mut objects = vec![mended.manifests.bare_namespace()];
    for kind in kinds {
        objects.extend(old.iter().filter(|manifest| is_of(manifest, kind)).map(|manifest| {
            let mut object = mended.manifests.object(kind, manifest);
            object.set("/metadata/uid", object.to_string());
            object
        }));
    }
    // The judge finds the workloads among the objects.
    old.retain(|manifest| !WORKLOADS.into_iter().any(|kind| is_of(manifest, kind)));
    mended.manifests.old = Some(old);
    let manifests = &mended.manifests;
    let whole = Offline { namespace: manifests.namespace.clone(), objects, directory };
    let mut verdict = whole.run(|view| judge_mended(view, &mended, options))?;
    // An autoscaler is left alone in place, and the selectors have been judged.
    let blocks_by_name =
        |kind| dependents.iter().any(|d| d.kind == kind && !d.can_follow() && !d.rule.references.is_empty());
    let neighbours: Vec<_> = whole
        .objects
        .iter()
        .filter(|o| [Kind::Namespace, Kind::DaemonSet].contains(&o.kind) || blocks_by_name(o.kind))
        .collect();
    let assess = |workload: &Workload| match workload.migration {
        Some(_) => around(&whole, &neighbours, workload).run(|view| preflight(view, workload)),
        None => Ok(Default::default()),
    };
    verdict.take_in(verdict.workloads.iter().map(assess).collect::<Progress<_>>()?);
    let others =
        search::kinds(&whole.directory).into_iter().flat_map(|kind| manifests.of_kind(kind).into_values());
    verdict.search(&manifests.bare_namespace(), others);
    verdict.unknown.push(UNKNOWN.into());
    Ok(verdict)
}
