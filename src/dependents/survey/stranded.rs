//! Finds the selectors that were changed before the migration, and the way back to their pods.

use super::Surveyor;
use crate::api::{DependentAction, keys};
use crate::dependents::kinds::{DependentKind, Site};
use crate::dependents::pin::{self, Carrier, Goal, Pin, Stranded};
use crate::engine::Progress;
use crate::labels::{self, Cohort, Form, Selector, Stage, exact, translate};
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

    /// The wish in the old labels, such that it has none of the pods that the site and its wish both lack.
    fn way_back(&self, site: &Site, wish: &Selector, left_out: &[&Cohort]) -> Progress<Option<Selector>> {
        let undo = |m: &&Cohort| Some(Cohort::relabelled(m.after.first()?.clone(), vec![m.before.clone()]));
        let (workload, form) = (self.change.workload, site.form);
        let own =
            if form == Form::Map { workload.selector().match_labels.into() } else { workload.selector() };
        let undone = translate(wish, form, &Vec::from_iter(left_out.iter().filter_map(undo)), &own);
        let mut hashes = labels::common(self.change.pods.iter().map(|pod| &pod.labels));
        hashes.retain(|key, _| [keys::POD_TEMPLATE_HASH, keys::REVISION_HASH].contains(&key.as_str()));
        let for_both = (!undone.widened).then_some(vec![undone.interim]);
        let for_the_old =
            vec![undone.last.completed_by(&own), workload.template_labels().into(), hashes.into()];
        for terms in for_both.into_iter().chain([for_the_old]) {
            let mut strangers = self.neighbours(&Vec::from_iter(terms.first()))?;
            strangers.retain(|other| ![&site.selector, wish].iter().any(|s| other.is_in(s, Stage::Before)));
            if let Some(back) = exact(&strangers, &Selector::nothing(), (form, Stage::Before), terms) {
                return Ok(Some(back));
            }
        }
        Ok(None)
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
            Some(entry) => entry.wish().filter(|_| matches!(entry.goal, Goal::Rescued(_))),
            None => Some(&site.selector),
        };
        let Some(wish) = wish.filter(|_| self.may_rescue(kind, object)) else {
            return Ok(None);
        };
        let is_left_out = |m: &&Cohort| {
            let is_member =
                entry.is_some_and(|entry| entry.carrier == Carrier::Label && entry.has_member(&m.before));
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
        let way_off = self.change.bridge.way_off(object, site, |edit| &edit.last);
        Ok(self.way_back(site, wish, &left_out)?.map(|back| Stranded {
            dependent: object.into(),
            pointer: site.pointer.clone(),
            selector: site.selector.clone(),
            wish: way_off.map_or(site.selector.clone(), |(_, selector)| selector),
            suffices: had.iter().all(|pod| back.matches(&pod.labels)) && !self.change.has_replacements,
            back,
        }))
    }
}
