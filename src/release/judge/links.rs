//! Pairs each selector that is there with the one that the release has for it.

use std::collections::HashMap;

use crate::api::keys;
use crate::dependents::kinds::pairing::pairs;
use crate::dependents::kinds::{DependentKind, Site, selector_of, sites};
use crate::labels::Selector;
use crate::object::{Kind, Object};
use crate::release::overlay::{Manifests, Pruning};
use crate::release::passage::{Link, Place};

pub type Dependents<'a> = [(DependentKind, &'a [Object])];

/// Each Service's selector, now and after the release.
fn services(kinds: &Dependents, manifests: &Manifests) -> HashMap<String, [Selector; 2]> {
    let (written, live) =
        (manifests.of_kind(Kind::Service), kinds.iter().filter(|(kind, _)| kind.kind == Kind::Service));
    let both =
        |live: &Object| [live, written.get(live.name()).unwrap_or(live)].map(|s| selector_of(s).into());
    live.flat_map(|(_, services)| *services).map(|service| (service.name().into(), both(service))).collect()
}

pub fn all<'a>(
    kinds: &'a Dependents,
    manifests: &Manifests,
    namespace: &Object,
    pruning: &Pruning,
) -> Vec<Link<'a>> {
    let (services, mut links) = (services(kinds, manifests), Vec::new());
    for (kind, objects) in kinds {
        let mut add = |place, object: &Object, live: Option<&Object>, wanted: Option<&Object>| {
            let [live, wanted] =
                [live, wanted].map(|o| o.map(|o| sites(o, &kind.rule, namespace)).unwrap_or_default());
            let paired = pairs(live.clone(), wanted);
            let is_paired = |site: &Site| {
                paired.iter().flat_map(|(live, _)| live).any(|live| live.pointer == site.pointer)
            };
            let unpaired = Vec::from_iter(
                live.into_iter().filter(|site| !is_paired(site)).map(|site| (Some(site), None)),
            );
            for (live, wanted) in
                paired.into_iter().map(|(live, wanted)| (live, Some(wanted))).chain(unpaired)
            {
                let within =
                    live.iter().chain(&wanted).find_map(|site| services.get(site.within.as_ref()?)).cloned();
                links.push(Link {
                    kind,
                    object: object.clone(),
                    place,
                    live,
                    wanted,
                    within,
                    replaced: Vec::new(),
                });
            }
        };
        let mut written = manifests.of_kind(kind.kind);
        for live in objects.iter().filter(|object| object.label(keys::MIGRATION).is_none()) {
            let is_here = live.namespace() == manifests.namespace || !kind.kind.is_namespaced();
            let wanted = if is_here { written.remove(live.name()) } else { None };
            let place = match &wanted {
                // It is to be a mere alias, so its pods are let go on purpose.
                Some(wanted) if wanted.text("/spec/type") == "ExternalName" => Place::Removed,
                Some(_) => Place::Kept,
                None if is_here && pruning.removal(live).is_some() => Place::Removed,
                None => Place::Outside,
            };
            add(place, live, Some(live), wanted.as_ref());
        }
        written.values().for_each(|new| add(Place::Added, new, None, Some(new)));
    }
    let removed = links.iter().filter(|link| link.place == Place::Removed);
    let removed = Vec::from_iter(removed.filter_map(|link| Some((link.kind.kind, link.live.clone()?))));
    for link in links.iter_mut().filter(|link| link.place == Place::Added) {
        let is_like = |old: &Site| link.wanted.as_ref().is_some_and(|new| old.grants.overlaps(&new.grants));
        let alike = removed.iter().filter(|(kind, old)| *kind == link.kind.kind && is_like(old));
        link.replaced = alike.map(|(_, old)| old.selector.clone()).collect();
    }
    links
}
