//! The kinds that reselect reads or writes, and where the API server keeps them.

use serde::{Deserialize, Serialize};

use super::custom::{CustomKind, group_of};

macro_rules! kinds {
    ($($name:ident $api_version:literal $plural:literal),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Kind {
            $($name,)*
            #[serde(untagged)]
            Custom(CustomKind),
        }

        impl Kind {
            /// The variant for a kind that has one.
            pub fn named(group: &str, name: &str) -> Option<Self> {
                [$(Kind::$name),*].into_iter().find(|kind| kind.name() == name && kind.group() == group)
            }

            pub fn name(self) -> &'static str {
                match self { $(Kind::$name => stringify!($name),)* Kind::Custom(kind) => &kind.get().name }
            }

            pub fn api_version(self) -> &'static str {
                match self { $(Kind::$name => $api_version,)* Kind::Custom(kind) => &kind.get().api_version }
            }

            pub fn plural(self) -> &'static str {
                match self { $(Kind::$name => $plural,)* Kind::Custom(kind) => &kind.get().plural }
            }
        }
    };
}

kinds! {
    Deployment "apps/v1" "deployments",
    StatefulSet "apps/v1" "statefulsets",
    DaemonSet "apps/v1" "daemonsets",
    ReplicaSet "apps/v1" "replicasets",
    ControllerRevision "apps/v1" "controllerrevisions",
    CronJob "batch/v1" "cronjobs",
    Job "batch/v1" "jobs",
    Pod "v1" "pods",
    Service "v1" "services",
    ConfigMap "v1" "configmaps",
    Secret "v1" "secrets",
    PersistentVolumeClaim "v1" "persistentvolumeclaims",
    ResourceQuota "v1" "resourcequotas",
    Namespace "v1" "namespaces",
    Node "v1" "nodes",
    EndpointSlice "discovery.k8s.io/v1" "endpointslices",
    PodDisruptionBudget "policy/v1" "poddisruptionbudgets",
    HorizontalPodAutoscaler "autoscaling/v2" "horizontalpodautoscalers",
    NetworkPolicy "networking.k8s.io/v1" "networkpolicies",
    PodMonitor "monitoring.coreos.com/v1" "podmonitors",
    MutatingWebhookConfiguration "admissionregistration.k8s.io/v1" "mutatingwebhookconfigurations",
    CustomResourceDefinition "apiextensions.k8s.io/v1" "customresourcedefinitions",
    DependentRule "reselect.io/v1" "dependentrules",
    SelectorGuard "reselect.io/v1" "selectorguards",
    SelectorMigration "reselect.io/v1" "selectormigrations",
}

impl Kind {
    pub fn is_namespaced(self) -> bool {
        use Kind::*;
        match self {
            Custom(kind) => kind.get().is_namespaced,
            Namespace | Node | MutatingWebhookConfiguration | CustomResourceDefinition | DependentRule => {
                false
            }
            _ => true,
        }
    }

    /// Whether a cluster may lack it.
    pub fn is_optional(self) -> bool {
        matches!(self, Kind::PodMonitor | Kind::DependentRule | Kind::SelectorGuard | Kind::Custom(_))
    }

    /// Whether it has a pod spec that a migration reads or writes.
    pub fn is_folded(self) -> bool {
        use Kind::*;
        matches!(self, Deployment | StatefulSet | DaemonSet | ReplicaSet | ControllerRevision | Pod)
    }

    pub fn group(self) -> &'static str {
        group_of(self.api_version())
    }

    /// As kubectl and a CRD name it, such as `servers.policy.linkerd.io`.
    pub fn resource(self) -> String {
        format!("{}.{}", self.plural(), self.group()).trim_end_matches('.').into()
    }

    /// The URL path of this kind in one namespace, or in all.
    pub fn path(self, namespace: Option<&str>) -> String {
        let root = if self.api_version() == "v1" { "api" } else { "apis" };
        let scope = namespace.filter(|_| self.is_namespaced());
        let scope = scope.map(|ns| format!("namespaces/{}/", escape(ns))).unwrap_or_default();
        format!("/{root}/{}/{scope}{}", self.api_version(), self.plural())
    }
}

/// Makes text safe as one path segment or query value.
pub fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
