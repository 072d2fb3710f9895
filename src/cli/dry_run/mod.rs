//! Asks the API server, with dry runs, what it would refuse of a release.

mod ask;
mod outcome;

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;

pub use self::outcome::{Conflict, Outcome};
use crate::api::Reason;
use crate::engine::cluster::{Cluster, Failure, timed};
use crate::object::{Object, Release, escape};
use crate::release::{IMMUTABLE, Manifest, Obstacle, REFUSED, Verdict};

const WIDTH: usize = 32;

async fn discover(cluster: &Cluster, api_version: &str) -> Result<Vec<APIResource>, Failure> {
    let listed = match api_version.split_once('/') {
        Some((group, version)) => {
            timed(cluster.client.list_api_group_resources(&format!("{}/{}", escape(group), escape(version))))
                .await
        }
        None => timed(cluster.client.list_core_api_resources(&escape(api_version))).await,
    };
    match listed {
        Err(Failure::Stale(_)) => Ok(Vec::new()),
        listed => Ok(listed?.resources.into_iter().filter(|resource| !resource.name.contains('/')).collect()),
    }
}

/// A kind that the same input brings along may have no objects yet, or get another schema first.
fn is_defined_in(definitions: &[&Manifest], manifest: &Manifest) -> bool {
    let group = manifest.text("/apiVersion").split('/').next();
    definitions.iter().any(|crd| {
        Some(crd.text("/spec/group")) == group && crd.text("/spec/names/kind") == manifest.text("/kind")
    })
}

/// The answer for each manifest, in their order.
pub async fn each(cluster: &Cluster, manifests: &[Manifest]) -> Result<Vec<Outcome>, Failure> {
    let versions: BTreeSet<_> = manifests.iter().map(|manifest| manifest.text("/apiVersion")).collect();
    let discoveries = stream::iter(versions)
        .map(|version| async move { Ok::<_, Failure>((version, discover(cluster, version).await?)) });
    let resources: HashMap<_, _> = discoveries.buffer_unordered(WIDTH).try_collect().await?;
    let definitions =
        Vec::from_iter(manifests.iter().filter(|m| m.text("/kind") == "CustomResourceDefinition"));
    let outcomes = stream::iter(manifests).map(|manifest| async {
        let (version, kind) = (manifest.text("/apiVersion"), manifest.text("/kind"));
        let is_defined = is_defined_in(&definitions, manifest);
        match resources.get(version).into_iter().flatten().find(|resource| resource.kind == kind) {
            Some(resource) => {
                let mut outcome = Outcome::of_one();
                outcome.failure =
                    ask::examine(cluster, manifest, resource, is_defined, &mut outcome).await.err();
                outcome
            }
            None if is_defined => Outcome::of_one(),
            None => Outcome::error(format!(
                "{}: the cluster has no kind {kind} in {version}; is its CRD installed?",
                manifest.origin
            )),
        }
    });
    Ok(outcomes.buffered(WIDTH).collect().await)
}

/// The releases that the live objects belong to.
pub fn releases(outcomes: &[Outcome]) -> Vec<Release> {
    Vec::from_iter(
        outcomes.iter().filter_map(|outcome| outcome.live.as_ref()?.release()).collect::<HashSet<_>>(),
    )
}

/// Whatever the API server would refuse blocks, unless the verdict has found fault with that object already.
pub fn add_to(
    verdict: &mut Verdict,
    default_namespace: &str,
    manifests: &[Manifest],
    outcomes: Vec<Outcome>,
) {
    let (mut forbidden, mut failed) = (0, Vec::new());
    let drops_unknown_fields =
        outcomes.iter().flat_map(|outcome| &outcome.live).any(Object::is_patched_by_helm);
    for (manifest, mut outcome) in manifests.iter().zip(outcomes) {
        let (namespace, title) = (manifest.namespace(default_namespace), manifest.title());
        match outcome.failure {
            Some(Failure::Refused(_)) => forbidden += 1,
            Some(failure) => failed.push(format!("the dry run of {title} failed: {failure}")),
            None => {}
        }
        verdict
            .not_installed
            .retain(|empty| outcome.live.as_ref().is_none_or(|live| live.namespace() != empty));
        if drops_unknown_fields { &mut verdict.warnings } else { &mut outcome.errors }
            .extend(outcome.warnings);
        let is_known = |blocker: &Obstacle| {
            let is_refusal =
                [REFUSED, IMMUTABLE, Reason::ClaimChangeUnsupported.as_str()].contains(&blocker.reason);
            is_refusal && blocker.namespace == namespace && blocker.object == title
        };
        if !verdict.blockers.iter().any(is_known) {
            let invalid =
                outcome.errors.into_iter().map(|error| (REFUSED, format!("{error}. Correct the manifest.")));
            let fixed = outcome.conflicts.iter().filter(|conflict| !conflict.migratable).map(
                |Conflict { field, .. }| {
                    let cure = "Leave that field as it is, or give the object a new name";
                    (IMMUTABLE, format!("{title} changes {field}, which the API server refuses. {cure}."))
                },
            );
            let obstacle = |(reason, message)| Obstacle::of_the_upgrade(namespace, &title, reason, message);
            verdict.blockers.extend(invalid.chain(fixed).map(obstacle));
        }
    }
    verdict.unknown.extend(failed);
    verdict.unknown.extend((forbidden > 0).then(|| {
        format!("{forbidden} of the objects got no dry run, for lack of the right to write them, so only their selectors and labels were checked")
    }));
}
