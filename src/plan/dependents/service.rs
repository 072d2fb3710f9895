use super::{DependentKind, Site};
use crate::api::Reason;
use crate::labels::Form;
use crate::object::Kind;

pub const KIND: DependentKind = DependentKind {
    kind: Kind::Service,
    form: Form::Map,
    policy_field: "services",
    policy: |policy| policy.services,
    blocked: Reason::DependentBlocked,
    crosses_namespaces: false,
    sites: |service, _| {
        // Kubernetes ignores the selector of an ExternalName Service.
        let selects = service.text("/spec/type") != "ExternalName";
        Site::at(service, "/spec/selector", Form::Map).filter(|_| selects).into_iter().collect()
    },
};
