//! Judges a release against a cluster.

use crate::cli::{Error, dry_run, search};
use crate::engine::cluster::Cluster;
use crate::engine::{Driver, Outcome, Progress, View};
use crate::object::{Kind, Object, Release};
use crate::release::{self, Manifest, Manifests, Options, Verdict};

/// So that a cluster with hundreds of kinds still gets one readable line.
const MOST_NAMED: usize = 5;

pub async fn ask<T>(driver: &mut Driver, step: impl Fn(&View) -> Progress<T>) -> Result<T, Error> {
    match driver.ask(step).await? {
        Outcome::Done(answer) => Ok(answer),
        Outcome::Blocked(blocker) | Outcome::Refused(blocker) => Err(Error::Other(blocker.message)),
        Outcome::Waiting(what, _) | Outcome::Spinning(what) => {
            Err(Error::Other(format!("there is no {what}")))
        }
    }
}

/// Objects of kinds that no migration edits may select the pods too. They count as the release has them.
async fn search_other_kinds(
    cluster: &Cluster,
    manifests: &Manifests,
    verdict: &mut Verdict,
) -> Result<(), Error> {
    let search::OtherKinds { kinds, mut objects, mut unread } = search::other_kinds(cluster).await?;
    let written: Vec<Object> =
        kinds.into_iter().flat_map(|kind| manifests.of_kind(kind).into_values()).collect();
    objects.retain(|live| written.iter().all(|new| (new.kind, new.name()) != (live.kind, live.name())));
    let namespace = cluster.get(Kind::Namespace, &cluster.namespace).await.ok().flatten();
    verdict
        .search(&namespace.unwrap_or_else(|| manifests.bare_namespace()), objects.into_iter().chain(written));
    if unread.len() > MOST_NAMED {
        let more = unread.drain(MOST_NAMED..).count();
        unread.push(format!("{more} more kinds"));
    }
    verdict.unknown.extend((!unread.is_empty()).then(|| {
        format!(
            "{} could not be listed, so they were not searched for selectors of these pods",
            unread.join(", ")
        )
    }));
    Ok(())
}

pub async fn judge(cluster: &Cluster, manifests: &Manifests, options: &Options) -> Result<Verdict, Error> {
    let mut driver = Driver::new(cluster);
    let mut verdict = ask(&mut driver, |view| release::judge(view, manifests, options)).await?;
    let mut assessments = Vec::new();
    for workload in &verdict.workloads {
        assessments.push(ask(&mut driver, |view| release::preflight(view, workload)).await?);
    }
    verdict.take_in(assessments);
    if !verdict.relabelled.is_empty() {
        search_other_kinds(cluster, manifests, &mut verdict).await?;
    }
    Ok(verdict)
}

/// What can be told by reading.
pub async fn judge_all(
    cluster: &Cluster,
    manifests: &[Manifest],
    releases: &[Release],
    options: &Options,
) -> Result<Verdict, Error> {
    let mut verdict = Verdict::default();
    let mut all = Manifests::by_namespace(manifests, None, &cluster.namespace);
    // The release may leave a namespace altogether.
    for (namespace, _) in options.dropped.iter().flatten() {
        if all.iter().all(|one| one.namespace != *namespace) {
            all.push(Manifests { namespace: namespace.clone(), ..Manifests::default() });
        }
    }
    let are_several = all.len() > 1;
    for one in all {
        let one = Manifests { releases: releases.into(), ..one };
        let part = judge(&cluster.within(&one.namespace), &one, options).await?;
        verdict = verdict.and(if are_several { part.naming_its_namespace() } else { part });
    }
    Ok(verdict)
}

/// With what dry runs find, and less what the user accepts.
pub async fn verdict(cluster: &Cluster, manifests: &[Manifest], options: &Options) -> Result<Verdict, Error> {
    let manifests = Vec::from_iter(manifests.iter().filter(|manifest| manifest.is_lasting()).cloned());
    let outcomes = dry_run::each(cluster, &manifests).await?;
    let mut verdict = judge_all(cluster, &manifests, &dry_run::releases(&outcomes), options).await?;
    dry_run::add_to(&mut verdict, &cluster.namespace, &manifests, outcomes);
    verdict.accept(&options.accepted);
    Ok(verdict)
}
