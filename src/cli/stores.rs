//! Which store a command uses, and finding a migration in either.

use serde_json::{Value, json};

use super::change::workload;
use super::{Error, rights};
use crate::api::{Spec, Status};
use crate::engine::Store;
use crate::engine::cluster::{Cluster, Failure};
use crate::labels::Selector;
use crate::object::{Kind, Object};
use crate::release::Manifest;

async fn list(cluster: &Cluster, store: Store, everywhere: bool) -> Result<Vec<Object>, Failure> {
    let namespace = (!everywhere).then_some(cluster.namespace.as_str());
    cluster.using(store).list(Kind::SelectorMigration, namespace, &Selector::everything()).await
}

async fn has_crd(cluster: &Cluster) -> Result<bool, Failure> {
    Ok(cluster.directory().await?.serves(Kind::SelectorMigration))
}

/// Those of the cluster's namespace, or of all. Whoever may read only one store gets that one's.
pub async fn migrations(cluster: &Cluster, everywhere: bool) -> Result<Vec<Object>, Failure> {
    let in_maps = list(cluster, Store::ConfigMaps, everywhere).await;
    if !has_crd(cluster).await? {
        return in_maps;
    }
    match (list(cluster, Store::Resources, everywhere).await, in_maps) {
        (Ok(one), Err(Failure::Refused(_))) => Ok(one),
        (Err(Failure::Refused(_)), Ok(one)) if !one.is_empty() => Ok(one),
        (resources, in_maps) => Ok([resources?, in_maps?].concat()),
    }
}

/// With the store for new migrations.
pub async fn chosen(cluster: Cluster, is_local: bool) -> Result<Cluster, Failure> {
    let uses_maps = !has_crd(&cluster).await?
        || is_local && !rights::lacking(&cluster, rights::for_store(Store::Resources)).await?.is_empty();
    Ok(cluster.using(if uses_maps { Store::ConfigMaps } else { Store::Resources }))
}

async fn unfinished_in_maps(cluster: &Cluster) -> Result<Vec<Object>, Failure> {
    match list(cluster, Store::ConfigMaps, false).await {
        Err(Failure::Refused(_)) => Ok(Vec::new()),
        all => Ok(all?.into_iter().filter(|migration| !Status::from(migration).is_finished()).collect()),
    }
}

/// With the store that tells what is under way in the namespace.
pub async fn at_work(cluster: Cluster) -> Result<Cluster, Failure> {
    match unfinished_in_maps(&cluster).await?.is_empty() {
        true => chosen(cluster, false).await,
        false => Ok(cluster.using(Store::ConfigMaps)),
    }
}

/// What was begun in ConfigMaps for these manifests is finished there.
pub async fn resuming(cluster: &Cluster, manifests: &[Manifest]) -> Result<Cluster, Failure> {
    let is_for_these = |migration: &Object| {
        let spec = Spec::read(migration).unwrap_or_default();
        let is_its = |one: &Manifest| {
            one.is_of(spec.workload_ref.kind.into()) && one.text("/metadata/name") == spec.final_name()
        };
        manifests.iter().any(is_its)
    };
    let is_begun = unfinished_in_maps(cluster).await?.iter().any(is_for_these);
    Ok(cluster.clone().using(if is_begun { Store::ConfigMaps } else { cluster.store }))
}

/// The namespace and store that this migration is in.
pub fn home(cluster: &Cluster, migration: &Object) -> Cluster {
    cluster.within(migration.namespace()).using(Store::of(migration))
}

/// By name, or else the workload's most relevant: running, then waiting, then the latest.
pub fn pick(all: Vec<Object>, wanted: &str, namespace: &str) -> Result<Object, Error> {
    let name = wanted.strip_prefix("selmig/").or(wanted.strip_prefix("selectormigration/")).unwrap_or(wanted);
    let reference = workload(wanted).ok().map(|reference| json!(reference));
    let is_a_source = |m: &Object, reference: &Value| {
        let is_merged = m.items("/spec/mergeFrom").contains(&reference["name"])
            && reference["kind"] == Kind::Deployment.name();
        is_merged || m.at("/spec/workloadRef") == reference
    };
    let candidates =
        all.into_iter().filter(|m| m.name() == name || reference.as_ref().is_some_and(|r| is_a_source(m, r)));
    let rank = |m: &Object| {
        let status = Status::from(m);
        (
            m.name() == name,
            status.step.is_some(),
            !status.is_finished(),
            m.text("/metadata/creationTimestamp").to_string(),
        )
    };
    candidates
        .max_by_key(rank)
        .ok_or_else(|| Error::Other(format!("no SelectorMigration for {wanted:?} in namespace {namespace}")))
}
