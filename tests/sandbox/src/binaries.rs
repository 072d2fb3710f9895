//! Finds the control plane's programs, installing them on first use.

use std::{
    env,
    fs::{self, File},
    io::ErrorKind,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use tokio::task::spawn_blocking;

const KUBERNETES: &str = "1.34.3";
const ETCD: &str = "3.4.16";
const HELM: &str = "4.2.0";
const HELM_3: &str = "3.19.0";
const HELMFILE: &str = "1.5.2";
const REQUIRED: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"];

/// A folder that holds etcd, kube-apiserver, kube-controller-manager, kubectl and helm.
#[derive(Debug, Clone)]
pub struct Binaries {
    dir: PathBuf,
}

impl Binaries {
    /// The folder named by `RESELECT_K8S_BIN`, or else a cached install from conda-forge.
    pub async fn locate() -> Result<Self> {
        let dir = match setting("RESELECT_K8S_BIN") {
            Some(dir) => std::path::absolute(dir)?,
            None => {
                let version = setting("RESELECT_K8S_VERSION").unwrap_or(KUBERNETES.into());
                let name = format!("kubernetes-{version}-etcd-{ETCD}-helm-{HELM}");
                let packages = [
                    format!("kubernetes-server={version}"),
                    format!("kubernetes-client={version}"),
                    format!("etcd={ETCD}"),
                    format!("kubernetes-helm={HELM}"),
                ];
                spawn_blocking(move || install(&name, &packages, "RESELECT_K8S_BIN")).await??
            }
        };
        for program in REQUIRED {
            ensure!(dir.join(program).is_file(), "no {program} in {}", dir.display());
        }
        Ok(Self { dir })
    }

    /// The program named by `RESELECT_HELM3`, or else a cached install of Helm 3.
    pub async fn helm3() -> Result<PathBuf> {
        Self::tool("helm", "kubernetes-helm", HELM_3, "RESELECT_HELM3").await
    }

    /// The program named by `RESELECT_HELMFILE`, or else a cached install.
    pub async fn helmfile() -> Result<PathBuf> {
        Self::tool("helmfile", "helmfile", HELMFILE, "RESELECT_HELMFILE").await
    }

    async fn tool(program: &str, package: &str, version: &str, variable: &'static str) -> Result<PathBuf> {
        if let Some(program) = setting(variable) {
            return Ok(std::path::absolute(program)?);
        }
        let (name, packages) = (format!("{program}-{version}"), [format!("{package}={version}")]);
        Ok(spawn_blocking(move || install(&name, &packages, variable)).await??.join(program))
    }

    /// An absolute `program` is returned as it is.
    pub fn path(&self, program: impl AsRef<Path>) -> PathBuf {
        self.dir.join(program)
    }

    /// The program named by `RESELECT_ETCD`, or else the folder's.
    pub fn etcd(&self) -> Result<PathBuf> {
        Ok(setting("RESELECT_ETCD").map_or(Ok(self.path("etcd")), std::path::absolute)?)
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn cache_dir() -> Result<PathBuf> {
    let base = match setting("XDG_CACHE_HOME") {
        Some(dir) => PathBuf::from(dir),
        None => env::home_dir().context("no home directory: set XDG_CACHE_HOME")?.join(".cache"),
    };
    Ok(std::path::absolute(base.join("reselect"))?)
}

/// Returns the prefix's `bin` folder.
fn install(name: &str, packages: &[String], override_variable: &str) -> Result<PathBuf> {
    let cache = cache_dir()?;
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("install.lock"))?;
    lock.lock()?;

    // A conda prefix can't be renamed into place, so a marker tells a whole one from a partial one.
    let prefix = cache.join(name);
    let marker = prefix.join(".complete");
    if marker.exists() {
        return Ok(prefix.join("bin"));
    }
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }

    for installer in ["micromamba", "mamba", "conda"] {
        let attempt = Command::new(installer)
            .args(["create", "--yes", "--quiet", "--override-channels"])
            .args(["--channel", "conda-forge", "--prefix"])
            .arg(&prefix)
            .args(packages)
            // Sharing the lock keeps it held if the installer outlives this process.
            .stdin(Stdio::from(lock.try_clone()?))
            .output();
        let output = match attempt {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            other => other.with_context(|| format!("running {installer}"))?,
        };
        ensure!(
            output.status.success(),
            "{installer} could not install {}:\n{}{}",
            packages.join(" "),
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr),
        );
        File::create(marker)?;
        return Ok(prefix.join("bin"));
    }
    bail!(
        "the sandbox needs {} from conda-forge: install micromamba, mamba or conda so that it can \
         fetch them, or point {override_variable} at your own copy",
        packages.join(" "),
    )
}
