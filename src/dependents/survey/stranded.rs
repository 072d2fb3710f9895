//! Finds the selectors that were changed before the migration, and the way back to their pods.

use super::Surveyor;
use crate::api::{DependentAction, keys};
use crate::dependents::kinds::{DependentKind, Site};
use crate::dependents::pin::{self, Pin, Stranded};
use crate::engine::Progress;
use crate::labels::{self, Form, Move, Selector, translate};
use crate::object::{Kind, Object, Pod};

impl Surveyor<'_> {
    fn live(&self, selector: &Selector) -> Progress<Vec<&Pod>> {
        Ok(self.change.bridge.view.pods(selector.clone())?.iter().filter(|pod| pod.is_live).collect())
    }

    /// A new Service can have its pods early. A new policy or budget takes effect when it was meant to.
    fn may_rescue(&self, kind: &DependentKind, object: &Object) -> bool {
        let has_a_budget = kind.kind == Kind::PodDisruptionBudget && self.has_a_budget;
        kind.can_be_pinned()
            && self.action(kind) == DependentAction::Update
            && !object.is_opted_out()
            && (kind.kind == Kind::Service || object.count("/metadata/generation") > 1)
            && !has_a_budget
    }

    /// The wish in the old labels, from the widest form to the narrowest.
    fn ways_back(&self, form: Form, wish: &Selector, moves: &[&Move]) -> Vec<Selector> {
        let undo = |m: &&Move| Some(Move { before: m.after.first()?.clone(), after: vec![m.before.clone()] });
        let workload = self.change.workload;
        let own =
            if form == Form::Map { workload.selector().match_labels.into() } else { workload.selector() };
        let undone = translate(wish, form, &Vec::from_iter(moves.iter().filter_map(undo)), &own);
        let narrow = undone.last.completed_by(&own);
        let narrower = narrow.completed_by(&workload.template_labels().into());
        let mut shared = labels::common(self.change.pods.iter().map(|pod| &pod.labels));
        shared.retain(|key, _| [keys::POD_TEMPLATE_HASH, keys::REVISION_HASH].contains(&key.as_str()));
        let narrowest = narrower.completed_by(&shared.into());
        let both = (!undone.widened).then_some(undone.interim);
        both.into_iter().chain([narrow, narrower, narrowest]).filter(|way| !way.is_empty()).collect()
    }

    pub(super) fn stranded(
        &self,
        kind: &DependentKind,
        object: &Object,
        site: &Site,
    ) -> Progress<Option<Stranded>> {
        let pin = Pin::of(object);
        let entry = pin.as_ref().and_then(|pin| pin.find(site)).map(|pinned| pinned.entry);
        let wish = match entry {
            Some(entry) => entry.wish.as_ref().filter(|_| entry.rescued),
            None => Some(&site.selector),
        };
        let Some(wish) = wish.filter(|_| self.may_rescue(kind, object)) else {
            return Ok(None);
        };
        let is_left_out = |m: &&Move| {
            let is_member = entry.is_some_and(|entry| entry.needs_label && entry.has_member(&m.before));
            let mut ways_in = site.alternatives.iter().chain([&site.selector]);
            m.after.iter().all(|labels| wish.matches(labels))
                && !is_member
                && !ways_in.any(|s| s.matches(&m.before))
        };
        let left_out: Vec<_> = self.moves(site).iter().filter(is_left_out).collect();
        // One of a shard that others are merged into has its own pods.
        let has_its_shard =
            self.is_of_some_shards(site) && self.moves.all.iter().any(|m| site.selector.matches(&m.before));
        if left_out.is_empty() || has_its_shard || self.change.pods.iter().all(|pod| !pod.is_live) {
            return Ok(None);
        }
        if site.reaches_further(self.change.bridge.view, self.change.bridge.namespace, &[wish])? {
            return Ok(None);
        }
        // One that has other pods in its own right has lost nothing that we know of.
        let had = self.live(&site.selector)?;
        let (view, makers) = (self.change.bridge.view, self.other_makers()?);
        if entry.is_none() {
            for maker in makers.iter().filter(|maker| wish.matches(&maker.template_labels())) {
                if !pin::is_moved(view, maker)? {
                    return Ok(None);
                }
            }
            if !pin::are_all_moved_in(view, wish, &had)? {
                return Ok(None);
            }
        }
        for back in self.ways_back(site.form, wish, &left_out) {
            let is_stranger =
                |labels: &labels::Labels| !site.selector.matches(labels) && !wish.matches(labels);
            let has_strangers =
                self.live(&back)?.iter().any(|pod| self.is_somebody_elses(pod) && is_stranger(&pod.labels));
            let mut templates = makers.iter().map(|maker| maker.template_labels());
            if !has_strangers && !templates.any(|labels| back.matches(&labels) && is_stranger(&labels)) {
                let keeps_all = had.iter().all(|pod| back.matches(&pod.labels));
                return Ok(Some(Stranded {
                    dependent: object.into(),
                    pointer: site.pointer.clone(),
                    selector: site.selector.clone(),
                    suffices: keeps_all && !self.change.has_replacements,
                    back,
                }));
            }
        }
        Ok(None)
    }
}
