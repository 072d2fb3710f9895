//! The Namespace as an owner, which nothing can collect.
//!
//! As a plain owner it is an *anchor*: Argo CD prunes whatever has its tracking label and no owner at all.
//! As the controller it *parks* a ReplicaSet: any Deployment whose selector matches one without a
//! controller adopts it and scales it to 0. A DaemonSet does the like to pods and revisions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::labels::Labels;
use crate::object::{Kind, Object, Pod, has_tracking_label, is_controller};

pub fn is_parking(owner: &OwnerReference) -> bool {
    is_controller(owner) && owner.kind == Kind::Namespace.name()
}

pub fn parking(namespace: &Object) -> OwnerReference {
    OwnerReference { controller: Some(true), ..namespace.as_owner() }
}

/// It spells out both flags, which tells it from a reference of the user's.
fn anchor(namespace: &Object) -> OwnerReference {
    OwnerReference { controller: Some(false), block_owner_deletion: Some(false), ..namespace.as_owner() }
}

/// Pods are many, so one gets an anchor only with labels that a tool could prune it for.
pub fn anchor_for(pod: &Pod, labels: &Labels, namespace: &Object) -> Option<OwnerReference> {
    let lacks_it = pod.owners.iter().all(|owner| owner.uid != namespace.uid());
    (lacks_it && has_tracking_label(labels)).then(|| anchor(namespace))
}

pub fn is_anchor(owner: &OwnerReference) -> bool {
    owner.kind == Kind::Namespace.name()
        && (owner.controller, owner.block_owner_deletion) == (Some(false), Some(false))
}

pub fn is_anchor_or_parking(owner: &OwnerReference) -> bool {
    is_anchor(owner) || is_parking(owner)
}

impl Object {
    pub fn is_parked(&self) -> bool {
        self.owners().iter().any(is_parking)
    }

    pub fn anchor(&mut self, namespace: &Object) {
        if !self.is_owned_by(namespace.uid()) {
            self.replace_owners(|_| false, [anchor(namespace)]);
        }
    }

    pub fn unanchor(&mut self) {
        self.replace_owners(is_anchor, None);
    }

    /// The former controller stays on as a plain owner, which says whose it is after an abort.
    pub fn park(&mut self, namespace: &Object) {
        if self.is_parked() {
            return;
        }
        let demoted = self.controller().map(|old| OwnerReference {
            controller: None,
            block_owner_deletion: None,
            ..old
        });
        let gone = |owner: &OwnerReference| is_controller(owner) || is_anchor(owner);
        self.replace_owners(gone, demoted.into_iter().chain([parking(namespace)]));
    }

    /// Leaves it with this controller, or with none.
    pub fn unpark(&mut self, controller: Option<&Object>) {
        let gone = |owner: &OwnerReference| {
            is_anchor_or_parking(owner) || controller.is_some_and(|c| c.uid() == owner.uid)
        };
        self.replace_owners(gone, controller.map(Object::as_controller));
    }
}
