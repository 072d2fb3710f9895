//! The workloads and CronJobs that a release keeps, adds, removes or renames.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::overlay::{Manifests, Pruning, Removal};
use super::rebase::{after_deploy, left_by_a_take_over};
use crate::api::keys;
use crate::engine::{Progress, Query, View};
use crate::labels::{Change, Selector};
use crate::migration::manifest::Update;
use crate::object::json::{items, set};
use crate::object::{Kind, Object};
use crate::workload::{POD_SPEC, REPLICAS, WORKLOADS, is_equivalent};

const KINDS: [Kind; 4] = [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet, Kind::CronJob];

#[derive(Default)]
pub struct Member<'a> {
    /// Its kind and name before the release, unless it is new.
    pub title: String,
    pub live: Option<&'a Object>,
    /// As the release has it. `None` if the release removes it.
    pub manifest: Option<Object>,
    /// The manifest as it would be stored.
    pub wanted: Option<Object>,
    /// What happens to its pods' labels before the release is applied.
    pub change: Option<Change>,
    /// Whether it may outlive the upgrade though the release lacks it. Such a one is never migrated.
    pub is_in_doubt: bool,
    pub note: Option<String>,
}

impl Member<'_> {
    pub fn update(&self) -> Option<Update<'_>> {
        Some(Update { old: self.live?, new: self.wanted.as_ref()? })
    }

    pub fn is_workload(&self) -> bool {
        self.live.or(self.wanted.as_ref()).is_some_and(|object| object.kind != Kind::CronJob)
    }

    pub fn is_renamed(&self) -> bool {
        self.update().is_some_and(|Update { old, new }| old.name() != new.name())
    }

    /// Whether it gets a SelectorMigration.
    pub fn migrates(&self) -> bool {
        self.change.is_some() && self.is_workload()
    }
}

/// The namespace's workloads and CronJobs, whole.
pub fn present(view: &View) -> Progress<Vec<&Object>> {
    let mut all = Vec::new();
    for kind in WORKLOADS {
        all.extend(view.unfolded(kind)?);
    }
    all.extend(view.if_allowed(Query::List(Kind::CronJob, Selector::everything()))?.unwrap_or_default());
    all.retain(|object| object.label(keys::MIGRATION).is_none());
    Ok(all)
}

fn member<'a>(manifests: &Manifests, live: Option<&'a Object>, manifest: Object) -> Member<'a> {
    let mut wanted = manifest.clone();
    if let Some(live) = live.filter(|_| manifests.old.is_none() && !manifests.are_whole) {
        *wanted.json_mut() = after_deploy(live.json(), manifest.json());
    }
    if let Some(name) = manifests.renames.get(manifest.name()).filter(|_| wanted.kind == Kind::Deployment) {
        wanted.set("/metadata/name", name.as_str());
    }
    let title = live.unwrap_or(&manifest).to_string();
    Member { title, live, manifest: Some(manifest), wanted: Some(wanted), ..Member::default() }
}

fn without_tag(image: &str) -> &str {
    let image = image.split('@').next().unwrap_or_default();
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(image, |(repository, _)| repository)
}

/// What its containers run, in whatever version.
fn programs(workload: &Object) -> Vec<String> {
    let program =
        |c: &Value| json!([c["image"].as_str().map(without_tag), c["command"], c["args"]]).to_string();
    items(workload.at(POD_SPEC), "/containers").iter().map(program).collect()
}

fn differs_only_in_versions(update: Update) -> bool {
    let [old, new] = [&update.migrated(), update.new].map(|workload| {
        let mut spec = workload.at(POD_SPEC).clone();
        for index in 0..items(&spec, "/containers").len() {
            set(&mut spec, &format!("/containers/{index}/image"), Value::Null);
        }
        spec
    });
    is_equivalent(&old, &new)
}

/// A Service's selector before and after the release.
pub type Switch = (Selector, Selector);

/// Whether a new Deployment that runs the same programs is the old one under another name. The old pods are to
/// get its labels, and with them its traffic and its access, so that alone is not enough.
fn is_a_rename(update: Update, services: &[Switch]) -> bool {
    let Update { old, new } = update;
    let takes_over =
        |(from, to): &Switch| from.matches(&old.template_labels()) && to.matches(&new.template_labels());
    services.iter().any(takes_over) || differs_only_in_versions(update)
}

/// Helm 3 removes nothing from an object that it takes over, so what the manifest drops would stay for good.
fn leftover(update: Update) -> Option<String> {
    left_by_a_take_over(update.migrated().at("/spec"), update.new.at("/spec"))
        .filter(|_| update.old.is_patched_by_helm())
}

/// The pairs of a removed and an added Deployment in which each has no other candidate, or none with a like name.
fn renames<'a, 'm>(
    removed: &[&'a Object],
    added: &[&'m Object],
    services: &[Switch],
) -> Vec<(&'a Object, &'m Object)> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    added.iter().for_each(|new| alike.entry(programs(new)).or_default().push(*new));
    let deployments = removed.iter().filter(|old| old.kind == Kind::Deployment);
    let all = deployments
        .flat_map(|old| alike.get(&programs(old)).into_iter().flatten().map(move |new| (*old, *new)));
    let candidates = Vec::from_iter(all.filter(|(old, new)| is_a_rename(Update { old, new }, services)));
    let shared_words = |(old, new): &(&Object, &Object)| {
        old.name().split('-').filter(|word| new.name().split('-').any(|other| other == *word)).count()
    };
    let is_the_best = |pair: &&(&Object, &Object)| {
        let mut rivals = candidates
            .iter()
            .filter(|other| (other.0.name() == pair.0.name()) != (other.1.name() == pair.1.name()));
        rivals.all(|rival| shared_words(rival) < shared_words(pair))
    };
    candidates.iter().filter(is_the_best).copied().collect()
}

/// `may_rename` is asked about each Deployment that the release would otherwise rename.
pub fn members<'a>(
    present: &[&'a Object],
    manifests: &Manifests,
    pruning: &Pruning,
    services: &[Switch],
    mends_take_overs: bool,
    mut may_rename: impl FnMut(&Object) -> bool,
) -> Vec<Member<'a>> {
    let (mut members, mut removed, mut added) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
    for kind in KINDS {
        added.extend(manifests.of_kind(kind).into_values().map(|manifest| (manifest.to_string(), manifest)));
    }
    for live in present.iter().copied() {
        let title = live.to_string();
        if let Some(manifest) = added.remove(&title) {
            members.push(member(manifests, Some(live), manifest));
        } else if let Some(removal) = pruning.removal(live).filter(|_| !live.is_deleting()) {
            let gone = Member {
                title: title.clone(),
                live: Some(live),
                is_in_doubt: removal == Removal::Likely,
                ..Member::default()
            };
            removed.insert(title, gone);
        }
    }
    // A Service that others stay behind says nothing about who takes over from whom.
    let staying = present.iter().filter(|live| !removed.contains_key(&live.to_string()));
    let staying = Vec::from_iter(staying.filter(|_| !removed.is_empty()).map(|live| live.template_labels()));
    let services = Vec::from_iter(
        services.iter().filter(|(from, _)| !staying.iter().any(|labels| from.matches(labels))).cloned(),
    );
    let sure = Vec::from_iter(removed.values().filter(|gone| !gone.is_in_doubt).filter_map(|gone| gone.live));
    let pairs =
        renames(&sure, &Vec::from_iter(added.values().filter(|new| new.kind == Kind::Deployment)), &services);
    for renamed in
        Vec::from_iter(pairs.into_iter().map(|(old, new)| member(manifests, Some(old), new.clone())))
    {
        let (Some(update), Some(gone)) = (renamed.update(), removed.get_mut(&renamed.title)) else {
            continue;
        };
        let is_smaller = renamed
            .manifest
            .as_ref()
            .and_then(|new| new.at(REPLICAS).as_i64())
            .is_some_and(|n| n < update.old.replicas());
        if is_smaller && pruning.removal(update.old) != Some(Removal::Named) {
            // It may be a canary, in manifests that are only a part of the release.
            gone.is_in_doubt = true;
        } else if let Some(field) = leftover(update).filter(|_| !mends_take_overs) {
            let new = update.new;
            gone.note = Some(format!(
                "it is not renamed to {}, because Helm 3 would keep its spec{field}, which {new} lacks",
                new.name()
            ));
        } else if may_rename(update.old) {
            removed.remove(&renamed.title);
            added.remove(&update.new.to_string());
            members.push(renamed);
        }
    }
    members.extend(
        added.into_values().map(|manifest| member(manifests, None, manifest)).chain(removed.into_values()),
    );
    members.sort_by_cached_key(|member| {
        (KINDS.iter().position(|kind| member.title.starts_with(kind.name())), member.title.clone())
    });
    members
}
