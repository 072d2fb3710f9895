//! Services that a failed upgrade or rollback has taken off their pods, and the selectors that bring those back.

use serde_json::json;

use super::overlay::Manifests;
use crate::api::keys;
use crate::dependents::kinds::selector_of;
use crate::engine::{Progress, View, Write, apply};
use crate::labels::{Labels, Selector};
use crate::object::{Kind, Object, SELECTOR, json, managed_fields};

/// One namespace of a revision.
pub struct Revision {
    pub number: u32,
    pub has_failed: bool,
    pub manifests: Manifests,
}

#[derive(Debug)]
pub struct Emptied {
    pub service: Object,
    pub selector: Labels,
    /// The Service as that revision has it.
    manifest: Object,
    /// The one that had this selector.
    pub revision: u32,
}

/// `revisions` go from the latest back to the first that did not fail.
pub fn find(view: &View, revisions: &[Revision]) -> Progress<Vec<Emptied>> {
    let written = Vec::from_iter(
        revisions.iter().map(|revision| (revision, revision.manifests.of_kind(Kind::Service))),
    );
    let (services, pods) =
        (view.list(Kind::Service, Selector::everything())?, view.pods(Selector::everything())?);
    let serves = |labels: &Labels| {
        let selector = Selector::from(labels.clone());
        pods.iter().any(|pod| pod.is_ready && selector.matches(&pod.labels))
    };
    let emptied = |service: &Object| {
        let live = selector_of(service);
        let mut versions = written.iter().filter_map(|(revision, services)| {
            let manifest = services.get(service.name())?;
            Some((*revision, selector_of(manifest), manifest)).filter(|(_, labels, _)| !labels.is_empty())
        });
        // Helm 3 may leave keys of an earlier try beside those that it writes.
        let is_helms_doing = versions
            .clone()
            .any(|(revision, labels, _)| revision.has_failed && Selector::from(labels).matches(&live));
        if !is_helms_doing || serves(&live) || service.annotation(keys::PIN).is_some() {
            return None;
        }
        let (revision, selector, manifest) = versions.find(|(_, labels, _)| serves(labels))?;
        Some(Emptied {
            service: service.clone(),
            selector,
            manifest: manifest.clone(),
            revision: revision.number,
        })
    };
    Ok(services.iter().filter_map(emptied).collect())
}

impl Emptied {
    /// The old pods listen where they did.
    fn give_selector_and_ports(&self, service: &mut Object) {
        service.set(SELECTOR, json!(self.selector));
        let mut ports = service.items("/spec/ports").to_vec();
        for port in &mut ports {
            if let Some(old) =
                self.manifest.items("/spec/ports").iter().find(|old| old["port"] == port["port"])
            {
                json::set(port, "/targetPort", old.get("targetPort").unwrap_or(&old["port"]).clone());
            }
        }
        service.set("/spec/ports", (!ports.is_empty()).then_some(ports));
    }

    /// The selector stays Helm's, whose next apply would otherwise conflict. One that has changed since is left.
    pub fn restore(&self, view: &View) -> Progress {
        let Some(live) = view.find(&(&self.service).into())? else { return Ok(()) };
        if selector_of(live) == selector_of(&self.service) {
            apply(Write::edit(live, |service| self.give_selector_and_ports(service)))?;
        }
        let earlier = self.service.items(managed_fields::POINTER);
        apply(Write::edit(live, |service| managed_fields::give_back(service, earlier)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::memory::{Memory, object};
    use crate::labels::parse;

    fn service(selector: &str) -> Object {
        object(Kind::Service, "web", "", json!({"spec": {"selector": parse(selector)}}))
    }

    #[test]
    fn only_what_a_failed_revision_has_emptied_goes_back_to_a_selector_that_has_ready_pods() {
        let ready =
            json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        let pods =
            [object(Kind::Pod, "old", "app=web", ready), object(Kind::Pod, "new", "app=starting", json!({}))];
        for (live, failed, before, expected) in [
            ("app=site", "app=site", "app=web", Some(1)),
            ("app=site,left=over", "app=site", "app=web", Some(1)),
            ("app=starting", "app=starting", "app=web", Some(1)),
            ("app=web", "app=web", "app=web", None),
            ("app=by-hand", "app=site", "app=web", None),
            ("app=site", "app=site", "app=gone", None),
            ("app=site", "app=site", "", None),
        ] {
            let revisions = [(2, failed), (1, before)].map(|(number, selector)| {
                let manifests =
                    Manifests { new: vec![service(selector).into_json()], ..Manifests::default() };
                Revision { number, has_failed: number == 2, manifests }
            });
            let found =
                Memory::of(pods.clone()).and([service(live)]).run(|view| find(view, &revisions)).unwrap();
            assert_eq!(found.first().map(|emptied| emptied.revision), expected, "{live}");
        }
    }
}
