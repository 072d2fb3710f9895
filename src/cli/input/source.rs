//! The flags that say where a release's manifests are.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{parse, read, unless_empty};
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
#[command(group = clap::ArgGroup::new("manifests"))]
pub struct Reading {
    /// A whole release: a file, a directory of .yaml, .yml and .json files, or - for standard input
    #[arg(short, long, value_name = "FILE|DIR|-", group = "manifests")]
    filename: Vec<PathBuf>,
    /// A whole release as a kustomization, which `kubectl kustomize` builds
    #[arg(short, long, value_name = "DIR", group = "manifests")]
    kustomize: Option<PathBuf>,
    /// Read subdirectories too
    #[arg(short = 'R', long, requires = "manifests")]
    pub recursive: bool,
    /// With -n, allow objects that name another namespace
    #[arg(short = 'A', long, requires = "manifests")]
    pub all_namespaces: bool,
}

fn kustomized(directory: &Path) -> Result<Vec<Manifest>, String> {
    let name = format!("kubectl kustomize {}", directory.display());
    let built =
        Command::new("kubectl").args(["kustomize", "--"]).arg(directory).stdin(Stdio::null()).output();
    let built = built.map_err(|why| format!("-k needs kubectl on the PATH: {why}"))?;
    if !built.status.success() {
        return Err(format!("`{name}` failed: {}", String::from_utf8_lossy(&built.stderr)));
    }
    unless_empty(parse(&name, &built.stdout)?)
}

impl Reading {
    pub fn is_given(&self) -> bool {
        !self.filename.is_empty() || self.kustomize.is_some()
    }

    pub fn manifests(&self, connection: &Connection) -> Result<Vec<Manifest>, Error> {
        let manifests = match &self.kustomize {
            Some(directory) => kustomized(directory),
            None => read(&self.filename, self.recursive, &[]),
        };
        let manifests = manifests.map_err(Error::Other)?;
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
