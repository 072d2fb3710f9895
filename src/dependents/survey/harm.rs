//! Whether an edit would change which pods a selector has, now or later.

use super::Surveyor;
use crate::api::keys;
use crate::dependents::edits::Edit;
use crate::dependents::kinds::{DependentKind, Site, scope};
use crate::dependents::makers;
use crate::engine::Progress;
use crate::labels::{Cohort, Selector, Stage, effect};
use crate::object::{Object, Pod};

impl Surveyor<'_> {
    /// How the edit would change which pods are selected, if it would.
    pub(super) fn harm(&self, site: &Site, edit: &Edit) -> Progress<Option<String>> {
        if edit.last.has_key(keys::POD_TEMPLATE_HASH) && self.change.changes_hash {
            let why = if self.change.untouched.is_some() {
                "names a hash, which a merge changes"
            } else {
                "needs the hash of pods that don't exist yet, which InPlace would keep"
            };
            return Ok(Some(why.into()));
        }
        let stages =
            [(&edit.interim, Stage::Before), (&edit.interim, Stage::Migrated), (&edit.last, Stage::Migrated)];
        let is_exact = |(to, stage)| effect(self.moves(site), &edit.original, to, stage).is_exact();
        if edit.last.is_empty() || !stages.into_iter().all(is_exact) {
            return Ok(Some("would select other pods of this workload than it does now".into()));
        }
        let scope = scope(self.change.bridge.view, site.within.as_deref())?;
        let mut neighbours = self.neighbours(&[&edit.original, &edit.interim, &edit.last])?;
        neighbours.retain(|neighbour| neighbour.is_in(&scope, Stage::Before));
        Ok(neighbours.iter().find_map(|neighbour| {
            let effects =
                [&edit.interim, &edit.last].map(|to| effect([neighbour], &edit.original, to, Stage::Before));
            let changed = effects.iter().find(|effect| !effect.is_exact())?;
            let verb = if changed.lost.is_empty() { "pick up" } else { "drop" };
            Some(format!("would {verb} {}", neighbour.maker))
        }))
    }

    /// The pods of others that one of the selectors has, and then those that other templates will make.
    pub(super) fn neighbours(&self, selectors: &[&Selector]) -> Progress<Vec<Cohort>> {
        let mut neighbours = Vec::new();
        // Nobody else's pod has the bridge label.
        for selector in selectors.iter().filter(|selector| !selector.match_labels.contains_key(keys::BRIDGE))
        {
            let pods = self.change.bridge.view.pods((*selector).clone())?.iter();
            neighbours.extend(pods.filter(|pod| self.is_somebody_elses(pod)).map(|pod| {
                let owner = pod
                    .controller()
                    .map_or("no controller (see orphanPolicy)".into(), |o| format!("{} {}", o.kind, o.name));
                Cohort::of(format!("Pod {}, which belongs to {owner}", pod.name), pod.labels.clone())
            }));
        }
        let of_template =
            |maker: &Object| Cohort::of(format!("the pods that {maker} makes"), maker.template_labels());
        neighbours.extend(self.other_makers()?.into_iter().map(of_template));
        Ok(neighbours)
    }

    /// Whether an edit of these sites would concern another namespace's pods.
    pub(super) fn reach_other_namespaces(
        &self,
        kind: &DependentKind,
        object: &Object,
        sites: &[&Site],
    ) -> Progress<bool> {
        let bridge = &self.change.bridge;
        for site in sites {
            let Edit { original, last, .. } = self.edit(kind, object, site);
            if site.reaches_further(bridge.view, bridge.namespace, &[&original, &last])? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn other_makers(&self) -> Progress<Vec<&Object>> {
        let mut makers = makers::all(self.change.bridge.view)?;
        let own = || self.change.origins.iter().map(|origin| origin.workload);
        makers.retain(|maker| own().all(|own| maker.kind != own.kind || maker.name() != own.name()));
        Ok(makers)
    }

    fn is_somebody_elses(&self, pod: &Pod) -> bool {
        let mut uids = [&pod.uid].into_iter().chain(pod.controller().map(|owner| &owner.uid));
        let bridged = pod.label(keys::BRIDGE) == Some(self.change.bridge.token);
        pod.is_live && !bridged && !uids.any(|uid| self.own.contains(uid.as_str()))
    }
}
