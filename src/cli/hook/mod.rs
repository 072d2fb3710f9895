//! `reselect hook`: the template with which a chart brings its own migration.

pub mod job;
mod revision;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::output::print;
use super::rights::{self, Need};
use super::{Error, Exit};
use crate::api::WorkloadKind;
use crate::engine::Store;
use crate::engine::cluster::split_resource;

/// How far back the Job may look for the revision that is running, past upgrades that failed.
const REVISIONS: u32 = 20;
const EDIT: &[&str] = &["get", "watch", "patch"];
/// What a migration uses only where a release has it.
const FOR_ANY_RELEASE: [Need; 8] = [
    ("poddisruptionbudgets.policy", EDIT),
    ("networkpolicies.networking.k8s.io", EDIT),
    ("horizontalpodautoscalers.autoscaling", EDIT),
    ("cronjobs.batch", &["get", "list", "patch"]),
    ("jobs.batch", &["list"]),
    ("persistentvolumeclaims", &["get", "list", "patch"]),
    ("resourcequotas", &["list"]),
    ("events", &["create"]),
];

#[derive(clap::Args)]
#[command(after_help = "Example:
  reselect hook --image registry.example/reselect:0.1.0 > chart/templates/reselect.yaml

The chart's users then run plain `helm upgrade`. The value reselect.enabled=false turns the hook off.")]
pub struct Args {
    /// An image of reselect that the chart's users can pull
    #[arg(long, value_parser = image)]
    image: String,
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_plain =
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c));
    is_plain.then(|| text.into()).ok_or("write an image as REGISTRY/NAME:TAG or REGISTRY/NAME@DIGEST")
}

/// A line for each resource.
fn rules<'a>(needs: impl IntoIterator<Item = &'a Need>) -> String {
    let mut all = BTreeMap::<_, BTreeSet<&str>>::new();
    needs.into_iter().for_each(|(resource, verbs)| all.entry(*resource).or_default().extend(*verbs));
    let line = |(resource, verbs)| {
        let (group, plural, part) = split_resource(resource);
        let name = if part.is_empty() { plural.into() } else { format!("{plural}/{part}") };
        format!(
            "  - {{apiGroups: [{}], resources: [{name}], verbs: [{}]}}\n",
            json!(group),
            Vec::from_iter(verbs).join(", ")
        )
    };
    all.into_iter().map(line).collect()
}

fn template(image: &str) -> String {
    let always = [
        &rights::ALWAYS,
        rights::for_store(Store::ConfigMaps),
        rights::for_workload(WorkloadKind::Deployment),
        &FOR_ANY_RELEASE,
    ];
    let rare = [WorkloadKind::StatefulSet, WorkloadKind::DaemonSet].map(|kind| {
        format!("  {{{{- if $has.{kind:?} }}}}\n{}  {{{{- end }}}}\n", rules(rights::for_workload(kind)))
    });
    include_str!("template.yaml")
        .replace("RULES\n", &(rules(always.into_iter().flatten()) + &rare.concat()))
        .replace("REVISIONS", &REVISIONS.to_string())
        .replace("IMAGE", image)
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    print(template(&args.image).trim_end()).map(|()| Exit::Success)
}
