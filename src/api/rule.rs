//! How a kind refers to pods or to a workload. Doc comments here are what `kubectl explain` prints.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema;
use crate::object::path::Path;

pub const READY: &str = "Ready";

/// The kind, and where it keeps its selectors or names a workload.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "reselect.io",
    version = "v1",
    kind = "DependentRule",
    status = "RuleStatus",
    doc = "Teaches reselect a kind that selects pods or names a workload, so that it blocks a migration or follows.",
    printcolumn = r#"{"name":"Group","type":"string","jsonPath":".spec.group"}"#,
    printcolumn = r#"{"name":"Kind","type":"string","jsonPath":".spec.kind"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rule_rules()))]
pub struct Rule {
    /// The API group. Immutable.
    #[schemars(schema_with = "schema::group")]
    pub group: String,
    /// The kind, or * for each kind of the group if the rule only warns. Immutable.
    #[schemars(length(max = 63), regex(pattern = r"^([A-Z][A-Za-z0-9]*|[*])$"))]
    pub kind: String,
    /// The entry of a migration's dependentPolicy that applies. Immutable.
    #[serde(default)]
    pub policy: PolicyEntry,
    /// Follow: it is edited if the policy says Update. Block: it is never edited. Warn: only `reselect plan` looks at it. Immutable.
    #[serde(default)]
    pub handling: Handling,
    /// Why it can't follow, for the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub because: Option<String>,
    /// The fields that select pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub selectors: Vec<SelectorField>,
    /// How its selectors spell their keys, if not as the pods do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<KeySyntax>,
    /// The fields that name a workload, each an object with a name and a kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1))]
    pub references: Vec<Reference>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PolicyEntry {
    Services,
    PodDisruptionBudgets,
    Autoscalers,
    Monitors,
    NetworkPolicies,
    #[default]
    Others,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Handling {
    Warn,
    #[default]
    Follow,
    Block,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SelectorField {
    /// Such as spec.checks[].pods, where [] is each item of a list.
    #[schemars(with = "schema::PathText")]
    pub path: String,
    /// Map, LabelSelector, or Expression: a text that blocks if it names a key that changes.
    pub format: Format,
    /// Namespace: its object's own, or all for a cluster-scoped object. Cluster: all. Callers: all, but it may be edited while only its own namespace has such pods.
    #[serde(default)]
    pub reach: Reach,
    /// An object in this namespace reaches all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub root_namespace: Option<String>,
    /// The path of a selector of the namespaces that it reaches instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::PathText>")]
    pub namespace_selector: Option<String>,
    /// The path of their names: one name, a list, or an object with any and matchNames.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::PathText>")]
    pub namespace_names: Option<String>,
    /// The path of the DNS name of the Service among whose pods it picks.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::PathText>")]
    pub host: Option<String>,
    /// Whether the items of its last list are peers, so that a pod needs only one of them.
    #[serde(default)]
    pub alternatives: bool,
    /// The path of what it gives the pods, such as ports. An update that changes all of that is no change of selector.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::PathText>")]
    pub grants: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Format {
    Map,
    LabelSelector,
    Expression,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Reach {
    #[default]
    Namespace,
    Cluster,
    Callers,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct KeySyntax {
    /// A key may begin with one of these. It is kept.
    pub prefixes: Vec<String>,
    /// The key that stands for the pod's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The start of the keys that stand for its namespace's labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_labels: Option<String>,
    /// The starts of other keys that are no pod labels. Their terms are kept, and taken to hold.
    pub foreign: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    /// Such as spec.scaleTargetRef.
    #[schemars(with = "schema::PathText")]
    pub path: String,
    /// How to keep it from scaling during a roll, rename or split: ByName points it at a missing name, and ByAnnotation sets that to true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub freeze: Option<Freeze>,
    /// For ByAnnotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 317))]
    pub annotation: Option<String>,
    /// An annotation under which it scales even so. It blocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 317))]
    pub overridden_by: Option<String>,
    /// The path of its fewest replicas, which a split divides.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::PathText>")]
    pub least: Option<String>,
    /// The path of its most replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::PathText>")]
    pub most: Option<String>,
    /// The path of a field that no two objects can share, which a split's copies leave out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::PathText>")]
    pub unique: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Freeze {
    ByName,
    ByAnnotation,
}

/// Whether the rule is in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleStatus {
    /// The kind's plural, as RBAC names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// When it came into force, if that was after it was written. An older migration does not edit its kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_force_time: Option<Time>,
    /// Ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

impl RuleStatus {
    /// The admission policy then checks nobody's rights on its kind.
    pub(crate) fn is_out_of_force(&self) -> bool {
        self.conditions
            .iter()
            .any(|condition| ["KindNotInstalled", "Invalid"].contains(&condition.reason.as_str()))
    }
}

impl Rule {
    /// What is wrong with it that the schema can't tell.
    pub fn check(&self) -> Result<(), String> {
        let parse = |text: &String| text.parse::<Path>().map_err(|why| format!("{text}: {why}"));
        for field in &self.selectors {
            let path = parse(&field.path)?;
            for other in [&field.namespace_selector, &field.namespace_names, &field.host, &field.grants]
                .into_iter()
                .flatten()
            {
                if !parse(other)?.shares_lists_with(&path) {
                    return Err(format!("{other} leads through a list that {path} does not"));
                }
            }
        }
        for reference in &self.references {
            for text in [&reference.path]
                .into_iter()
                .chain(&reference.least)
                .chain(&reference.most)
                .chain(&reference.unique)
            {
                if parse(text)?.to_string().contains("[]") {
                    return Err(format!("{text}: a reference can't be in a list"));
                }
            }
            if (reference.freeze == Some(Freeze::ByAnnotation)) != reference.annotation.is_some() {
                return Err("freeze: ByAnnotation and annotation go together".into());
            }
        }
        Ok(())
    }
}
