//! Puts right what Helm leaves behind when it fails.

use std::collections::BTreeMap;

use kube::Api;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::core::GroupVersionKind;
use serde_json::json;

use super::program::{Entry, Helm};
use crate::cli::Error;
use crate::cli::output::{one_line, print};
use crate::cli::release::ask;
use crate::engine::Driver;
use crate::engine::cluster::{Cluster, Failure, timed};
use crate::labels::Selector;
use crate::object::json::merge_patch;
use crate::object::{Kind, Object};
use crate::release::emptied::{self, Emptied, Revision};
use crate::release::rebase::after_deploy;
use crate::release::{Manifest, Manifests};

/// Gives the Services that the last revisions have emptied their pods back, whatever the plan goes on to say.
pub async fn restore_services(
    helm: &Helm,
    cluster: &Cluster,
    history: &[Entry],
    is_dry_run: bool,
) -> Result<(), Error> {
    // A revision that is pending may be another Helm's work in progress, which only a rollback overrules.
    let is_rollback = helm.words.positional.first().is_some_and(|command| command == "rollback");
    let is_broken =
        |entry: &&Entry| entry.has_failed() || is_rollback && entry.status.starts_with("pending-");
    let failures = history.iter().take_while(is_broken).count();
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for entry in history.iter().take(failures + 1).filter(|_| failures > 0) {
        for mut manifests in
            Manifests::by_namespace(&helm.manifests(entry.revision).await?, None, &cluster.namespace)
        {
            manifests.new.retain(|manifest| manifest["kind"] == Kind::Service.name());
            if !manifests.new.is_empty() {
                let revisions = all.entry(manifests.namespace.clone()).or_default();
                revisions.push(Revision { number: entry.revision, has_failed: is_broken(&entry), manifests });
            }
        }
    }
    for (namespace, revisions) in all {
        let mut driver = Driver::new(&cluster.within(&namespace));
        for found in ask(&mut driver, |view| emptied::find(view, &revisions)).await? {
            if !is_dry_run {
                ask(&mut driver, |view| found.restore(view)).await?;
            }
            let Emptied { service, selector, revision, .. } = found;
            print(&one_line(&format!(
                "Service {namespace}/{} {} no pods, because the last upgrade or rollback failed half-way. {} its selector of revision {revision}, {}.",
                service.name(),
                if is_dry_run { "has" } else { "had" },
                if is_dry_run {
                    "Without --dry-run, this command first restores"
                } else {
                    "It has them back: restored"
                },
                Selector::from(selector)
            )))?;
        }
    }
    Ok(())
}

/// The object of this manifest, if it is there and is the release's.
async fn find(
    helm: &Helm,
    cluster: &Cluster,
    manifest: &Manifest,
) -> Result<Option<(Api<DynamicObject>, Object)>, Failure> {
    let api_version = manifest.text("/apiVersion");
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let found = async {
        let kind = GroupVersionKind::gvk(group, version, manifest.text("/kind"));
        let (resource, capabilities) = kube::discovery::pinned_kind(&cluster.client, &kind).await?;
        let api: Api<DynamicObject> = match capabilities.scope {
            kube::discovery::Scope::Cluster => Api::all_with(cluster.client.clone(), &resource),
            _ => Api::namespaced_with(
                cluster.client.clone(),
                manifest.namespace(&cluster.namespace),
                &resource,
            ),
        };
        // Its kind is of no account to whoever reads its marks.
        let live = Object::verbatim(Kind::Namespace, json!(api.get(manifest.text("/metadata/name")).await?));
        Ok((live.helm_release() == Some((&cluster.namespace, &helm.release))).then_some((api, live)))
    };
    match timed(found).await {
        Err(Failure::Stale(_)) => Ok(None),
        found => found,
    }
}

/// Gives an object this manifest and no more, where Helm would only add to what it has.
pub async fn revert(helm: &Helm, cluster: &Cluster, manifest: &Manifest) -> Result<(), Error> {
    let marks = json!({"metadata": {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": helm.release, "meta.helm.sh/release-namespace": cluster.namespace},
    }});
    let mut marked = manifest.json.clone();
    json_patch::merge(&mut marked, &marks);
    let as_helm = PatchParams { field_manager: Some("helm".into()), ..PatchParams::default() };
    let reverted = async {
        if let Some((api, live)) =
            find(helm, cluster, manifest).await?.filter(|(_, live)| live.is_patched_by_helm())
        {
            let patch = merge_patch(live.json(), &after_deploy(live.json(), &marked));
            timed(api.patch(live.name(), &as_helm, &Patch::Merge(patch))).await?;
        }
        Ok(())
    };
    // The server's words may quote a Secret.
    reverted.await.map_err(|why: Failure| {
        Error::Other(format!(
            "{} can't be rolled back ({}); compare it with `helm get manifest`",
            manifest.title(),
            why.kind()
        ))
    })
}

/// Deletes an object as Helm would have.
pub async fn prune(helm: &Helm, cluster: &Cluster, manifest: &Manifest) -> Result<(), Error> {
    let deleted = async {
        if let Some((api, live)) =
            find(helm, cluster, manifest).await?.filter(|(_, live)| !live.is_kept_by_helm())
        {
            let same = Preconditions { uid: Some(live.uid().into()), resource_version: None };
            timed(api.delete(live.name(), &DeleteParams::background().preconditions(same))).await?;
        }
        Ok(())
    };
    match deleted.await {
        Ok(()) | Err(Failure::Stale(_)) => Ok(()),
        Err(why) => Err(Error::Other(format!(
            "{} is left of the later revision; delete it yourself: {why}",
            manifest.title()
        ))),
    }
}
