//! Whatever has a pod template. A selector that fits today's pods must fit tomorrow's too.

use crate::api::keys;
use crate::engine::{Progress, Query, View};
use crate::object::{Kind, Object};
use crate::workload::WORKLOADS;

const BATCHES: [Kind; 2] = [Kind::CronJob, Kind::Job];

/// The outlines of the user's workloads, with their templates' labels.
pub(super) fn workloads(view: &View) -> Progress<Vec<&Object>> {
    view.prefetch(WORKLOADS.map(Query::Outlines))?;
    let lists: Vec<_> = WORKLOADS.into_iter().map(|kind| view.outlines(kind)).collect::<Progress<_>>()?;
    Ok(lists.into_iter().flatten().filter(|workload| workload.label(keys::MIGRATION).is_none()).collect())
}

/// The workloads, the CronJobs and the suspended Jobs. Any other Job has its pods, or has ended.
pub fn all(view: &View) -> Progress<Vec<&Object>> {
    view.prefetch(WORKLOADS.into_iter().chain(BATCHES).map(Query::Outlines))?;
    let mut makers = workloads(view)?;
    for kind in BATCHES {
        let batches = view.if_allowed(Query::Outlines(kind))?.unwrap_or_default().iter();
        makers.extend(batches.filter(|batch| kind == Kind::CronJob || batch.at("/spec/suspend") == true));
    }
    makers.retain(|maker| !maker.is_deleting());
    Ok(makers)
}

/// Whether it keeps pods running.
pub(super) fn is_running(maker: &Object) -> bool {
    !BATCHES.contains(&maker.kind) && (maker.kind == Kind::DaemonSet || maker.replicas() > 0)
}

/// The kinds that [`all`] has had to leave out, for lack of a right.
pub(super) fn unseen(view: &View) -> Progress<Vec<Kind>> {
    let unseen = |kind| Ok(view.if_allowed(Query::Outlines(kind))?.is_none().then_some(kind));
    BATCHES.into_iter().filter_map(|kind| unseen(kind).transpose()).collect()
}
