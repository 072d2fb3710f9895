//! Runs Helm, and reads what it knows of a release. Values and Secrets stay in memory.

use std::collections::BTreeMap;
use std::io::{PipeReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::Arc;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

use super::words::{Flag, Words};
use crate::cli::{Error, input};
use crate::release::Manifest;

/// Set for Helm, so that a wrapper which is found as `helm` does not call itself for ever.
const INSIDE: &str = "RESELECT_RUNS_HELM";
/// They would change what a dry run prints, or act on its failure.
const NOT_FOR_RENDERS: [&str; 5] = ["atomic", "rollback-on-failure", "dry-run", "hide-secret", "output"];

#[derive(Clone, Debug, Deserialize)]
pub struct Entry {
    pub revision: u32,
    pub status: String,
    #[serde(default)]
    pub description: String,
}

impl Entry {
    pub fn has_failed(&self) -> bool {
        self.status == "failed"
    }
}

pub struct Helm {
    pub words: Words,
    pub release: String,
    /// Values from standard input or a pipe, by path. Helm runs several times, and these can be read only once.
    piped: BTreeMap<String, Arc<[u8]>>,
}

fn program() -> Result<Command, Error> {
    if std::env::var_os(INSIDE).is_some() {
        return Err(Error::Other(
            "the helm that reselect runs calls reselect again; set HELM_BIN to Helm itself".into(),
        ));
    }
    let mut command =
        Command::new(std::env::var_os("HELM_BIN").filter(|path| !path.is_empty()).unwrap_or("helm".into()));
    command.env(INSIDE, "true");
    Ok(command)
}

fn missing(why: std::io::Error) -> Error {
    Error::Other(format!("can't run Helm: {why}. Put helm on the PATH, or name it in HELM_BIN"))
}

/// Becomes Helm, and so returns only if that fails.
pub fn hand_over(words: impl IntoIterator<Item = String>) -> Error {
    program().map_or_else(|error| error, |mut command| missing(command.args(words).as_std_mut().exec()))
}

/// For a flag that names files: each item of its list, as what stands before the path and the path.
fn files(flag: &Flag) -> Vec<(&str, &str)> {
    let items = flag.value.iter().flat_map(|value| value.split(','));
    match flag.name.as_str() {
        "values" => items.map(|path| ("", path)).collect(),
        "set-file" => items.map(|item| item.split_at(item.rfind('=').map_or(0, |at| at + 1))).collect(),
        _ => Vec::new(),
    }
}

fn pipe_with(bytes: Arc<[u8]>) -> std::io::Result<PipeReader> {
    let (reader, mut writer) = std::io::pipe()?;
    fcntl_setfd(&reader, FdFlags::empty())?;
    // If Helm stops reading early, its own error says more than the broken pipe.
    std::thread::spawn(move || writer.write_all(&bytes).ok());
    Ok(reader)
}

impl Helm {
    pub fn new(words: Words, release: &str) -> Result<Self, Error> {
        let mut piped = BTreeMap::new();
        for (_, path) in words.flags.iter().flat_map(files) {
            let bytes = match path {
                _ if piped.contains_key(path) => continue,
                "-" | "/dev/stdin" => input::bytes_of(std::io::stdin(), 0),
                _ if std::fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo()) => {
                    input::bytes_of(std::fs::File::open(path)?, 0)
                }
                _ => continue,
            };
            piped.insert(
                path.to_string(),
                bytes.map_err(|why| Error::Other(format!("{path}: {why}")))?.into(),
            );
        }
        Ok(Self { words, release: release.into(), piped })
    }

    fn spawn(&self, mut command: Command, words: &Words) -> Result<Child, Error> {
        let mut pipes = Vec::new();
        command.args(&words.positional);
        for flag in &words.flags {
            let mut items = Vec::new();
            for (start, path) in files(flag) {
                let pipe = self.piped.get(path).cloned().map(pipe_with).transpose()?;
                items.push(
                    pipe.as_ref().map_or(format!("{start}{path}"), |pipe| {
                        format!("{start}/dev/fd/{}", pipe.as_raw_fd())
                    }),
                );
                pipes.extend(pipe);
            }
            command.arg(if items.is_empty() {
                flag.word()
            } else {
                format!("--{}={}", flag.name, items.join(","))
            });
        }
        command.spawn().map_err(missing)
    }

    /// What a command that changes nothing prints.
    pub async fn ask(&self, words: &Words) -> Result<Vec<u8>, Error> {
        let mut command = program()?;
        // Its debugging output has the values.
        command.env("HELM_DEBUG", "false").stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let output = self.spawn(command, &words.without(&["debug"]))?.wait_with_output().await?;
        if !output.status.success() {
            return Err(Error::Helm(String::from_utf8_lossy(&output.stderr).into()));
        }
        Ok(output.stdout)
    }

    /// Returns whether it succeeded. A signal goes to Helm, which records the release as failed before it ends.
    pub async fn run(&self, words: &Words) -> Result<bool, Error> {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut child = self.spawn(program()?, words)?;
        loop {
            let received = tokio::select! {
                status = child.wait() => return Ok(status?.success()),
                _ = interrupt.recv() => Signal::INT,
                _ = terminate.recv() => Signal::TERM,
            };
            if let Some(process) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
                kill_process(process, received).ok();
            }
        }
    }

    /// Helm may print other lines before its JSON.
    async fn ask_for_json<T: serde::de::DeserializeOwned>(&self, words: Words) -> Result<T, Error> {
        let printed = self.ask(&words.with("output", Some("json"))).await?;
        let line = printed.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        serde_json::from_slice(line).map_err(|why| {
            Error::Other(format!(
                "Helm's answer can't be read ({:?}); it must be Helm 3.13 or later",
                why.classify()
            ))
        })
    }

    /// Where none is given, Helm has rules of its own for it.
    pub async fn namespace(&self) -> Result<String, Error> {
        let printed = self.ask(&self.words.other(&["env", "HELM_NAMESPACE"], &[])).await?;
        Ok(String::from_utf8_lossy(&printed).trim().into())
    }

    /// The latest first. Empty if there is no such release.
    pub async fn history(&self) -> Result<Vec<Entry>, Error> {
        let words = self.words.other(&["history", &self.release], &[]).with("max", Some("100000"));
        let mut entries: Vec<Entry> = match self.ask_for_json(words).await {
            Err(Error::Helm(said)) if said.contains("release: not found") => Vec::new(),
            entries => entries?,
        };
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.revision));
        Ok(entries)
    }

    pub async fn manifests(&self, revision: u32) -> Result<Vec<Manifest>, Error> {
        let words = self.words.other(&["get", "manifest", &self.release], &[]);
        let printed = self.ask(&words.with("revision", Some(&revision.to_string()))).await?;
        input::parse(&format!("revision {revision}"), &printed).map_err(Error::Other)
    }

    /// What the upgrade would send.
    pub async fn render(&self) -> Result<Vec<Manifest>, Error> {
        #[derive(Deserialize)]
        struct Release {
            #[serde(default)]
            manifest: String,
        }
        let words = self.words.without(&NOT_FOR_RENDERS).with("dry-run", Some("server"));
        let Release { manifest } = self.ask_for_json(words).await?;
        input::parse("Helm's manifest", manifest.as_bytes()).map_err(Error::Other)
    }
}
