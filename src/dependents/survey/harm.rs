//! Whether an edit would change which pods a selector has, now or later.

use super::Surveyor;
use crate::api::keys;
use crate::dependents::bridge::Edit;
use crate::dependents::kinds::{DependentKind, Site, scope};
use crate::dependents::makers;
use crate::engine::Progress;
use crate::labels::Labels;
use crate::object::{Object, Pod};

impl Surveyor<'_> {
    /// How the edit would change which pods are selected, if it would.
    pub(super) fn harm(&self, site: &Site, edit: &Edit) -> Progress<Option<String>> {
        let stages = [&edit.interim, &edit.last];
        if edit.last.keys().any(|key| key == keys::POD_TEMPLATE_HASH) && self.change.changes_hash {
            let why = if self.change.untouched.is_some() {
                "names a hash, which a merge changes"
            } else {
                "needs the hash of pods that don't exist yet, which InPlace would keep"
            };
            return Ok(Some(why.into()));
        }
        let own_differ = self.moves(site).iter().any(|m| {
            let selected = edit.original.matches(&m.before);
            edit.interim.matches(&m.before) != selected
                || m.after.iter().any(|labels| stages.iter().any(|stage| stage.matches(labels) != selected))
        });
        if own_differ || edit.last.is_empty() {
            return Ok(Some("would select other pods of this workload than it does now".into()));
        }
        let scope = scope(self.change.bridge.view, site.within.as_deref())?;
        let verb = |labels: &Labels| {
            let selected = edit.original.matches(labels);
            let differs = stages.iter().any(|stage| stage.matches(labels) != selected);
            (differs && scope.matches(labels)).then_some(if selected { "drop" } else { "pick up" })
        };
        // Nobody else's pod has the bridge label.
        let all = [&edit.original, &edit.interim, &edit.last].into_iter();
        for stage in all.filter(|stage| !stage.match_labels.contains_key(keys::BRIDGE)) {
            let pods = self.change.bridge.view.pods(stage.clone())?.iter();
            let mut others = pods.filter(|pod| self.is_somebody_elses(pod));
            if let Some((pod, verb)) = others.find_map(|pod| Some((pod, verb(&pod.labels)?))) {
                let owner = pod
                    .controller()
                    .map_or("no controller (see orphanPolicy)".into(), |o| format!("{} {}", o.kind, o.name));
                return Ok(Some(format!("would {verb} Pod {}, which belongs to {owner}", pod.name)));
            }
        }
        let mut makers = self.other_makers()?.into_iter();
        Ok(makers.find_map(|maker| {
            Some(format!("would {} the pods that {maker} makes", verb(&maker.template_labels())?))
        }))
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

    pub(super) fn is_somebody_elses(&self, pod: &Pod) -> bool {
        let mut uids = [&pod.uid].into_iter().chain(pod.controller().map(|owner| &owner.uid));
        let bridged = pod.label(keys::BRIDGE) == Some(self.change.bridge.token);
        pod.is_live && !bridged && !uids.any(|uid| self.own.contains(uid.as_str()))
    }
}
