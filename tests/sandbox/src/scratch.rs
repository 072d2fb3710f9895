//! A temporary directory that is removed even if its owner is killed.

use std::{
    fs,
    io::{self, PipeWriter},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::Process;

/// A file created by a dying process can make the first `rm` fail.
const JANITOR: &str = r#"read -r _; rm -rf -- "$1" || rm -rf -- "$1""#;

pub(crate) struct Scratch {
    dir: TempDir,
    janitor: Child,
    /// The janitor acts once every copy of this is closed.
    in_use: PipeWriter,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let dir = tempfile::Builder::new()
            .prefix("reselect-sandbox-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()?;
        let (released, in_use) = io::pipe()?;
        let janitor = Command::new("sh")
            .args(["-c", JANITOR, "janitor"])
            .arg(dir.path())
            .stdin(released)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Its own group keeps Ctrl-C from reaching it.
            .process_group(0)
            .spawn()
            .context("starting sh")?;
        Ok(Self { dir, janitor, in_use })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs::write(&path, content).with_context(|| format!("writing {}", path.display()))?;
        Ok(path)
    }

    /// Runs a program inside the directory, which then stays until the program is gone.
    pub fn spawn(&self, mut command: Command, log_name: &str) -> Result<Process> {
        command.current_dir(self.path());
        let in_use = self.in_use.try_clone()?.into();
        Process::spawn_holding(command, &self.path().join(log_name), in_use)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.path());
        let _ = self.janitor.kill();
        let _ = self.janitor.wait();
    }
}
