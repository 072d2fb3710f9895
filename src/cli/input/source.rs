//! The flags that say where a release's manifests are.

use std::path::PathBuf;

use super::read;
use crate::cli::{Connection, Error};
use crate::release::Manifest;

/// Kubernetes' kinds that have no namespace, besides those whose names begin with `Cluster`. Charts give them one
/// all the same, which every client ignores.
const CLUSTER_SCOPED: [&str; 16] = [
    "APIService",
    "CSIDriver",
    "CustomResourceDefinition",
    "FlowSchema",
    "GatewayClass",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "PersistentVolume",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "RuntimeClass",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
];

#[derive(clap::Args)]
pub struct Reading {
    /// Read subdirectories too
    #[arg(short = 'R', long, requires = "filename")]
    pub recursive: bool,
    /// With -n, allow objects that name another namespace
    #[arg(short = 'A', long, requires = "filename")]
    all_namespaces: bool,
}

impl Reading {
    pub fn manifests(&self, paths: &[PathBuf], connection: &Connection) -> Result<Vec<Manifest>, Error> {
        let manifests = read(paths, self.recursive, &[]).map_err(Error::Other)?;
        let Some(asked) = connection.namespace.as_deref().filter(|_| !self.all_namespaces) else {
            return Ok(manifests);
        };
        let is_elsewhere = |manifest: &&Manifest| {
            let kind = manifest.text("/kind");
            let is_namespaced =
                !kind.starts_with("Cluster") && !CLUSTER_SCOPED.contains(&kind) || kind == "Cluster";
            manifest.is_lasting() && is_namespaced && manifest.namespace(asked) != asked
        };
        match manifests.iter().find(is_elsewhere) {
            None => Ok(manifests),
            Some(stray) => Err(Error::Other(format!(
                "{}: {} is in namespace {}, and -n says {asked}. Pass -A to allow objects of other namespaces",
                stray.origin,
                stray.title(),
                stray.namespace(asked)
            ))),
        }
    }
}
