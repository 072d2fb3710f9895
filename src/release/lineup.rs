//! The workloads and CronJobs that a release keeps, adds, removes or renames.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::overlay::{Manifests, Pruning};
use super::rebase::{after_deploy, left_by_a_take_over};
use crate::api::keys;
use crate::engine::{Progress, Query, View};
use crate::labels::{Change, Selector};
use crate::migration::manifest::Update;
use crate::object::json::{items, set};
use crate::object::{Kind, Object, managed_fields};
use crate::workload::{POD_SPEC, WORKLOADS, is_equivalent};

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
        all.extend(view.list(kind, Selector::everything())?);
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
    Member { title, live, manifest: Some(manifest), wanted: Some(wanted), change: None }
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
fn can_be_taken_over(update: Update) -> bool {
    let is_patched_by_helm =
        update.old.annotation(keys::HELM_RELEASE).is_some() && managed_fields::applier(update.old).is_none();
    !is_patched_by_helm || !left_by_a_take_over(update.migrated().at("/spec"), update.new.at("/spec"))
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
    mut may_rename: impl FnMut(&Object) -> bool,
) -> Vec<Member<'a>> {
    let mut members = Vec::new();
    for kind in WORKLOADS.into_iter().chain([Kind::CronJob]) {
        let (mut written, mut removed) = (manifests.of_kind(kind), Vec::new());
        let mut own = Vec::new();
        for live in present.iter().copied().filter(|live| live.kind == kind) {
            match written.remove(live.name()) {
                Some(manifest) => own.push(member(manifests, Some(live), manifest)),
                None => removed.extend((pruning.removes(live) && !live.is_deleting()).then_some(live)),
            }
        }
        let pairs = renames(&removed, &Vec::from_iter(written.values()), services).into_iter();
        let renamed = pairs.map(|(old, new)| member(manifests, Some(old), new.clone()));
        for renamed in Vec::from_iter(renamed) {
            if let Some(update) =
                renamed.update().filter(|update| can_be_taken_over(*update) && may_rename(update.old))
            {
                removed.retain(|live| live.name() != update.old.name());
                written.remove(update.new.name());
                own.push(renamed);
            }
        }
        own.extend(written.into_values().map(|manifest| member(manifests, None, manifest)));
        own.extend(removed.into_iter().map(|live| Member {
            title: live.to_string(),
            live: Some(live),
            manifest: None,
            wanted: None,
            change: None,
        }));
        own.sort_by(|one, other| one.title.cmp(&other.title));
        members.extend(own);
    }
    members
}
