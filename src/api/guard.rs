//! The record by which a migrated workload's dependents stay guarded. Doc comments here are what `kubectl explain` prints.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::WorkloadKind;
use crate::labels::Labels;

/// The labels that a workload has and those that it had. reselect writes it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "reselect.io",
    version = "v1",
    kind = "SelectorGuard",
    shortname = "selguard",
    namespaced,
    doc = "Keeps Services, budgets and policies from going back to labels that a migrated workload no longer has. Delete it to allow that.",
    printcolumn = r#"{"name":"Kind","type":"string","jsonPath":".spec.kind"}"#,
    printcolumn = r#"{"name":"Workload","type":"string","jsonPath":".spec.workloads[0]"}"#,
    printcolumn = r#"{"name":"Old selector","type":"string","jsonPath":".spec.retired[0].selector"}"#,
    printcolumn = r#"{"name":"Until","type":"string","jsonPath":".spec.retired[0].expiryTime"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct GuardSpec {
    /// The workload's kind.
    pub kind: WorkloadKind,
    /// Its name, or those of its shards.
    pub workloads: Vec<String>,
    /// The SelectorMigration that last changed it, which may be gone.
    pub migration: String,
    /// The command that goes back safely.
    pub way_back: String,
    /// The field manager, with its Kustomization, of a tool that takes the workload back by force, and so is let through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exempt_writer: Option<String>,
    /// UIDs of the Services, budgets and policies that are guarded.
    pub dependents: Vec<String>,
    /// The labels of each workload's pod template.
    pub labels: Vec<Labels>,
    /// Those labels with the earlier values that an ordinary rollout could bring back.
    pub reachable: Vec<Labels>,
    /// Keys that the pods have and the templates lack. Terms on them are taken to hold.
    pub other_keys: Vec<String>,
    /// What the workload had before each migration, the latest first.
    pub retired: Vec<Retired>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retired {
    /// As in kubectl get -l.
    pub selector: String,
    /// Of the pod template.
    pub labels: Labels,
    /// When they are no longer guarded against.
    pub expiry_time: Time,
    /// A running workload that has these labels, so that a selector may move to them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_use_by: Option<String>,
}
