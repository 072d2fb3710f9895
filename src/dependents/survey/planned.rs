//! The sites that a release's plan has decided on.

use super::Surveyor;
use crate::api::{DependentAction, PlannedDependent, Wish, keys};
use crate::dependents::kinds::{DependentKind, Site};
use crate::dependents::pin::{Joining, Pin};
use crate::engine::Progress;
use crate::labels::Selector;
use crate::object::Object;

impl Surveyor<'_> {
    /// What the release's plan has for the site, unless that may not be edited or has changed since.
    pub(super) fn planned(&self, object: &Object, site: &Site) -> Option<&Wish> {
        let wish = self.change.wishes.iter().find(|wish| wish.is_for(object, &site.pointer))?;
        let kind = DependentKind::of(object.kind)?;
        let is_ours =
            object.namespace() == self.change.bridge.namespace && kind.can_be_pinned() && !site.shared;
        let is_as_planned = Selector::printed(&wish.from)?.as_labels() == site.selector.as_labels()
            || Pin::of(object).is_some_and(|pin| pin.find(site).is_some());
        (is_ours && is_as_planned && self.editable.contains(&object.kind)).then_some(wish)
    }

    /// The wish of a site that the plan pins, if it is about these pods and the site may be pinned.
    fn planned_pin(&self, object: &Object, site: &Site) -> Progress<Option<(Selector, bool)>> {
        let wish = self.planned(object, site).filter(|wish| wish.pinned && !object.is_opted_out());
        let Some((wish, (from, to))) = wish
            .and_then(|wish| Some((wish, Selector::printed(&wish.from).zip(Selector::printed(&wish.to))?)))
        else {
            return Ok(None);
        };
        let mut stages = self.moves.all.iter().flat_map(|m| m.after.iter().chain([&m.before]));
        let (is_about_them, bridge) =
            (stages.any(|labels| from.matches(labels) || to.matches(labels)), &self.change.bridge);
        Ok((is_about_them && !site.reaches_further(bridge.view, bridge.namespace, &[&from, &to])?)
            .then_some((to, wish.narrows)))
    }

    /// Has the sites pinned that the release's plan says so of, and returns the others.
    pub(super) fn pin_as_planned(&mut self, object: &Object, sites: Vec<Site>) -> Progress<Vec<Site>> {
        let mut rest = Vec::new();
        for site in sites {
            let Some((to, narrows)) = self.planned_pin(object, &site)? else {
                rest.push(site);
                continue;
            };
            let (kind, name, change) =
                (object.kind.to_string(), object.name().into(), format!("pinned to its pods, then {to}"));
            self.survey.planned.push(PlannedDependent {
                kind,
                name,
                action: DependentAction::Update,
                change,
            });
            let needs_label = !site.selector.keys().any(|key| key.starts_with(keys::PIN_PREFIX));
            self.survey.pins.push(Joining {
                dependent: object.into(),
                needs_label,
                pointer: site.pointer,
                selector: site.selector,
                members: Vec::new(),
                planned: Some((to, narrows)),
            });
        }
        Ok(rest)
    }
}
