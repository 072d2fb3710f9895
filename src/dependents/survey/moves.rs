//! The labels that the pods have and get, as one selector sees them.
//!
//! In a merge any pod may go to any target. That is all that matters to a selector of the whole. One of some
//! shards only is meant to gain and lose pods, and keeps its shards: for it, each source goes to its continuation.

use std::collections::BTreeSet;

use super::{Origin, Relabelling, Surveyor};
use crate::api::keys;
use crate::dependents::kinds::Site;
use crate::labels::{self, Change, Cohort, Labels};
use crate::object::Object;

const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";

#[derive(Default)]
pub(super) struct Moves {
    /// One for each distinct set of labels among the pods and the templates.
    pub all: Vec<Cohort>,
    by_shard: Vec<Cohort>,
    /// The template labels of every shard, if the sources are shards.
    shards: Vec<Labels>,
}

impl Moves {
    pub(super) fn of<'a>(change: &Relabelling, sites: impl Iterator<Item = &'a Site>) -> Self {
        let (key, value) = change.bridge.term();
        let named = Vec::from_iter(sites.filter_map(|site| site.selector.match_labels.get(POD_NAME)));
        let mut moves = Self::default();
        for Origin { workload, pods, relabeller, continuation } in &change.origins {
            let template = workload.template_labels();
            let mut samples =
                BTreeSet::from_iter(pods.iter().filter(|pod| pod.is_live).map(|pod| pod.labels.clone()));
            // A per-pod Service must follow even while its ordinal is scaled away.
            let ordinals = named
                .iter()
                .filter(|name| name.rsplit_once('-').is_some_and(|(set, _)| set == workload.name()));
            samples.extend(ordinals.map(|name| labels::with(&template, POD_NAME, name)));
            samples.insert(template);
            for labels in samples {
                let mut moved = relabeller.moved(labels::with(&labels, key, value));
                // Such pods get a hash that nobody can have named yet.
                let hashes =
                    moved.after.iter_mut().filter_map(|labels| labels.get_mut(keys::POD_TEMPLATE_HASH));
                hashes
                    .filter(|_| change.changes_hash)
                    .for_each(|hash| *hash = format!("{}-{hash}", change.bridge.token));
                let own = continuation.and_then(|target| moved.after.get(target));
                moves.by_shard.push(own.map_or(moved.clone(), |own| {
                    Cohort::relabelled(moved.before.clone(), vec![own.clone()])
                }));
                moves.all.push(moved);
            }
        }
        let others =
            change.untouched.map(|untouched| untouched.iter().map(|shard| shard.labels.clone()).collect());
        if let Some(others) = others.or_else(|| siblings_to_be(change.origins.first()?)) {
            let templates = change.origins.iter().map(|origin| origin.workload.template_labels());
            moves.shards = templates.chain(others).map(|labels| labels::with(&labels, key, value)).collect();
        }
        moves
    }
}

/// If a split's source is a shard already and stays that shard: its labels with each target's shard values.
fn siblings_to_be(Origin { workload, relabeller, continuation, .. }: &Origin) -> Option<Vec<Labels>> {
    let (own, changes) = (workload.template_labels(), &relabeller.changes);
    let shared = labels::common(changes.iter().map(|change| &change.new));
    let values = |change: &Change| {
        Labels::from_iter(change.new.clone().into_iter().filter(|(key, _)| !shared.contains_key(key)))
    };
    let kept = values(changes.get((*continuation)?)?);
    let stays = !kept.is_empty() && kept.iter().all(|(key, value)| own.get(key) == Some(value));
    stays.then(|| {
        changes.iter().map(|change| own.clone().into_iter().chain(values(change)).collect()).collect()
    })
}

impl Surveyor<'_> {
    pub(super) fn is_of_some_shards(&self, site: &Site) -> bool {
        self.moves.shards.iter().any(|labels| !site.selector.matches(labels))
    }

    pub(super) fn moves(&self, site: &Site) -> &[Cohort] {
        if self.is_of_some_shards(site) { &self.moves.by_shard } else { &self.moves.all }
    }

    /// The sources that the site is about, if it is about some shards only.
    fn shards_of(&self, site: &Site) -> impl Iterator<Item = &Origin<'_>> {
        let shards = self.change.origins.iter().zip(&self.moves.shards);
        shards.filter(move |(_, labels)| site.selector.matches(labels)).map(|(origin, _)| origin)
    }

    /// A shard that the site selects apart from others, and that goes away.
    pub(super) fn vanishing_shard(&self, site: &Site) -> Option<&Object> {
        let gone = self.shards_of(site).find(|origin| origin.continuation.is_none());
        gone.filter(|_| self.is_of_some_shards(site)).map(|origin| origin.workload)
    }

    /// The changes of the pods that the site is to keep.
    pub(super) fn changes(&self, site: &Site) -> Vec<Change> {
        if !self.is_of_some_shards(site) {
            return self.change.origins.iter().flat_map(|origin| origin.relabeller.changes.clone()).collect();
        }
        self.shards_of(site)
            .filter_map(|origin| origin.relabeller.changes.get(origin.continuation?).cloned())
            .collect()
    }
}
