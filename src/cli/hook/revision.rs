//! One revision of a release, as Helm stores it in a Secret or a ConfigMap.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde_json::{Value, json};

use super::edited::Edited;
use crate::api::keys;
use crate::cli::{Error, input};
use crate::engine::cluster::{Cluster, Failure};
use crate::object::json::{at, items, set};
use crate::object::{Kind, Object};
use crate::release::Manifest;

const PAYLOAD: &str = "/data/release";
const STATUS: &str = "/info/status";
const ARGUMENTS: &str = "/spec/template/spec/containers/0/args";

pub struct Revision {
    pub number: u32,
    stored: Object,
    release: Value,
}

pub fn stored_name(release: &str, number: u32) -> String {
    format!("sh.helm.release.v1.{release}.v{number}")
}

/// Helm's own base64, inside a Secret's.
fn layers(stored: &Object) -> usize {
    if stored.kind == Kind::Secret { 2 } else { 1 }
}

fn decode(stored: &Object) -> Result<Value, Box<dyn std::error::Error>> {
    let text = stored.text(PAYLOAD).as_bytes().to_vec();
    let packed = (0..layers(stored)).try_fold(text, |text, _| BASE64_STANDARD.decode(text))?;
    Ok(serde_json::from_slice(&input::bytes_of(GzDecoder::new(packed.as_slice()), 0)?)?)
}

fn encode(stored: &Object, release: &Value) -> std::io::Result<String> {
    let mut packed = Vec::new();
    GzEncoder::new(release.to_string().as_bytes(), Compression::best()).read_to_end(&mut packed)?;
    let text = BASE64_STANDARD.encode(packed);
    Ok((1..layers(stored)).fold(text, |text, _| BASE64_STANDARD.encode(text)))
}

/// The same hook for the rollback to that revision. `None` if it is not one of ours.
fn for_the_way_back(hook: &Value, revision: u32) -> Option<Value> {
    let mut manifest: Value = serde_saphyr::from_str(hook["manifest"].as_str()?).ok()?;
    manifest["metadata"]["annotations"].get(keys::HOOK)?;
    set(&mut manifest, "/metadata/annotations/helm.sh~1hook", "pre-rollback");
    if let Some(Value::Array(arguments)) = manifest.pointer_mut(ARGUMENTS) {
        arguments.retain(|word| word.as_str().is_none_or(|word| !word.starts_with("--rollback-to=")));
        arguments.push(json!(format!("--rollback-to={revision}")));
    }
    let mut hook = hook.clone();
    set(&mut hook, "/manifest", manifest.to_string());
    set(&mut hook, "/events", ["pre-rollback"]);
    set(&mut hook, "/last_run", Value::Null);
    Some(hook)
}

fn is_a_way_back(hook: &Value) -> bool {
    hook["events"] == json!(["pre-rollback"]) && for_the_way_back(hook, 0).is_some()
}

impl Revision {
    /// `None` if Helm keeps it elsewhere, or no longer.
    pub async fn read(cluster: &Cluster, release: &str, number: u32) -> Result<Option<Self>, Error> {
        for kind in [Kind::Secret, Kind::ConfigMap] {
            if let Some(stored) = cluster.get(kind, &stored_name(release, number)).await? {
                let release =
                    decode(&stored).map_err(|why| Error::Other(format!("{stored} can't be read: {why}")))?;
                return Ok(Some(Self { number, stored, release }));
            }
        }
        Ok(None)
    }

    pub fn status(&self) -> &str {
        at(&self.release, STATUS).as_str().unwrap_or_default()
    }

    pub fn is_pending(&self) -> bool {
        self.status().starts_with("pending")
    }

    pub fn is_at_rest(&self) -> bool {
        ["deployed", "failed", "uninstalled"].contains(&self.status())
    }

    /// Without those for other namespaces, which the hook can neither read nor change.
    pub fn manifests(&self) -> Result<Vec<Manifest>, Error> {
        let (text, own) = (self.release["manifest"].as_str().unwrap_or_default(), self.stored.namespace());
        let all =
            input::parse(&format!("revision {}", self.number), text.as_bytes()).map_err(Error::Other)?;
        Ok(all.into_iter().filter(|manifest| manifest.namespace(own) == own).collect())
    }

    fn hooks(&self) -> &[Value] {
        items(&self.release, "/hooks")
    }

    fn rewrite(&self, release: &Value) -> Result<Edited, Error> {
        let mut new = self.stored.clone();
        new.set(PAYLOAD, encode(&self.stored, release)?);
        Ok(Edited { old: self.stored.clone(), new })
    }

    /// Gives this revision the hooks that are running now, as its own for a rollback. Without them a
    /// rollback, that of `--atomic` too, would empty the Services and then fail on the workloads.
    pub fn way_back(&self, running: &Self) -> Result<Option<Edited>, Error> {
        if self.hooks().iter().any(is_a_way_back) {
            return Ok(None);
        }
        // A revision that has our hooks for both directions gives only one set.
        let has_a_way_back = running.hooks().iter().any(is_a_way_back);
        let ours = running.hooks().iter().filter(|hook| is_a_way_back(hook) == has_a_way_back);
        let ours = ours.filter_map(|hook| for_the_way_back(hook, self.number));
        let mut release = self.release.clone();
        set(&mut release, "/hooks", Value::from_iter(self.hooks().iter().cloned().chain(ours)));
        self.rewrite(&release).map(Some)
    }

    /// Undoes [`Revision::way_back`].
    pub fn without_way_back(&self) -> Result<Option<Edited>, Error> {
        if !self.hooks().iter().any(is_a_way_back) {
            return Ok(None);
        }
        let mut release = self.release.clone();
        set(
            &mut release,
            "/hooks",
            Value::from_iter(self.hooks().iter().filter(|hook| !is_a_way_back(hook)).cloned()),
        );
        self.rewrite(&release).map(Some)
    }

    /// After its hooks, Helm writes the revision that it leaves once more from its memory, and goes on if it can't. So
    /// this makes it immutable, and marks it superseded in Helm's place. Left as deployed, it would lend its old
    /// values to an upgrade after any failed rollback.
    pub fn freeze(&self) -> Result<Edited, Error> {
        let status = if self.status() == "deployed" { "superseded" } else { self.status() };
        let mut release = self.release.clone();
        set(&mut release, STATUS, status);
        let mut edited = self.rewrite(&release)?;
        edited.new.set("/immutable", true);
        edited.new.set_label("status", Some(status));
        Ok(edited)
    }
}

/// A failure that may pass, as while a new Role has yet to hold.
pub fn may_pass(error: &Error) -> bool {
    matches!(error, Error::Cluster(Failure::Refused(_) | Failure::Unavailable(_)))
}
