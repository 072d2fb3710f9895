//! Child processes that can't outlive their parent.
//!
//! Each program shares a process group with a guard: a shell that blocks on a pipe from the parent
//! and kills the group when the pipe closes. The kernel closes it however the parent ends.

use std::{
    ffi::OsStr,
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use crate::eventually::within_patience;

/// A running program whose output goes to a log file. Dropping it kills the program.
#[derive(Debug)]
pub struct Process {
    child: Child,
    guard: Child,
    log_path: PathBuf,
    log_start: usize,
}

impl Process {
    /// `envs` add to the inherited environment; output is appended to `log_path`.
    pub fn spawn(
        program: impl AsRef<OsStr>,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
        envs: &[(&str, &str)],
        log_path: impl AsRef<Path>,
    ) -> Result<Self> {
        let mut command = Command::new(program);
        command.args(args).envs(envs.iter().copied());
        Self::spawn_holding(command, log_path.as_ref(), Stdio::null())
    }

    /// The guard keeps `held` open until the program has been killed.
    pub(crate) fn spawn_holding(mut command: Command, log_path: &Path, held: Stdio) -> Result<Self> {
        let log = File::options()
            .create(true)
            .append(true)
            .open(log_path)
            .with_context(|| format!("opening {}", log_path.display()))?;
        let log_start = usize::try_from(log.metadata()?.len())?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);

        let mut guard = Command::new("sh")
            .args(["-c", "read -r _; kill -s KILL 0"])
            .stdin(Stdio::piped())
            .stdout(held)
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("starting sh")?;
        match command.process_group(guard.id().cast_signed()).spawn() {
            Ok(child) => Ok(Self { child, guard, log_path: log_path.into(), log_start }),
            Err(error) => {
                guard.wait()?;
                Err(error).with_context(|| format!("starting {}", command.get_program().display()))
            }
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// What this process has printed so far, without earlier content of the same file.
    pub fn log(&self) -> String {
        let bytes = fs::read(&self.log_path).unwrap_or_default();
        String::from_utf8_lossy(bytes.get(self.log_start..).unwrap_or_default()).into_owned()
    }

    /// A line of `/proc/<pid>/status`, such as `VmRSS` or `VmHWM`, in MiB.
    pub fn memory(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid()))?;
        let kib = status
            .lines()
            .find(|line| line.starts_with(field))
            .and_then(|line| line.split_whitespace().nth(1));
        Ok(kib.context("no such field")?.parse::<f64>()? / 1024.0)
    }

    /// `None` while the program runs.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Sends SIGKILL and waits for the exit.
    pub async fn kill(&mut self) -> Result<ExitStatus> {
        self.child.kill()?;
        self.wait().await
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        // Until it is reaped, the pid can't pass to another process.
        if self.exit_status()?.is_none() {
            let signal = format!("kill -s TERM {}", self.pid());
            let sent = tokio::process::Command::new("sh").args(["-c", &signal]).status().await?;
            ensure!(sent.success(), "`{signal}` failed");
        }
        self.wait().await
    }

    /// Waits for the program to exit by itself.
    pub async fn wait(&mut self) -> Result<ExitStatus> {
        within_patience(&format!("process {} to exit", self.pid()), async {
            loop {
                if let Some(status) = self.exit_status()? {
                    return Ok(status);
                }
                sleep(Duration::from_millis(5)).await;
            }
        })
        .await
    }

    /// Fails with the end of the log if the program has exited.
    pub(crate) fn ensure_running(&mut self) -> Result<()> {
        let Some(status) = self.exit_status()? else {
            return Ok(());
        };
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(20)..].join("\n");
        anyhow::bail!("{status}; {} ends with:\n{tail}", self.log_path.display())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        // Waiting closes the guard's pipe, so it also ends anything the program left behind.
        let _ = self.guard.wait();
    }
}
